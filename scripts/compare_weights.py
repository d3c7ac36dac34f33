"""Train with each kind of weights on paired seeds, and measure the scores against an answer key of planted faults.

    python scripts/compare_weights.py DATASET_FOLDER --key key.tsv --variants auto key AQ --seeds 1 2 3

The key is a TSV of `path` and `fault`, which is empty for a right transcript. Variant "key" gives the faults
no weight. Every seed also trains its unweighted baseline. Needs the dev extra.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from quasr_hf.corpus.utterance import SPLITS, TRAIN
from quasr_hf.dataset.folder import open_dataset
from quasr_hf.dataset.weights import weight_table
from quasr_hf.recognition.speech import read_rows
from quasr_hf.scores.verdicts import DOUBTED
from quasr_hf.training.callback import learnability_by_id
from quasr_hf.training.methods import BASELINE
from quasr_hf.training.settings import resolve_settings, training_arguments
from quasr_hf.training.tuning import Tuning


def report_scores(rows: pd.DataFrame) -> None:
    flagged = rows["trust"] < DOUBTED
    print(
        f"Flagged: {flagged.mean():.1%}, and at most {flagged.groupby(rows['speaker']).mean().max():.1%} of a speaker"
    )
    if (faulty := rows["faulty"]).any():
        print(", ".join(f"AUROC of {name} {roc_auc_score(faulty, -rows[name]):.3f}" for name in ("a_raw", "trust")))
        print(f"Precision {precision_score(faulty, flagged):.3f}, recall {recall_score(faulty, flagged):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--key", type=Path)
    parser.add_argument("--variants", nargs="*", default=["auto"])
    parser.add_argument("--seeds", nargs="*", type=int, default=[], help="with none, nothing is trained")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--epochs", type=int, default=16)
    parser.add_argument("--plain", action="store_true", help="use the plain step")
    options = parser.parse_args()

    datasets = [open_dataset(options.dataset)]
    rows = {split: read_rows(datasets, split) for split in SPLITS}
    key = pd.read_csv(options.key, sep="\t").dropna() if options.key else {"path": []}
    rows[TRAIN]["faulty"] = rows[TRAIN]["recording"].isin([Path(path).stem for path in key["path"]])
    report_scores(rows[TRAIN])

    flags = {"model": options.model, "num_train_epochs": options.epochs, "fast": not options.plain}
    recipe, settings = resolve_settings("default", datasets, flags | {"logging_strategy": "no", "disable_tqdm": True})
    for seed in options.seeds:
        tuning = Tuning(recipe, datasets, rows, training_arguments(settings, "unused").device)
        learnability = None
        for variant in (BASELINE, *options.variants):
            weights = None if variant == BASELINE else (1.0 - rows[TRAIN]["faulty"]).tolist()
            if variant not in (BASELINE, "key"):
                weights = weight_table(datasets[0].splits[TRAIN], variant, learnability)["weight"].tolist()
            with TemporaryDirectory() as scratch:
                args = training_arguments(settings | {"seed": seed}, scratch)
                recogniser, losses = tuning.tune(args, tuning.examples(weights))
            learnability = learnability or learnability_by_id(losses)
            measured = {split: each.metrics for split, each in tuning.evaluate(recogniser, args).items()}
            errors = ", ".join(f"{split} {each['wer']:.2f}/{each['cer']:.2f}" for split, each in measured.items())
            print(f"Seed {seed}, {variant}: WER/CER {errors}", flush=True)
            tuning.release(recogniser)


if __name__ == "__main__":
    main()
