"""`quasr evaluate`"""

import argparse
import json
from pathlib import Path

from quasr_hf.processes import is_main_process


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="quasr evaluate",
        description="Measure a run's WER and CER on a dataset's validation and test splits, with 95% intervals, "
        "and show which sounds, affixes and small words go wrong.",
    )
    parser.add_argument("run", type=Path, metavar="RUN", help="a folder made by quasr train; it is not changed")
    parser.add_argument("--dataset", nargs="+", action="extend", required=True, metavar="FOLDER_OR_HUB_ID")
    parser.add_argument("--greedy", action="store_true", help="take the likeliest token at each step, with no search")
    parser.add_argument("--json", action="store_true", help="print the figures as in metrics.json, and the rubric")
    parser.add_argument(
        "--multigraphs", type=_listed, default=[], metavar="ng,kp", help="letters that spell one sound, for the rubric"
    )
    parser.add_argument(
        "--function-words",
        type=_listed,
        default=[],
        metavar="WORD,WORD",
        help="for the rubric, in place of the commonest short words",
    )
    args = parser.parse_args(argv)

    # These load torch, which --help need not wait for.
    from quasr_hf.recognition.figures import NORMALISATION
    from quasr_hf.recognition.rubric import short_form
    from quasr_hf.training.evaluate_run import diagnose_validation, evaluate_run
    from quasr_hf.training.summary import results_table, rubric_text

    evaluations = evaluate_run(args.run, args.dataset, args.greedy)
    if not is_main_process():
        return
    metrics = {split: each.metrics for split, each in evaluations.items()}
    errors = diagnose_validation(evaluations, args.dataset, args.multigraphs, args.function_words)
    if args.json:
        rubric = {"rubric": short_form(errors)} if errors else {}
        print(json.dumps({**metrics, "normalisation": NORMALISATION, **rubric}, indent=2))
    else:
        print(f"Errors in percent\n{results_table({args.run.resolve().name: metrics})}\n\n{rubric_text(errors)}")


def _listed(text: str) -> list[str]:
    return text.replace(",", " ").split()
