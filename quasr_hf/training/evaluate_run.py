"""Measuring a finished run on a dataset."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from quasr_hf.corpus.utterance import TRAIN, VALIDATION
from quasr_hf.dataset.folder import open_dataset
from quasr_hf.dataset.weights import ID
from quasr_hf.errors import QuasrError
from quasr_hf.processes import own_device
from quasr_hf.recognition.evaluation import HELD_OUT_SPLITS, Evaluation, evaluate_speech
from quasr_hf.recognition.rubric import LanguageErrors, Rubric
from quasr_hf.recognition.speech import read_rows, read_speech
from quasr_hf.training.run_folder import LABELS_FILE, read_run, read_table, read_trained_ids
from quasr_hf.whisper.hardware import compute_dtype
from quasr_hf.whisper.loading import Recogniser

logger = logging.getLogger(__name__)


def evaluate_run(run: Path, datasets: Sequence[str | Path], greedy: bool = False) -> dict[str, Evaluation]:
    """By split: predictions and errors on the validation and test rows."""
    read_run(run)
    opened = [open_dataset(name) for name in datasets]
    tables = {split: rows for split in HELD_OUT_SPLITS if len(rows := _unseen(read_rows(opened, split), run, split))}
    if not tables:
        raise QuasrError(f"{', '.join(map(str, datasets))} has no validation or test rows that are new to this run.")
    train_rows = read_rows(opened, TRAIN)
    recogniser = Recogniser.load(run).for_languages({each for rows in tables.values() for each in rows["language"]})
    model = recogniser.model.to(own_device())
    return {
        split: evaluate_speech(
            recogniser,
            read_speech(opened, split, rows, model.config.num_mel_bins),
            compute_dtype(model.device),
            greedy=greedy,
            trained_on=train_rows if len(train_rows) else None,
        )
        for split, rows in tables.items()
    }


def diagnose_validation(
    evaluations: dict[str, Evaluation],
    datasets: Sequence[str | Path],
    multigraphs: Sequence[str] = (),
    function_words: Sequence[str] = (),
) -> dict[str, LanguageErrors]:
    """The rubric, by language. It is for deciding what to change, so it never reads the test split."""
    if VALIDATION not in evaluations:
        return {}
    rubric = Rubric(read_rows([open_dataset(name) for name in datasets], TRAIN), multigraphs, function_words)
    return rubric.diagnose(evaluations[VALIDATION].predictions)


def _unseen(rows: pd.DataFrame, run: Path, split: str) -> pd.DataFrame:
    """A dataset that has been split afresh holds out rows that the run learnt, and so may one that has grown."""
    if not len(rows):
        return rows
    seen = rows[ID].isin(read_trained_ids(run))
    if (run / LABELS_FILE).is_file() and {"recording", "start", "end"} <= set(rows):
        labels = read_table(run / LABELS_FILE, "source_file", "start", "end")
        labels["recording"] = [Path(name).stem for name in labels["source_file"]]
        pairs = rows[[ID, "recording", "start", "end"]].merge(labels, on="recording", suffixes=("", "_heard"))
        seen |= rows[ID].isin(pairs[ID][(pairs["start"] < pairs["end_heard"]) & (pairs["start_heard"] < pairs["end"])])
    if seen.any():
        logger.warning("Leaving out %d of the %d %s rows, which this run was trained on.", seen.sum(), len(rows), split)
    return rows[~seen]
