"""Joining scores and learnability into the `sample_weight` column."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from quasr_hf import weighting
from quasr_hf.errors import QuasrError

logger = logging.getLogger(__name__)

ID, WEIGHT = "id", "sample_weight"
_ADD_SCORES = (
    "Build the dataset without --no-scores, or call add_scores. If a map dropped the columns, "
    "pass the scored split as scores=."
)


def add_weights(
    dataset: Dataset,
    variant: str,
    learnability: Mapping[Any, float] | None = None,
    *,
    scores: Dataset | None = None,
    normalisation: str = "rank",
) -> Dataset:
    """The train rows with `sample_weight`, which averages 1 in each language.

    `learnability` maps id to C, as `SampleLossCallback.learnability()` gives it; `auto` needs none.
    The raw scores come from `scores`, joined on id, or else from the dataset itself, and are ranked afresh
    over these rows, or else z-scored with `normalisation="zscore"`.
    """
    weights = weight_table(dataset, variant, learnability, scores=scores, normalisation=normalisation)[
        "weight"
    ].to_numpy()
    without = dataset.remove_columns(WEIGHT) if WEIGHT in dataset.column_names else dataset
    return without.add_column(WEIGHT, weights)


def weight_table(
    dataset: Dataset,
    variant: str,
    learnability: Mapping[Any, float] | None,
    *,
    scores: Dataset | None = None,
    normalisation: str = "rank",
) -> pd.DataFrame:
    """id, reliability, learnability, utility and weight, for each row in order."""
    table = reliability_table(dataset, variant, scores=scores, normalisation=normalisation)
    for language in table.loc[table["reliability"].isna(), "language"].unique():
        logger.warning(
            "%s was too small or too faulty to calibrate trust on: weighting it evenly.",
            language or "The corpus",
        )
    table["reliability"] = table["reliability"].fillna(1.0)
    if learnability is not None and ID not in dataset.column_names and len(learnability) != len(dataset):
        raise QuasrError(
            f"The dataset has no id column, and its {len(dataset)} rows are not the {len(learnability)} that were "
            "logged, so row numbers cannot match them up. Keep `id`, or filter before the logged run."
        )
    table["learnability"] = 1.0 if variant == weighting.AUTO else _learnability_of(table[ID], variant, learnability)
    table["utility"] = weighting.utility(table["reliability"], table["learnability"])
    by_language = table.groupby("language")["utility"]
    if not (np.isfinite(table["utility"]) & (table["utility"] >= 0)).all() or not by_language.sum().all():
        raise QuasrError(
            "Learnability must be finite, not negative and not all 0. The logged run probably diverged: "
            "repeat it with a lower learning rate."
        )
    table["weight"] = by_language.transform(weighting.sample_weights)
    return table.drop(columns="language")


def _learnability_of(ids: Sequence[Any], variant: str, learnability: Mapping[Any, float] | None) -> np.ndarray:
    if learnability is None:
        raise QuasrError(
            f"Variant {variant} needs each row's learnability. Train once with a SampleLossCallback, "
            "and pass its learnability()."
        )
    _require_all(ids, learnability, "learnability", "Let the logged run see every row at least once.")
    return np.array([learnability[row_id] for row_id in ids], dtype=float)


def reliability_table(
    dataset: Dataset, variant: str, *, scores: Dataset | None = None, normalisation: str = "rank"
) -> pd.DataFrame:
    """id, language and reliability, for each row in order. It needs no training, so it is also an early check."""
    auto = variant == weighting.AUTO
    components = "" if auto else weighting.components_of(variant)
    needed = (
        ["trust", "q_raw", "a_word"] if auto else [name for each in components for name in weighting.RAW_COLUMNS[each]]
    )
    if not isinstance(dataset, Dataset) or not isinstance(scores, Dataset | None):
        raise QuasrError('Weights are for the train split alone: pass dataset["train"], for scores too.')
    if not len(dataset):
        raise QuasrError("The train split has no rows. Check the split and any filter applied to it.")
    table = _columns(dataset, ["language", *needed], "the dataset")
    if scores is not None:
        if ID not in dataset.column_names and (ID in scores.column_names or len(scores) != len(dataset)):
            raise QuasrError("The dataset has no id column to join the scores on. Keep `id` when you map it.")
        scored = _columns(scores, ["language", *needed], "the scores").set_index(ID)
        _require_all(table[ID], set(scored.index), "scores", "Pass the scores of the same split.")
        table = table.drop(columns=scored.columns, errors="ignore").join(scored, on=ID)
    table["language"] = table["language"].fillna("") if "language" in table else ""
    table["reliability"] = 1.0
    for _, rows in table.groupby("language"):
        if not auto:
            _require_scores(rows, variant, needed)
        own = _trust_of(rows) if auto else weighting.reliability(variant, rows, normalisation)
        table.loc[rows.index, "reliability"] = own
    return table[[ID, "language", "reliability"]]


def _trust_of(rows: pd.DataFrame) -> pd.Series:
    """Missing for rows that were scored but could not be calibrated."""
    known = rows.reindex(columns=["trust", "q_raw", "a_word"]).astype(float)
    if known.isna().all(axis=1).any():
        raise QuasrError(f"Variant {weighting.AUTO} needs trust for every train row. {_ADD_SCORES}")
    usable = weighting.usable_share(known["trust"].to_numpy(), known["a_word"].to_numpy())
    return pd.Series(usable, known.index).clip(lower=np.finfo(np.float32).eps)


def _columns(dataset: Dataset, names: Sequence[str], what: str) -> pd.DataFrame:
    stored = dataset.with_format(None)
    ids = stored[ID][:] if ID in stored.column_names else list(range(len(stored)))
    require_unique(ids, what)
    return pd.DataFrame({ID: ids, **{name: stored[name][:] for name in names if name in stored.column_names}})


def _require_scores(table: pd.DataFrame, variant: str, needed: Sequence[str]) -> None:
    lacking = [name for name in needed if name not in table or table[name].isna().any()]
    if not lacking:
        return
    if set(lacking) <= set(weighting.RAW_COLUMNS["A"]) and len(needed) > len(lacking):
        fix = (
            "A corpus too small to fit an aligner on has no A: use variant TQ or C, or score it with a "
            "pretrained aligner (quasr build --aligner mms)."
        )
    else:
        fix = _ADD_SCORES
    raise QuasrError(f"Variant {variant} needs {', '.join(lacking)} for every train row. {fix}")


def require_unique(ids: Sequence[Any], what: str) -> None:
    repeated = [row_id for row_id, count in Counter(ids).items() if count > 1]
    if repeated:
        raise QuasrError(
            f"{len(repeated)} ids occur more than once in {what}, such as {repeated[0]!r}. "
            "Give each row its own id, and each dataset once."
        )


def _require_all(ids: Sequence[Any], known: Collection[Any], what: str, fix: str) -> None:
    missing = [row_id for row_id in ids if row_id not in known]
    if missing:
        raise QuasrError(f"{len(missing)} of {len(ids)} ids have no {what}, such as {missing[0]!r}. {fix}")
