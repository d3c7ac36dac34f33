"""Measure a dataset's scores against an answer key of planted faults.

    python scripts/check_scores.py DATASET_FOLDER --key key.tsv

The key is a TSV of `path` and `fault`, which is empty for a right transcript. Needs the dev extra.
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from quasr_hf.corpus.utterance import TRAIN
from quasr_hf.dataset.folder import open_dataset
from quasr_hf.recognition.speech import read_rows
from quasr_hf.scores.verdicts import DOUBTED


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
    options = parser.parse_args()

    rows = read_rows([open_dataset(options.dataset)], TRAIN)
    key = pd.read_csv(options.key, sep="\t").dropna() if options.key else {"path": []}
    report_scores(rows.assign(faulty=rows["recording"].isin([Path(path).stem for path in key["path"]])))


if __name__ == "__main__":
    main()
