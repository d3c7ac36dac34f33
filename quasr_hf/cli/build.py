"""`quasr build`"""

import argparse
from pathlib import Path

from quasr_hf.cli.inspect import add_reading_options
from quasr_hf.corpus.splits import SPLIT_UNITS


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="quasr build",
        description="Turn recordings and transcripts into a scored dataset. "
        "Without --source, the folder is built again as it was last time.",
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the dataset goes")
    parser.add_argument("--source", metavar="PATH", help="a table, annotation file, folder, zip or Hub dataset")
    parser.add_argument("--dev-source", metavar="PATH", help="the validation split (default: carved from train)")
    parser.add_argument("--test-source", metavar="PATH", help="the test split (default: carved from train)")
    add_reading_options(parser)
    parser.add_argument("--split-by", choices=SPLIT_UNITS, help="what stays in one split (default: utterance)")
    parser.add_argument("--preset", choices=("default", "paper"), help="paper scores with SQUIM and MMS")
    parser.add_argument("--acoustic", metavar="NAME", help="the scorer for Q: whisper-stoi or squim")
    parser.add_argument("--aligner", metavar="NAME", help="the scorer for A: fitted, mms, none, or a CTC model")
    parser.add_argument(
        "--scores", action=argparse.BooleanOptionalAction, help="add the Q, T and A columns (default: yes)"
    )
    parser.add_argument(
        "--review",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="decisions saved from a report, which this and every later build applies",
    )
    args = parser.parse_args(argv)

    from quasr_hf.dataset.build import build_dataset  # loads `datasets`, which --help need not wait for

    build_dataset(**vars(args))
