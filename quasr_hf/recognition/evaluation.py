"""Decoding a split and scoring the result."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch

from quasr_hf.dataset.weights import ID
from quasr_hf.recognition.decoding import decode
from quasr_hf.recognition.figures import also_in_train, measure, names_in
from quasr_hf.recognition.speech import Speech
from quasr_hf.text import normalise
from quasr_hf.whisper.loading import Recogniser

HELD_OUT_SPLITS = ("validation", "test")


@dataclass(frozen=True)
class Evaluation:
    predictions: pd.DataFrame  # id, language, speaker, reference, hypothesis (both as scored) and looped
    metrics: dict[str, Any]


def evaluate_speech(
    recogniser: Recogniser,
    speech: Speech,
    dtype: torch.dtype,
    greedy: bool = False,
    trained_on: pd.DataFrame | None = None,
) -> Evaluation:
    """Every row counts alike, whatever its scores. With the train rows, the metrics say what they share."""
    rows = speech.rows
    hypotheses = decode(recogniser, speech.features, rows["language"].tolist(), dtype, greedy=greedy)
    predictions = rows[[ID, "language"]].assign(
        speaker=names_in(rows, "speaker"),
        reference=list(map(normalise, rows["text"], rows["orthography"], strict=True)),
        hypothesis=list(map(normalise, [each.text for each in hypotheses], rows["orthography"], strict=True)),
        looped=[each.looped for each in hypotheses],
    )
    shared = {} if trained_on is None else {"also_in_train": also_in_train(rows, trained_on)}
    return Evaluation(predictions, measure(predictions) | shared)
