"""Measuring a finished run on a dataset."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from quasr_hf.dataset.folder import open_dataset
from quasr_hf.dataset.weights import ID
from quasr_hf.errors import QuasrError
from quasr_hf.processes import own_device
from quasr_hf.recognition.evaluation import HELD_OUT_SPLITS, Evaluation, evaluate_speech
from quasr_hf.recognition.speech import read_rows, read_speech
from quasr_hf.training.run_folder import read_run, read_trained_ids
from quasr_hf.whisper.hardware import compute_dtype
from quasr_hf.whisper.loading import Recogniser

logger = logging.getLogger(__name__)


def evaluate_run(run: Path, datasets: Sequence[str | Path]) -> dict[str, Evaluation]:
    """By split: predictions and errors on the validation and test rows."""
    read_run(run)
    opened = [open_dataset(name) for name in datasets]
    trained = read_trained_ids(run)
    tables = {
        split: rows for split in HELD_OUT_SPLITS if len(rows := _unseen(read_rows(opened, split), trained, split))
    }
    if not tables:
        raise QuasrError(f"{', '.join(map(str, datasets))} has no validation or test rows that are new to this run.")
    recogniser = _for_languages(Recogniser.load(run), {each for rows in tables.values() for each in rows["language"]})
    model = recogniser.model.to(own_device())
    return {
        split: evaluate_speech(
            recogniser,
            read_speech(opened, split, rows, model.config.num_mel_bins),
            compute_dtype(model.device),
        )
        for split, rows in tables.items()
    }


def _unseen(rows: pd.DataFrame, trained: set[str], split: str) -> pd.DataFrame:
    """A dataset that has been split afresh holds out rows that the run learnt."""
    seen = rows[ID].isin(trained) if len(rows) else pd.Series(dtype=bool)
    if seen.any():
        logger.warning("Leaving out %d of the %d %s rows, which this run was trained on.", seen.sum(), len(rows), split)
    return rows[~seen]


def _for_languages(recogniser: Recogniser, languages: set[str]) -> Recogniser:
    """A run of one language decodes anything as that language. A run of several must know which is meant."""
    tokens = recogniser.vocabulary.language_tokens
    if len(tokens) == 1:
        tokens = dict.fromkeys(languages, *tokens.values())
    elif unknown := languages - tokens.keys():
        raise QuasrError(
            f"This run knows {', '.join(tokens)}, and the data is in {', '.join(sorted(unknown))}. "
            "Build the dataset with --language set to one of the run's languages."
        )
    return replace(recogniser, vocabulary=replace(recogniser.vocabulary, language_tokens=tokens))
