"""`quasr transcribe`"""

import argparse
from pathlib import Path

from quasr_hf.errors import QuasrError


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="quasr transcribe",
        description="Draft transcripts of recordings of any length. Speakers are not told apart. "
        "No file is overwritten, and a repeated command goes on where it stopped.",
    )
    parser.add_argument("run", metavar="RUN", help="a folder made by quasr train, or the Hub id of a pushed run")
    parser.add_argument(
        "audio",
        nargs="+",
        type=Path,
        metavar="AUDIO",
        help="sound or video files, folders of them, or ELAN files whose segments are still empty",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the folder for the drafts")
    parser.add_argument(
        "--format", type=str.lower, choices=("eaf", "textgrid", "srt", "txt"), default="eaf", help="(default: eaf)"
    )
    parser.add_argument("--language", metavar="CODE", help="which language is spoken, for a run that knows several")
    parser.add_argument(
        "--tier",
        dest="tiers",
        action="append",
        default=[],
        metavar="NAME_OR_PATTERN",
        help="the tier of an ELAN file whose segments to fill; may be repeated (default: worked out from each file)",
    )
    parser.add_argument("--greedy", action="store_true", help="quicker, with more errors")
    args = parser.parse_intermixed_args(argv)

    from quasr_hf.drafting.transcribe import transcribe  # loads torch, which --help need not wait for

    if failed := transcribe(**vars(args)).failed:
        raise QuasrError(
            f"{len(failed):,} of the files could not be drafted, for the reasons above. "
            "Put them right and repeat the command, which keeps the finished drafts."
        )
