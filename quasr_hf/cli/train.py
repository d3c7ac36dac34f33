"""`quasr train`"""

import argparse
import os
from typing import Any

import psutil
import torch
from transformers import HfArgumentParser, Seq2SeqTrainingArguments

from quasr_hf.processes import is_main_process
from quasr_hf.training.methods import DEFAULT_VARIANT, VARIANTS, Parameters
from quasr_hf.training.run import train
from quasr_hf.training.settings import PRESETS, Recipe
from quasr_hf.training.summary import closing_table, lowest_weighted

EVALUATE_UNTUNED = "also measure the model's errors before tuning"


def main(argv: list[str]) -> None:
    parser = training_parser(
        prog="quasr train",
        usage="quasr train [--dataset FOLDER ...] [--variant AQ] [--model NAME] [--output-dir RUN] [option ...]",
        description="Fine-tune Whisper with QuaSR weights. Flags override corpus.yaml, which overrides the preset.",
    )
    parser.add_argument("--variant", help=f"{', '.join(VARIANTS)} (default: {DEFAULT_VARIANT})")
    add_flag(parser, "evaluate_untuned", EVALUATE_UNTUNED, action="store_true")
    summary = "recordings without transcripts, to label with the model and train on too"
    parser.add_argument("--untranscribed", nargs="+", action="extend", metavar="PATH", help=summary)
    flags = parse_training_flags(parser, argv, Parameters)

    use_all_cores()
    run = train(**flags)
    if is_main_process():
        sections = [
            closing_table(run.metrics),
            *([] if run.weights is None else [lowest_weighted(run.weights)]),
        ]
        print("", *sections, f"The run is in {run.folder}", sep="\n\n")


def training_parser(prog: str, usage: str, description: str) -> Any:
    """A parser with the first flags of any command that trains. Add its own, then call `parse_training_flags`."""
    parser = HfArgumentParser(
        [],
        prog=prog,
        usage=usage,
        description=description,
        formatter_class=argparse.HelpFormatter,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument(
        "--dataset",
        nargs="+",
        action="extend",
        metavar="FOLDER_OR_HUB_ID",
        help="default: dataset_builders/nguna if it is built, or else the synthetic demo",
    )
    summary = "further text or a word list in the language, one entry a line, to guide decoding"
    parser.add_argument("--text", nargs="+", action="extend", metavar="FILE", help=summary)
    parser.add_argument("--preset", help=" or ".join(PRESETS))
    summary = "under --preset paper, accept scores that are not SQUIM's and MMS's"
    add_flag(parser, "accept_scores", summary, action="store_true")
    return parser


def add_flag(parser: Any, name: str, summary: str, **options: Any) -> None:
    """Spelt with hyphens or underscores, as the stock trainer's flags are."""
    parser.add_argument(*dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"]), help=summary, **options)


def parse_training_flags(parser: Any, argv: list[str], *own_options: type) -> dict[str, Any]:
    """The flags that were typed, with those of these dataclasses, of the recipe and of the stock trainer."""
    for options in (*own_options, Recipe, Seq2SeqTrainingArguments):
        parser._add_dataclass_arguments(options)
    for action in parser._actions:
        action.default = argparse.SUPPRESS  # only what the user typed may override a preset
    return vars(parser.parse_args(argv))


def use_all_cores() -> None:
    """With no configuration, `accelerate launch` limits even a lone process to one thread."""
    launched_alone = "ACCELERATE_MIXED_PRECISION" in os.environ and "WORLD_SIZE" not in os.environ
    if launched_alone and os.environ.get("OMP_NUM_THREADS") == "1":
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        torch.set_num_threads(min(psutil.cpu_count(logical=False) or 1, allowed or 1))
