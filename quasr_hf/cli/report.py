"""`quasr report`"""

import argparse
from pathlib import Path


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="quasr report",
        description="Write one offline page that describes a dataset, and on which to hear and correct its "
        "doubtful transcripts.",
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a folder made by quasr build")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html", help="where the page goes")
    parser.add_argument("--run", type=Path, metavar="RUN", help="add this run's losses, weights and errors")
    parser.add_argument(
        "--elan",
        type=Path,
        metavar="DIR",
        help="a new folder for copies of the ELAN files with a review tier",
    )
    args = parser.parse_args(argv)

    from quasr_hf.publishing.report.page import write_report  # loads `datasets`, which --help need not wait for

    write_report(**vars(args))
