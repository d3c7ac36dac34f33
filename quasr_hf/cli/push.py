"""`quasr push`"""

import argparse
from pathlib import Path

from quasr_hf.cli.export import FORMATS, add_moved_datasets


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="quasr push",
        description="Upload a dataset or a run to the Hugging Face Hub, privately unless --public is given.",
    )
    parser.add_argument(
        "folder", type=Path, metavar="FOLDER_OR_RUN", help="a folder made by quasr build or quasr train"
    )
    parser.add_argument("repo_id", metavar="REPO_ID", help="the repository, as OWNER/NAME")
    parser.add_argument(
        "--public", action="store_true", help="let anyone download it; needs access.rights in corpus.yaml"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="check and list what would go, without contacting the Hub"
    )
    add_moved_datasets(parser)
    parser.add_argument(
        "--base-model",
        metavar="HUB_ID",
        help="for a run trained from a model in a folder: that model's id on the Hub",
    )
    parser.add_argument("--format", choices=FORMATS, help="for a run: send this export, not the adapter")
    args = parser.parse_args(argv)

    from quasr_hf.publishing.push import push  # loads `datasets`, which --help need not wait for

    push(**vars(args))
