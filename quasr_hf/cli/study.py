"""`quasr study`"""

from functools import partial
from pathlib import Path
from typing import Any

from quasr_hf.cli.train import add_flag, parse_training_flags, training_parser, use_all_cores
from quasr_hf.corpus.formats.yaml_text import read_yaml
from quasr_hf.corpus.splits import SPLIT_UNITS
from quasr_hf.errors import QuasrError
from quasr_hf.processes import is_main_process
from quasr_hf.sampling.settings import POLICIES
from quasr_hf.study.report import REPORT_FILE
from quasr_hf.study.run import run_study
from quasr_hf.training.methods import VARIANTS, Parameters

_SWITCHES = {
    "join": "train on all the datasets together, and report each language and their mean",
    "keep_models": "keep each run's adapter, and not only its results",
    "tables_only": "train nothing: make the tables and figures from the runs in --output-dir",
    "no_figures": "leave out the figures",
}


def main(argv: list[str]) -> None:
    flags = parse_training_flags(_parser(), argv, Parameters)
    if "config" in flags:
        flags = parse_training_flags(_parser(), _as_flags(flags.pop("config")), Parameters) | flags
    if "methods" in flags:
        flags["methods"] = ",".join(flags["methods"])

    use_all_cores()
    findings = run_study(**flags)
    if findings and is_main_process():
        print("", findings.summary, f"The whole report is in {findings.folder / REPORT_FILE}", sep="\n\n")
        if (failed := (findings.results["status"] == "failed").sum()) and "tables_only" not in flags:
            raise QuasrError(
                f"{failed} of the {len(findings.results)} results failed. Repeat the command to try again."
            )


def _parser() -> Any:
    parser = training_parser(
        prog="quasr study",
        usage="quasr study [--config FILE] [--dataset FOLDER ...] [--methods AQ,auto] [--seeds 3] [option ...]",
        description="Train each method on each dataset with several seeds, and say which differences are real. "
        "Start the same command several times to share the runs. It also takes the flags of quasr train.",
    )
    add = partial(add_flag, parser)
    add("config", "a YAML file of these flags, which those typed here override", type=Path, metavar="FILE")
    add(
        "methods",
        f"from {', '.join(VARIANTS)}, or all of those but given (the default); and the policies {', '.join(POLICIES)}",
        nargs="+",
        metavar="NAME,NAME",
    )
    add("seeds", "how many, counting up from --seed (default: 3)", type=int)
    add("folds", "pool the splits, and test on each of this many folds in turn", type=int)
    add("split_by", "pool the splits, and split them afresh by this", choices=SPLIT_UNITS)
    add("reference", "the method that the others are compared with (default: baseline)", metavar="NAME")
    add("metric", "cer (the default) or wer: what the verdicts and the choice on validation go by")
    for name, summary in _SWITCHES.items():
        add(name, summary, action="store_true")
    for name, kind in {"rounds": int, "passes": int, "agent_model": str, "agent_endpoint": str}.items():
        add(name, "for the policies, as in quasr sample", type=kind)
    return parser


def _as_flags(config: Path) -> list[str]:
    content = read_yaml(config)  # every value is text, as a flag's is
    if not isinstance(content, dict):
        raise QuasrError(f'{config} should hold a line for each flag, such as "seeds: 3".')
    flags = []
    for key, value in content.items():
        name, values = key.lstrip("-").replace("-", "_"), value if isinstance(value, list) else [value]
        if name == "config" or not all(isinstance(each, str) and each for each in values):
            raise QuasrError(f'{config}: "{key}" should be a flag other than config, with a value or a list of them.')
        if name not in (*_SWITCHES, "accept_scores"):
            flags += [f"--{name}", *values]
        elif (setting := str(value).lower()) not in ("true", "yes", "false", "no"):
            raise QuasrError(f'{config}: {key} is "{value}". Write true or false.')
        elif setting in ("true", "yes"):
            flags.append(f"--{name}")
    return flags
