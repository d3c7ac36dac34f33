"""What a report says of a training run, for the clips of one dataset."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quasr_hf.corpus.decisions import key_of
from quasr_hf.corpus.utterance import TEST, TRAIN, VALIDATION
from quasr_hf.dataset.folder import OpenedDataset
from quasr_hf.errors import QuasrError
from quasr_hf.publishing.local_details import shareable_scorer
from quasr_hf.publishing.report.charts import curves, histogram, round_up
from quasr_hf.recognition.figures import COUNTS, also_in_train, count_errors, pooled_rates
from quasr_hf.recognition.rubric import Rubric
from quasr_hf.recognition.rubric.tables import CAVEAT, dimensions_of
from quasr_hf.training.run_folder import read_losses, read_predictions, read_run, read_weights
from quasr_hf.weighting import COMPONENTS

_WORST_SHOWN = 15


def describe_run(folder: Path, dataset: OpenedDataset, clips: pd.DataFrame) -> dict[str, Any]:
    run = read_run(folder)
    weights = _about(clips, read_weights(folder))
    if weights.empty:
        names = ", ".join(each["name"] for each in run["datasets"])
        raise QuasrError(
            f"{folder} was trained on {names}, and on no clip of {dataset.name}. Give a run on this dataset."
        )
    losses = _about(clips, read_losses(folder))
    predictions = _about(clips, read_predictions(folder))
    predictions[COUNTS] = count_errors(predictions["reference"], predictions["hypothesis"])
    test, validation = (predictions[predictions["split"] == split] for split in (TEST, VALIDATION))
    rubric = Rubric(clips[clips["split"] == TRAIN].assign(orthography=dataset.orthography))
    weight = weights["weight"]
    speakers = pd.concat(
        [
            weights.groupby("speaker")["weight"].agg(trained="size", weight="mean"),
            _rates(test.groupby("speaker")[COUNTS].sum()).assign(tested=test.groupby("speaker").size()),
        ],
        axis=1,
    )
    worst = _rates(test[test["character_errors"] > 0]).nlargest(_WORST_SHOWN, ["cer", "character_errors"])
    return {
        "variant": run["variant"],
        "model": shareable_scorer(run["settings"]["model"]),
        "other_datasets": len(run["datasets"]) - 1,
        "is_rebuilt": all(each["content_hash"] != dataset.content_hash for each in run["datasets"]),
        "losses_are_baseline": run["variant"] in COMPONENTS,
        "loss_curves": _loss_curves(losses),
        "trained": len(weight),
        "effective_size": weight.sum() ** 2 / (weight**2).sum(),
        "weights": histogram(weight, round_up(weight.max()), weights["wrong"]),
        "tested": len(test),
        "errors": pooled_rates(test[COUNTS].to_numpy()) if test["words"].any() else None,
        "also_in_train": also_in_train(clips.loc[test.index], clips.loc[weights.index]),
        "speakers": speakers.sort_values(["cer", "weight"], ascending=[False, True]).to_dict("index"),
        "worst": worst.to_dict("index"),
        "validated": len(validation),
        "rubric": {language: dimensions_of(own) for language, own in rubric.diagnose(validation).items()},
        "rubric_caveat": CAVEAT,
    }


def _about(clips: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The rows about these clips, by utterance key, with `language`, `speaker` and `wrong` added."""
    table.index = pd.Index(map(key_of, table["id"]), dtype=clips.index.dtype)
    return table.join(clips[["language", "speaker", "wrong"]], how="inner")


def _rates(counts: pd.DataFrame) -> pd.DataFrame:
    return counts.assign(
        wer=100 * counts["word_errors"] / counts["words"].replace(0, np.nan),
        cer=100 * counts["character_errors"] / counts["characters"].replace(0, np.nan),
    )


def _loss_curves(losses: pd.DataFrame) -> dict[str, Any] | None:
    losses = losses[np.isfinite(losses["loss"])]
    series = {
        "wrong" if is_wrong else "rest": own.groupby("epoch")["loss"].mean()
        for is_wrong, own in losses.groupby("wrong")
    }
    return curves(series) if series else None
