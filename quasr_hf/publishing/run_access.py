"""The terms that bind a model: those recorded in training, and what corpus.yaml has said since."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from quasr_hf.corpus.access import CLOSED, strictest
from quasr_hf.corpus.decisions import key_of
from quasr_hf.corpus.selection import matches_name
from quasr_hf.corpus.settings import SETTINGS_FILE, CorpusSettings, read_settings
from quasr_hf.dataset.folder import OpenedDataset, is_built, open_dataset
from quasr_hf.dataset.record import read_record
from quasr_hf.errors import QuasrError
from quasr_hf.publishing.permission import require_permission
from quasr_hf.training.run_folder import read_trained_ids

logger = logging.getLogger(__name__)

_TERMS = ("rights", "licence", "citation", "keep_speaker_names")


@dataclass(frozen=True)
class TrainingInput:
    recorded: Mapping[str, Any]  # its entry under "datasets" in run.json
    access: Mapping[str, Any]  # like `OpenedDataset.access`, for the rows that the model was trained on
    folder: Path | None  # where it is now
    dataset: OpenedDataset | None  # what is built there now


def permitted_inputs(
    run: Path, entries: Sequence[Mapping[str, Any]], moved: Sequence[Path], public: bool
) -> list[TrainingInput]:
    """Each dataset of a run with the terms that hold now, or a refusal if any of them forbids the push."""
    trained = _trained_keys(run)
    folders = [Path(entry["folder"]) if entry.get("folder") else None for entry in entries]
    for folder in moved:
        folders[_entry_number(folder, entries, trained)] = folder
    datasets = [open_dataset(folder) if folder and is_built(folder) else None for folder in folders]
    # Not read from the build records, which forget departed rows when a corpus is split afresh.
    all_remain = bool(trained) and not trained.difference(*map(_origins, datasets))
    inputs = [_as_it_stands(*each, trained, all_remain) for each in zip(entries, folders, datasets, strict=True)]
    for each in inputs:
        _require_permission(each, public)
    return inputs


def _require_permission(source: TrainingInput, public: bool) -> None:
    subject = f"The training data ({source.recorded['name']})"
    if source.access["needs_rebuild"]:
        raise QuasrError(
            f"{subject} may have held what its corpus.yaml had already excluded or closed. "
            "Build the dataset again, and train again."
        )
    settings = (
        str(source.folder / SETTINGS_FILE)
        if source.folder
        else f"its {SETTINGS_FILE} (name its folder with --dataset FOLDER)"
    )
    require_permission(source.access, public, subject, settings, "build again and train again")


def _as_it_stands(
    entry: Mapping[str, Any],
    folder: Path | None,
    dataset: OpenedDataset | None,
    trained: set[str],
    all_remain: bool,
) -> TrainingInput:
    recorded = entry["access"]
    if not folder or not (dataset or (folder / SETTINGS_FILE).is_file()):
        logger.info(
            "The folder of %s is not at hand, so its terms are those recorded in training. "
            "If it has moved, name it with --dataset.",
            entry["name"],
        )
        return TrainingInput(entry, recorded, None, None)
    if dataset and dataset.access["needs_rebuild"]:
        raise QuasrError(
            f"{folder / SETTINGS_FILE} has closed or excluded more since the build, and the model may have "
            f"learnt from it. To find out, run `quasr build {folder}` and push again."
        )
    if dataset and dataset.content_hash == entry["content_hash"]:
        return TrainingInput(entry, dataset.access, folder, dataset)

    settings, own = read_settings(folder), trained & _keys_ever_in(folder)
    closed = set(dataset.access["closed"] if dataset else ())
    if own:  # what has been added since is nothing to the model
        closed &= {origin for key, origin in _origins(dataset).items() if key in own}
    if not all_remain:
        closed |= _withdrawn(settings, entry["name"])
    if not dataset:  # untranscribed recordings, of which none was ever built
        closed |= set(settings.access.closed)
    closed |= set(recorded["closed"])
    blocked = {name for name in closed if not matches_name(settings.access.allow_closed, [name])}
    # Another corpus that has been built in the same place can restrict this one, but not speak for it.
    is_another = dataset and not own
    terms = {} if is_another else {key: asdict(settings.access)[key] for key in _TERMS}
    access = {
        **recorded,
        **terms,
        "level": strictest([recorded["level"], settings.access.level, CLOSED * bool(closed)]),
        "closed": sorted(closed),
        "blocked": sorted(blocked | set(recorded["blocked"] if is_another else ())),
    }
    return TrainingInput(entry, access, None if is_another else folder, dataset)


def _origins(dataset: OpenedDataset | None) -> dict[str, str]:
    """Each row's item, or else its recording, by key."""
    return {
        key_of(row["id"]): row["item"] or row["recording"]
        for split in (dataset.splits.values() if dataset else ())
        for row in split.select_columns(["id", "item", "recording"]).to_list()
    }


def _withdrawn(settings: CorpusSettings, name: str) -> set[str]:
    """What is closed or excluded, and so may be among trained rows that have left the dataset."""
    excluded = (rule.item or rule.recording or rule.file or rule.speaker or str(rule) for rule in settings.exclude)
    return {*settings.access.closed, *excluded, *[name] * (settings.access.level == CLOSED)}


def _entry_number(folder: Path, entries: Sequence[Mapping[str, Any]], trained: set[str]) -> int:
    """Which input a folder is. The statement of some other corpus must not clear the model."""
    if record := read_record(folder):
        was_trained_on = bool(trained & record.placements.keys())
        for number, entry in enumerate(entries):
            fits_name = len(entries) == 1 or entry["name"] == record.description.name
            if entry["content_hash"] == record.description.content_hash or (was_trained_on and fits_name):
                return number
    raise QuasrError(
        f"{folder} is not a dataset that this run was trained on. "
        f"Give --dataset the built folder of {' or '.join(entry['name'] for entry in entries)}."
    )


def _trained_keys(run: Path) -> set[str]:
    return set(map(key_of, read_trained_ids(run)))


def _keys_ever_in(folder: Path) -> set[str]:
    record = read_record(folder)
    return set(record.placements) if record else set()
