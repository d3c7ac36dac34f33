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


def evaluate_speech(recogniser: Recogniser, speech: Speech, dtype: torch.dtype) -> Evaluation:
    rows = speech.rows
    hypotheses = decode(recogniser, speech.features, rows["language"].tolist(), dtype)
    predictions = rows[[ID, "language"]].assign(
        reference=list(map(normalise, rows["text"], rows["orthography"])),
        hypothesis=list(map(normalise, [each.text for each in hypotheses], rows["orthography"])),
        looped=[each.looped for each in hypotheses],
    )
    by_language = {language: _measure(own) for language, own in predictions.groupby("language")}
    return Evaluation(predictions, {**_measure(predictions), "by_language": by_language})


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
