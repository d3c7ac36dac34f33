"""The `quasr` command. Each subcommand's module parses its own arguments and calls the library."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from quasr_hf import __version__
from quasr_hf.errors import QuasrError
from quasr_hf.files import surfacing_interruptions
from quasr_hf.processes import is_main_process

# Only the chosen command's module is imported, which keeps `--help` and `inspect` quick.
COMMANDS = {
    "inspect": "show what a build would take from a file, folder or zip",
    "build": "turn recordings and transcripts into a scored dataset",
    "train": "fine-tune Whisper with QuaSR weights and report WER and CER",
    "evaluate": "measure a run's WER and CER on a dataset",
    "transcribe": "draft transcripts of new recordings, for ELAN or Praat or as subtitles",
    "report": "write a page on which to hear and correct the doubtful transcripts",
    "export": "write a run as a model for transformers or faster-whisper",
    "study": "compare weighting methods over corpora and seeds, with statistics",
    "sample": "train in rounds, choosing each round's data from the last one's errors",
    "push": "upload a dataset or a run to the Hugging Face Hub, privately by default",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="quasr", description="Fine-tune Whisper on imperfectly transcribed recordings."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1]).command

    _show_log()
    try:
        with _heeding_every_ctrl_c(command), surfacing_interruptions():
            import_module(f"{__name__}.{command}").main(arguments[1:])
    except (QuasrError, OSError) as error:
        print(f"quasr {command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _interrupted(command)
    return 0


def _interrupted(command: str) -> int:
    print(f"quasr {command}: interrupted", file=sys.stderr, flush=True)
    return 130


@contextmanager
def _heeding_every_ctrl_c(command: str) -> Iterator[None]:
    """Python drops a Ctrl-C that lands in a callback from C, and libsndfile would go on with half a clip."""
    usual = sys.unraisablehook

    def stop(dropped: Any) -> None:
        if issubclass(dropped.exc_type, KeyboardInterrupt):
            os._exit(_interrupted(command))  # every command can be killed safely
        usual(dropped)

    sys.unraisablehook = stop
    try:
        yield
    finally:
        sys.unraisablehook = usual


def _show_log() -> None:
    log = logging.getLogger("quasr_hf")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO if is_main_process() else logging.ERROR)
