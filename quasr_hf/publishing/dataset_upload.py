"""Staging a dataset: its shards and card, written afresh from what may be shared."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset, DatasetDict, Features

from quasr_hf.corpus.access import names_of, strictest
from quasr_hf.corpus.settings import SETTINGS_FILE
from quasr_hf.dataset.builder import ROWS_PER_GROUP
from quasr_hf.dataset.card import column_meaning, render_card
from quasr_hf.dataset.folder import OpenedDataset, open_dataset
from quasr_hf.dataset.record import Description, read_record
from quasr_hf.dataset.storage import CARD_FILE, write_shards
from quasr_hf.errors import QuasrError
from quasr_hf.files import write_text
from quasr_hf.publishing.local_details import shareable_flags, shareable_scorer
from quasr_hf.publishing.permission import describe_permission, own_words, require_permission
from quasr_hf.publishing.pseudonyms import Pseudonyms
from quasr_hf.publishing.upload import Upload

Row = dict[str, Any]

_HIDDEN = (
    "Speakers, recordings and transcript files are numbered in place of their names, and ids are made from "
    "the audio. Not hidden: the voices, names said or noted in the transcripts, and the archive's item ids, "
    "titles and citations, which are owed as credit."
)


def stage_dataset(folder: Path, staging: Path, public: bool) -> Upload:
    """Fill `staging`, using its parent for working files."""
    dataset, settings = open_dataset(folder), str(folder / SETTINGS_FILE)
    access = dataset.access
    if access["needs_rebuild"]:
        raise QuasrError(
            f"{settings} has closed or excluded more since the build, and the data may still hold it. "
            f"First run: quasr build {folder}"
        )
    require_permission(access, public, f"The dataset {folder}", settings, f"run `quasr build {folder}`")

    pseudonyms = None if access["keep_speaker_names"] else Pseudonyms(dataset.splits)
    credited = {item["id"] for item in credited_items(access["items"])}
    share = partial(_shared_row, description=dataset.description, credited=credited, pseudonyms=pseudonyms)
    splits = DatasetDict()
    for name, split in dataset.splits.items():
        features = Features({column: kind for column, kind in split.features.items() if column_meaning(column)})
        shards = [folder / path for path in dataset.description.data_files[name]]
        splits[name] = _rewritten(shards, features, share, staging.parent / f"{name}.arrow")
    description = write_shards(splits, _shared_description(dataset, splits, pseudonyms), staging)
    write_text(staging / CARD_FILE, render_card(description, splits, _HIDDEN if pseudonyms else ""))
    return Upload(
        repo_type="dataset",
        staging=staging,
        notes=_notes(dataset, splits),
        local_paths=_local_paths(folder),
        own_words=[description.about, *own_words(access)],
    )


def credited_items(items: Sequence[Row]) -> list[Row]:
    """Those that a catalogue describes. Any other was named by a file, perhaps after a speaker."""
    return [item for item in items if item["title"] or item["citation"] or item["conditions"]]


def _shared_row(row: Row, description: Description, credited: set[str], pseudonyms: Pseudonyms | None) -> Row:
    names = names_of(row["item"], row["recording"], row["source_file"])
    row["access"] = description.access.level_of(names, row["access"])
    row |= {column: shareable_scorer(row[column]) for column in ("q_scorer", "a_scorer") if row.get(column)}
    if not pseudonyms:
        return row
    if row["item"] not in credited:
        row["item"] = pseudonyms.label("item", row["item"])
    return pseudonyms.row(row)


def _rewritten(shards: Sequence[Path], features: Features, share: Callable[[Row], Row], path: Path) -> Dataset:
    """One row group is in memory at a time. The schema is made anew, so the shards' metadata stays behind."""
    schema = features.arrow_schema
    with pa.ipc.new_stream(str(path), schema) as writer:
        for shard in shards:
            with pq.ParquetFile(shard, pre_buffer=False) as file:
                for batch in file.iter_batches(ROWS_PER_GROUP, columns=list(features)):
                    writer.write_table(pa.Table.from_pylist(list(map(share, batch.to_pylist())), schema))
    return Dataset.from_file(str(path))


def _shared_description(dataset: OpenedDataset, splits: DatasetDict, pseudonyms: Pseudonyms | None) -> Description:
    description = dataset.description
    levels: dict[str, set[str]] = {}
    for split in splits.values():
        for item, level in zip(split["item"][:], split["access"][:], strict=True):
            levels.setdefault(item, set()).add(level)
    return replace(
        description,
        name=pseudonyms.label("corpus", description.name) if pseudonyms else description.name,
        training={preset: shareable_flags(flags) for preset, flags in description.training.items()},
        scorers={role: shareable_scorer(name) for role, name in description.scorers.items()},
        items=[{**item, "access": strictest(levels[item["id"]])} for item in description.items if item["id"] in levels],
    )


def _notes(dataset: OpenedDataset, shared: DatasetDict) -> list[str]:
    sent = dict.fromkeys(column for split in shared.values() for column in split.column_names)
    unknown = sorted({column for split in dataset.splits.values() for column in split.column_names} - set(sent))
    return [
        f"Rows: {', '.join(f'{len(split):,} {name}' for name, split in shared.items())}.",
        f"Columns: {', '.join(sent)}.",
        *[f"Left out, since quasr_hf did not make them: {', '.join(unknown)}."] * bool(unknown),
        describe_permission(dataset.name, dataset.access),
        "Speakers' names and file names go as they are, since corpus.yaml has keep_speaker_names."
        if dataset.access["keep_speaker_names"]
        else _HIDDEN,
    ]


def _local_paths(folder: Path) -> list[str]:
    record = read_record(folder)
    flags = record.command.get("flags", {}).values() if record else ()
    return [
        str(folder.resolve()),
        *(flag for flag in flags if isinstance(flag, str) and Path(flag).is_absolute()),
    ]
