"""`quasr evaluate`"""

import argparse
import json
from pathlib import Path

from quasr_hf.processes import is_main_process


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="quasr evaluate",
        description="Measure a run's WER and CER on a dataset's validation and test splits.",
    )
    parser.add_argument("run", type=Path, metavar="RUN", help="a folder made by quasr train; it is not changed")
    parser.add_argument("--dataset", nargs="+", action="extend", required=True, metavar="FOLDER_OR_HUB_ID")
    parser.add_argument("--json", action="store_true", help="print the figures as in metrics.json")
    args = parser.parse_args(argv)

    from quasr_hf.training.evaluate_run import evaluate_run  # loads torch, which --help need not wait for
    from quasr_hf.training.summary import results_table

    metrics = {split: each.metrics for split, each in evaluate_run(args.run, args.dataset).items()}
    if is_main_process():
        print(json.dumps(metrics, indent=2) if args.json else results_table({args.run.resolve().name: metrics}))
