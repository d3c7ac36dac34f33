"""`quasr sample`"""

import argparse
import json
from functools import partial
from typing import Any

from quasr_hf.cli.train import EVALUATE_UNTUNED, add_flag, parse_training_flags, training_parser, use_all_cores
from quasr_hf.processes import is_main_process
from quasr_hf.sampling.agent.endpoint import KEY_VARIABLE
from quasr_hf.sampling.plot import plot_rounds
from quasr_hf.sampling.registry import STAGES
from quasr_hf.sampling.run import VARIANTS, train_in_rounds
from quasr_hf.sampling.settings import LOCAL_AGENT, POLICIES, Sampling
from quasr_hf.sampling.summary import describe_effort
from quasr_hf.training.methods import DEFAULT_VARIANT
from quasr_hf.training.summary import closing_table


def main(argv: list[str]) -> None:
    flags = parse_training_flags(_parser(), argv)
    if "plot" in flags:
        print(f"The plot is in {plot_rounds(flags['plot'])}")
        return
    by_sampler: dict[str, dict[str, Any]] = {}
    for sampler, name, value in flags.pop("sampler_params", ()):
        by_sampler.setdefault(sampler, {})[name] = value

    use_all_cores()
    run = train_in_rounds(sampler_params=by_sampler, **flags)
    if is_main_process():
        sections = [closing_table(run.metrics), describe_effort(run.metrics["sampling"])]
        print("", *sections, f"The run is in {run.folder}", sep="\n\n")


def _parser() -> Any:
    parser = training_parser(
        prog="quasr sample",
        usage="quasr sample [--dataset FOLDER ...] [--policy rotation] [--output-dir RUN] [option ...]",
        description="Fine-tune Whisper in rounds, choosing each round's languages, utterances and tokens from the "
        "last one's errors. It also takes the flags of quasr train.",
    )
    add = partial(add_flag, parser)
    several = {"nargs": "+", "action": "extend"}
    add("policy", f"who chooses: {', '.join(POLICIES)} (default: {Sampling.policy})")
    add("variant", f"the weights in the loss: {', '.join(VARIANTS)} (default: {DEFAULT_VARIANT})")
    add("weights", "a CSV or TSV of id (or recording) and weight, for the variant given", metavar="FILE")
    add("hours", "the budget in hours of audio, counting repeats (default: --num_train_epochs of it)", type=float)
    add("rounds", f"(default: {Sampling.rounds})", type=int)
    add("passes", "over each round's selection (default: so that a round selects half of the train hours)", type=int)
    add("explore", f"the share of hours for utterances selected least often (default: {Sampling.explore})", type=float)
    add("domain", f"the column whose values share the hours (default: {Sampling.domain})", metavar="COLUMN")
    add("target_domains", "the domains that doge helps (default: all)", metavar="NAME", **several)
    for stage in STAGES:
        add(f"{stage}_samplers", f"the rotation's {stage} samplers, or the agent's", metavar="NAME", **several)
    add("sampler_params", "fix parameters, as in rho1.keep_ratio=0.9", metavar="SETTING", type=_setting, **several)
    add("agent_model", f"a chat model's Hub id or folder, or its name at the endpoint (default: {LOCAL_AGENT})")
    add(
        "agent_endpoint",
        f"an OpenAI-compatible base address, which is sent words from the transcripts; a key goes in {KEY_VARIABLE}",
        metavar="URL",
    )
    add("evaluate_untuned", EVALUATE_UNTUNED, action="store_true")
    add("plot", "only draw this run's rounds.png, from its decisions.jsonl", metavar="RUN")
    return parser


def _setting(text: str) -> tuple[str, str, Any]:
    key, _, value = text.partition("=")
    sampler, _, name = key.partition(".")
    if not (sampler and name and value):
        raise argparse.ArgumentTypeError(f'write SAMPLER.PARAMETER=VALUE, as in rho1.keep_ratio=0.9, not "{text}"')
    try:
        return sampler, name, json.loads(value)
    except ValueError:
        return sampler, name, value
