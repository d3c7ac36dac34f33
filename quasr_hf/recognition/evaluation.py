"""Decoding a split and scoring the result."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from rapidfuzz.distance import Levenshtein

from quasr_hf.dataset.weights import ID
from quasr_hf.recognition.decoding import decode
from quasr_hf.recognition.metrics import ErrorRates
from quasr_hf.recognition.speech import Speech
from quasr_hf.text import normalise
from quasr_hf.whisper.loading import Recogniser

HELD_OUT_SPLITS = ("validation", "test")


@dataclass(frozen=True)
class Evaluation:
    predictions: pd.DataFrame  # id, language, reference, hypothesis (both as scored) and looped
    metrics: dict[str, Any]


def evaluate_speech(
    recogniser: Recogniser,
    speech: Speech,
    dtype: torch.dtype,
    greedy: bool = False,
    trained_on: pd.DataFrame | None = None,
) -> Evaluation:
    rows = speech.rows
    hypotheses = decode(recogniser, speech.features, rows["language"].tolist(), dtype, greedy=greedy)
    predictions = rows[[ID, "language"]].assign(
        reference=list(map(normalise, rows["text"], rows["orthography"])),
        hypothesis=list(map(normalise, [each.text for each in hypotheses], rows["orthography"])),
        looped=[each.looped for each in hypotheses],
    )
    by_language = {language: _measure(own) for language, own in predictions.groupby("language")}
    metrics = {**_measure(predictions), "by_language": by_language}
    if trained_on is not None:
        metrics["also_in_train"] = _overlap(rows, trained_on)
    return Evaluation(predictions, metrics)


def _overlap(rows: pd.DataFrame, trained_on: pd.DataFrame) -> dict[str, int]:
    shared = [column for column in ("speaker", "recording") if column in rows and column in trained_on]
    return {column: int(rows[column].isin(trained_on[column]).sum()) for column in shared}


def _measure(predictions: pd.DataFrame) -> dict[str, Any]:
    references, hypotheses = predictions["reference"].tolist(), predictions["hypothesis"].tolist()
    rates = ErrorRates().compute(predictions=hypotheses, references=references, orthography=None)
    loops = predictions[predictions["looped"]]
    loop_errors = sum(map(Levenshtein.distance, loops["reference"], loops["hypothesis"]))
    return {
        **rates,
        "utterances": len(predictions),
        "looped": len(loops),
        "cer_from_loops": 100 * loop_errors / sum(map(len, references)),
    }
