"""Fresh splits of a built dataset, scored afresh so that nothing is fitted on their test rows."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import pandas as pd
from datasets import Dataset, DatasetDict, concatenate_datasets

from quasr_hf.corpus.splits import Clip, assign_splits, groups_sharing_a_split
from quasr_hf.corpus.utterance import SPLITS, TEST, Utterance, short_hash
from quasr_hf.dataset.builder import without_progress_bars
from quasr_hf.dataset.clips import mapped_afresh
from quasr_hf.dataset.folder import OpenedDataset
from quasr_hf.dataset.scoring import SCORE_COLUMNS, add_scores
from quasr_hf.dataset.weights import ID
from quasr_hf.errors import QuasrError
from quasr_hf.scores.scorers import NO_ALIGNER

_NEEDED = (ID, "language", "speaker", "item", "recording", "start", "end", "text")


def resplit(dataset: OpenedDataset, unit: str | None, folds: int | None) -> list[OpenedDataset]:
    """The dataset for each fold, or one that is split 80/10/10. They have no scores yet.

    Every row is in the test split of exactly one fold. By default the unit is the one that the build used.
    """
    unit, seed = unit or dataset.description.split_by, dataset.description.seed
    pooled = concatenate_datasets(list(dataset.splits.values()))
    if missing := [name for name in _NEEDED if name not in pooled.column_names]:
        raise QuasrError(
            f'{dataset.name} has no "{missing[0]}" column to split it afresh by. Build it with quasr build.'
        )
    pooled = pooled.remove_columns([name for name in SCORE_COLUMNS if name in pooled.column_names])
    clips = _clips_of(pooled)
    found = []
    for number, tested in enumerate(_folds(clips, unit, folds, seed) if folds else [set()]):
        given = [_as_test(clip) if row in tested else clip for row, clip in enumerate(clips)]
        assigned = assign_splits(given, unit, seed, {})
        members = {name: [row for row, split in enumerate(assigned) if split == name] for name in SPLITS}
        splits = DatasetDict({name: pooled.select(rows) for name, rows in members.items() if rows})
        content_hash = short_hash(dataset.content_hash, unit, folds, number)
        found.append(replace(dataset, splits=splits, content_hash=content_hash))
    return found


def fresh_scores(dataset: OpenedDataset, scratch: Path) -> pd.DataFrame:
    """Each row's id and scores, from the scorers of the build, fitted on this train split.

    `scratch` is a folder for this call alone. It is removed, with whatever a killed command left in it.
    """
    scorers = dataset.description.scorers
    if not scorers:
        return pd.DataFrame({ID: [row_id for split in dataset.splits.values() for row_id in split[ID][:]]})
    # Adding a column copies the chosen rows, audio and all, by default into a cache that is never emptied.
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        copies = {name: str(scratch / f"{name}.arrow") for name in dataset.splits}
        with without_progress_bars():
            splits = dataset.splits.flatten_indices(cache_file_names=copies)
        scored = add_scores(
            splits,
            acoustic=scorers.get("acoustic"),
            aligner=scorers.get("aligner", NO_ALIGNER),
            orthography=dataset.orthography,
            seed=dataset.description.seed,
        )
        return pd.concat([split.remove_columns("audio").to_pandas() for split in scored.values()])
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _clips_of(rows: Dataset) -> list[Clip]:
    batches = mapped_afresh(rows.select_columns("audio")).with_format("arrow").iter(64)
    sounds = [sha256(cell["bytes"]).hexdigest() for batch in batches for cell in batch["audio"].to_pylist()]
    unused: dict[str, Any] = dict.fromkeys(("access", "source_file", "tier", "audio_key", "raw_text", "split"), "")
    clips = []
    for row, sound in zip(rows.select_columns(list(_NEEDED)).to_list(), sounds, strict=True):
        key, recording = row.pop(ID), Path(short_hash(row["language"], row["item"], row.pop("recording")))
        utterance = Utterance(key, audio=recording, offset_s=0, channel=None, overlap=0, **row, **unused)
        clips.append(Clip(utterance, row["start"], row["end"], sound))
    return clips


def _folds(clips: Sequence[Clip], unit: str, count: int, seed: int) -> list[set[int]]:
    """Row numbers. In each language the largest groups go first, each to the fold that has least of it."""
    by_language = defaultdict(list)
    for group in groups_sharing_a_split(clips, unit):
        by_language[clips[group[0]].utterance.language].append(group)
    folds: list[set[int]] = [set() for _ in range(count)]
    for language, groups in by_language.items():
        if len(groups) < count:
            raise QuasrError(
                f'{count} folds need {count} {unit}s that share no audio, and "{language}" has {len(groups)}. '
                "Ask for fewer --folds, or use --split-by utterance."
            )
        groups.sort(key=lambda group: (-len(group), min(short_hash(seed, clips[row].utterance.key) for row in group)))
        sizes = [0] * count
        for group in groups:
            smallest = sizes.index(min(sizes))
            folds[smallest].update(group)
            sizes[smallest] += len(group)
    return folds


def _as_test(clip: Clip) -> Clip:
    return clip._replace(utterance=replace(clip.utterance, split=TEST))
