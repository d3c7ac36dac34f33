"""`quasr inspect`"""

import argparse
import json
import sys
from pathlib import Path

from quasr_hf.corpus.loading import list_segments, read_corpus
from quasr_hf.corpus.settings import SETTINGS_FILE, CorpusSettings, read_settings
from quasr_hf.corpus.summary import describe
from quasr_hf.errors import QuasrError


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="quasr inspect",
        description="Show the tiers, recordings, brackets and characters that a build would take.",
    )
    parser.add_argument("path", metavar="PATH", help="a table, an annotation file, a folder or a zip")
    add_reading_options(parser)
    parser.add_argument("--corpus", type=Path, metavar="FOLDER", help=f"apply this folder's {SETTINGS_FILE}")
    parser.add_argument("--json", action="store_true", help="list every segment as annotated; needs no audio")
    args = parser.parse_args(argv)

    if args.corpus and not (args.corpus / SETTINGS_FILE).is_file():
        raise QuasrError(f"{args.corpus} has no {SETTINGS_FILE}. Give --corpus the folder that holds it.")
    settings = read_settings(args.corpus) if args.corpus else CorpusSettings()
    settings = settings.overridden(args.language, args.tiers, args.encoding)
    if args.json:
        print(json.dumps(list_segments(args.path, settings), indent=1))
        return
    with read_corpus({"": args.path}, settings) as (corpus, [source]):
        report = describe(corpus, source, settings.cleaner)
    encoding = sys.stdout.encoding or "utf-8"  # a Windows pipe cannot take most orthographies
    print(report.encode(encoding, "backslashreplace").decode(encoding))
    if corpus.unclear:
        raise QuasrError("\n".join(corpus.unclear))


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--language", metavar="CODE", help="such as erk; also picks an archive's items")
    parser.add_argument(
        "--tier",
        dest="tiers",
        action="append",
        metavar="NAME_OR_PATTERN",
        help="the transcription tier, such as 'tx@*'; may be repeated (default: worked out from each file)",
    )
    parser.add_argument("--encoding", metavar="NAME", help="of files that are not Unicode, such as cp1252")
