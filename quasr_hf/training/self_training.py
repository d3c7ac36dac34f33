"""Labelling untranscribed audio with a first model, and training a second on its labels beside the transcripts."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from datasets import Dataset, DatasetDict, concatenate_datasets

from quasr_hf.corpus.utterance import TRAIN
from quasr_hf.dataset.clips import ClipReader
from quasr_hf.dataset.folder import OpenedDataset, access_statement
from quasr_hf.dataset.record import Description
from quasr_hf.dataset.scoring import add_scores
from quasr_hf.dataset.weights import ID
from quasr_hf.errors import QuasrError
from quasr_hf.files import written_whole
from quasr_hf.processes import on_main_process
from quasr_hf.recognition.decoding import decode
from quasr_hf.recognition.speech import Speech
from quasr_hf.training import run_folder
from quasr_hf.training.methods import Method
from quasr_hf.training.preparation import Preparation
from quasr_hf.training.stages import Run, Stages
from quasr_hf.training.untranscribed import Untranscribed, usable_pieces
from quasr_hf.whisper.hardware import precision_of
from quasr_hf.whisper.loading import Recogniser

logger = logging.getLogger(__name__)

TEACHER = run_folder.TEACHER_FOLDER  # its name in metrics.json too
_MOST_LABELLED = 4  # times the transcribed hours, so that people's transcripts are not drowned
_LEAST_TRUST = 0.05  # a label with less would cost a step and teach nothing
_ROWS_AT_ONCE = 100


def self_train(stages: Stages, folder: Path, method: Method, sources: Sequence[Untranscribed], untuned: bool) -> Run:
    """Each stage is kept once it is whole, so that a repeated command goes on after the last."""
    prepared, scratch, teacher = stages.prepared, folder / run_folder.LABELLING_FOLDER, folder / TEACHER
    # First, so that unusable audio stops the run before any training.
    stored = scratch / "pieces.arrow"
    if not on_main_process(stored.is_file):
        on_main_process(lambda: _write_pieces(stages, sources, stored))
    pieces = Dataset.from_file(str(stored))
    if not on_main_process(lambda: run_folder.is_finished(teacher)):
        stages.run(teacher, method, untuned)
    if not on_main_process((path := scratch / "labels.parquet").is_file):
        labels = _label(pieces, Recogniser.load(teacher), stages)
        on_main_process(lambda: _write_labels(labels, path))
    labels = pd.read_parquet(path)

    labelled = pieces.select(labels["row"]).add_column("text", labels["text"].tolist())
    own_sources = np.array(labelled["source"][:])
    added = [
        (source.folder, _as_dataset(source, labelled.select(np.flatnonzero(own_sources == number)), prepared))
        for number, source in enumerate(sources)
        if number in own_sources
    ]
    student = prepared.with_model_labels(added)
    stages = Stages(student, student.tuning())
    weights = run_folder.read_table(teacher / run_folder.WEIGHTS_FILE)
    by_id = pd.concat([weights.set_index(ID)["weight"], labels.set_index(ID)["trust"]])
    logger.info("Training on the transcripts and %s model-labelled pieces.", f"{len(labels):,}")
    examples = stages.tuning.examples(stages.tuning.train.rows[ID].map(by_id).tolist())
    recogniser, losses = stages.tuning.tune(student.arguments(folder), examples)

    on_main_process(lambda: run_folder.write_table(folder / run_folder.LABELS_FILE, labels.drop(columns="row")))
    first = run_folder.read_metrics(teacher)
    compared: dict[str, Any] = {name: first[name] for name in ("untuned", "baseline") if name in first}
    compared[TEACHER] = {split: first[split] for split in stages.tuning.held_out}
    hours = float((labels["end"] - labels["start"]).sum()) / 3600
    details = {
        "parameters": run_folder.read_run(teacher)["parameters"],
        "untranscribed": {"model_labelled_pieces": len(labels), "hours": hours, "files": _files(sources, labels)},
    }
    metrics = stages.write(
        folder, method.variant, recogniser, losses, weights=weights, compared=compared, details=details
    )
    return Run(folder, metrics, None)


def _write_pieces(stages: Stages, sources: Sequence[Untranscribed], path: Path) -> None:
    rows = usable_pieces(sources, stages.prepared, stages.tuning)
    batches = map(pa.Table.from_pylist, iter(lambda: list(islice(rows, _ROWS_AT_ONCE)), []))
    if (first := next(batches, None)) is None:
        raise QuasrError("--untranscribed holds no speech that is new to this dataset. Give other recordings.")
    with written_whole(path) as partial, pa.ipc.new_stream(str(partial), first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch)


def _write_labels(labels: pd.DataFrame, path: Path) -> None:
    with written_whole(path) as partial:
        labels.to_parquet(partial)


def _label(pieces: Dataset, teacher: Recogniser, stages: Stages) -> pd.DataFrame:
    """The most trusted of the teacher's transcripts, with each one's `row` among the pieces."""
    args, table = stages.prepared.args, pieces.remove_columns("audio").to_pandas()
    table["row"] = table.index
    clips = ClipReader(pieces).read(table.index.tolist())
    speech = Speech.of(table, clips, teacher.model.config.num_mel_bins, "the untranscribed audio")
    table, features = speech.rows, speech.features
    logger.info("Labelling %.2f hours of untranscribed speech.", features.hours)
    teacher.model.to(args.device)
    hypotheses = decode(teacher, features, table["language"].tolist(), precision_of(args))
    table = table.assign(text=[each.text for each in hypotheses])
    table = table[[bool(each.text) and not each.looped for each in hypotheses]]
    table = table.assign(trust=_trust(pieces, table, stages.prepared))
    table = table[table["trust"] >= _LEAST_TRUST].sort_values("trust", ascending=False, kind="stable")
    table = table[
        (table["end"] - table["start"]).cumsum() <= _MOST_LABELLED * 3600 * stages.tuning.train.features.hours
    ]
    if table.empty:
        raise QuasrError(
            f"None of the model's labels can be trusted. Is the audio in its language? The model trained without "
            f'it is in the run\'s "{TEACHER}" folder.'
        )
    return table.sort_values("row")[[ID, "source_file", "start", "end", "text", "trust", "row"]]


def _trust(pieces: Dataset, labels: pd.DataFrame, prepared: Preparation) -> pd.Series:
    """As for any held-out transcript: by a scorer fitted on people's transcripts alone, which the teacher is not."""
    rows, trust = prepared.rows[TRAIN], pd.Series(0.0, labels[ID])
    for language, own in labels.groupby("language"):
        transcribed = rows[rows["language"] == language]
        people = [_spoken(prepared.datasets[n].splits[TRAIN], each) for n, each in transcribed.groupby("dataset")]
        splits = DatasetDict({TRAIN: concatenate_datasets(people), "labelled": _spoken(pieces, own)})
        scored = add_scores(splits, orthography=transcribed["orthography"].iloc[0])["labelled"]
        if "trust" not in scored.column_names:
            logger.warning("%s has too few transcripts to judge the model's labels by, so all count half.", language)
        trust[scored[ID][:]] = scored["trust"][:] if "trust" in scored.column_names else 0.5
    return labels[ID].map(trust)


