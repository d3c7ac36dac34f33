"""`quasr export`"""

import argparse
from pathlib import Path

FORMATS = ("merged", "ct2")


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="quasr export",
        description="Write a run as a model that works without quasr_hf, and check it against the run.",
    )
    parser.add_argument("run", type=Path, metavar="RUN", help="a folder made by quasr train; it is not changed")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--format",
        choices=FORMATS,
        default="merged",
        help="merged for transformers (the default), or ct2 for faster-whisper",
    )
    add_moved_datasets(parser)
    args = parser.parse_args(argv)

    from quasr_hf.publishing.export import export  # loads torch, which --help need not wait for

    export(**vars(args))


def add_moved_datasets(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dataset",
        dest="datasets",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FOLDER",
        help="where a dataset that the run was trained on is now, if it has moved",
    )