def _spoken(split: Dataset, rows: pd.DataFrame) -> Dataset:
    """The audio of these rows of the split, with their text."""
    audio = split.select(rows["row"]).select_columns("audio")
    for name in (ID, "text", "language"):
        audio = audio.add_column(name, rows[name].tolist())
    return audio


def _as_dataset(source: Untranscribed, rows: Dataset, prepared: Preparation) -> OpenedDataset:
    access, splits = source.settings.access, DatasetDict({TRAIN: rows})
    items = source.items(set(rows["source_file"][:]))
    description = Description("model-labelled audio", content_hash=source.content_hash, items=items, access=access)
    transcribed = prepared.rows[TRAIN]
    return replace(
        prepared.datasets[transcribed["dataset"][transcribed["language"] == source.language].iloc[0]],
        name=description.name,
        splits=splits,
        content_hash=source.content_hash,
        access=access_statement(description, splits, access, new_exclusions=False),
        synthetic=False,
        description=description,
    )


def _files(sources: Sequence[Untranscribed], labels: pd.DataFrame) -> list[dict[str, Any]]:
    seconds = (labels["end"] - labels["start"]).groupby(labels["source_file"]).sum()
    return [
        {"name": each.name, "sha256": each.content_hash, "access": each.access, "seconds": round(seconds[each.name], 2)}
        for source in sources
        for each in source.recordings
        if each.name in seconds
    ]
