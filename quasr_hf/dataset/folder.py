"""Opening a built dataset, from its folder or from the Hub."""

import csv
import glob
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import datasets
from datasets import Dataset, DatasetDict
from huggingface_hub import DatasetCard
from huggingface_hub.errors import EntryNotFoundError

from quasr_hf.corpus.access import CLOSED, LEVELS, UNKNOWN, AccessSettings, names_of, strictest
from quasr_hf.corpus.hub import holds_parquet, is_hub_id
from quasr_hf.corpus.selection import matches_name
from quasr_hf.corpus.settings import SETTINGS_FILE, read_settings
from quasr_hf.corpus.transcripts import SKIPPED_FILE
from quasr_hf.corpus.utterance import short_hash
from quasr_hf.dataset.builder import without_progress_bars
from quasr_hf.dataset.card import DESCRIPTION_KEY
from quasr_hf.dataset.record import RECORD_FILE, Description, read_record
from quasr_hf.dataset.storage import CARD_FILE, SHARD_NAME
from quasr_hf.errors import QuasrError
from quasr_hf.text import Orthography


@dataclass(frozen=True)
class OpenedDataset:
    name: str
    splits: DatasetDict  # audio is not decoded
    orthography: Orthography
    training: Mapping[str, Mapping[str, Any]]  # "all" or a preset -> flag name -> value
    content_hash: str
    access: Mapping[str, Any]  # see access_statement
    synthetic: bool
    description: Description  # with the splits, all that the card is made from

    def training_defaults(self, preset: str) -> dict[str, Any]:
        """corpus.yaml's flags for this preset, such as {"warmup_steps": 45}."""
        return {**self.training.get("all", {}), **self.training.get(preset, {})}


def is_built(folder: Path | str) -> bool:
    return (Path(folder) / RECORD_FILE).is_file()


def read_skipped(folder: Path) -> list[dict[str, str]]:
    """The rows of skipped.csv. A dataset from the Hub has none."""
    if not (folder / SKIPPED_FILE).is_file():
        return []
    with (folder / SKIPPED_FILE).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return list(csv.DictReader(file))


def open_dataset(folder_or_hub_id: str | Path) -> OpenedDataset:
    """Open a dataset folder, or a dataset on the Hub.

    Access and training defaults follow corpus.yaml as it is now, so closing an item needs no rebuild.
    """
    name, folder = str(folder_or_hub_id), Path(folder_or_hub_id)
    if record := read_record(folder):
        description, splits = record.description, _read_shards(folder, record.description)
    elif holds_parquet(folder) or is_hub_id(name):
        description, splits = _load_published(name)
    else:
        has_source = folder.is_dir() and read_settings(folder).source
        command = f"quasr build {folder}" + " --source PATH" * (not has_source)
        raise QuasrError(f"{folder} holds no built dataset. Build it with: {command}")
    built, new_exclusions = description.access, False
    if (folder / SETTINGS_FILE).is_file():
        settings = read_settings(folder)
        new_exclusions = any(not record or str(rule) not in record.exclusions for rule in settings.exclude)
        description = replace(description, access=settings.access, training=settings.training)
    return OpenedDataset(
        name=description.name,
        splits=splits,
        orthography=description.orthography,
        training=description.training,
        content_hash=description.content_hash,
        access=access_statement(description, splits, built, new_exclusions),
        synthetic=description.synthetic,
        description=description,
    )


def access_statement(
    description: Description, splits: DatasetDict, built: AccessSettings, new_exclusions: bool
) -> dict[str, Any]:
    """All that is needed to check the rights to a dataset, or to a model trained on it, and to cite it.

    `level` is the strictest of any row. `closed` names each closed item, or recording where there is no item,
    and `blocked` those of them that corpus.yaml does not allow in a private push. `needs_rebuild` means that
    corpus.yaml now excludes more, or closes a name that no row has: the data may hold what the user withdrew.
    """
    stated = description.access
    levels, closed, blocked = set(), set(), set()
    unmatched = set(stated.closed) - set(built.closed)
    for split in splits.values():
        columns = [
            split[column][:] if column in split.column_names else [""] * len(split)
            for column in ("item", "recording", "source_file", "access")
        ]
        for item, recording, source_file, stored in set(zip(*columns, strict=True)):
            names = names_of(item or "", recording or "", source_file or "")
            level = stated.level_of(names, stored if stored in LEVELS else UNKNOWN)
            levels.add(level)
            unmatched = {pattern for pattern in unmatched if not matches_name([pattern], names)}
            if level == CLOSED:
                closed.add(name := item or recording or description.name)
                if not matches_name(stated.allow_closed, (name, *names)):
                    blocked.add(name)
    terms = {key: value for key, value in asdict(stated).items() if key not in ("level", "closed", "allow_closed")}
    items = [dict(item) for item in description.items]
    return {
        "level": strictest(levels),
        "closed": sorted(closed),
        "blocked": sorted(blocked),
        "needs_rebuild": new_exclusions or bool(unmatched),
        **terms,
        "items": items,
    }


def _read_shards(folder: Path, description: Description) -> DatasetDict:
    splits = DatasetDict()
    for split, names in description.data_files.items():
        if strays := [name for name in names if not _is_shard(name)]:
            raise QuasrError(
                f'{folder / RECORD_FILE} names "{strays[0]}", which is no shard of this folder. Restore it.'
            )
        paths = [folder.resolve() / name for name in names]
        if missing := [path for path in paths if not path.is_file()]:
            raise QuasrError(f"{missing[0]} is missing. Build the dataset again with: quasr build {folder}")
        try:
            with without_progress_bars():
                splits[split] = Dataset.from_parquet([glob.escape(str(path)) for path in paths])
        except (datasets.exceptions.DatasetGenerationError, ValueError) as error:
            raise QuasrError(
                f"The {split} split of {folder} cannot be read ({error.__cause__ or error}). "
                f"Build it again with: quasr build {folder}"
            ) from error
    return splits


def _is_shard(name: str) -> bool:
    """A record from elsewhere must not bring in, and so publish, other files on this machine."""
    return name.startswith("data/") and bool(SHARD_NAME.fullmatch(name.removeprefix("data/")))


def _load_published(name: str) -> tuple[Description, DatasetDict]:
    """A dataset with no build record. If it is one of ours, its card holds the description."""
    is_remote = is_hub_id(name)
    path, _, config = name.partition(":") if is_remote else (name, "", "")
    try:
        try:
            has_card = is_remote or (Path(path) / CARD_FILE).is_file()
            card = DatasetCard.load(path if is_remote else Path(path) / CARD_FILE) if has_card else None
        except EntryNotFoundError:
            card = None
        stored = card and card.data.get(DESCRIPTION_KEY)
        description = Description.from_json(stored) if stored else None
        splits = datasets.load_dataset(path, config or None)
    except QuasrError as error:
        raise QuasrError(f"{name}: {error}") from error
    except Exception as error:  # the Hub client, the network and `datasets` each raise their own
        raise QuasrError(
            f"{name} is no built dataset folder, and cannot be loaded as a dataset ({error}). "
            f"To build it, run: quasr build {name} --source PATH"
        ) from error
    for split_name, split in splits.items():
        if isinstance(audio := split.features.get("audio"), datasets.Audio) and audio.decode:
            splits[split_name] = split.cast_column("audio", datasets.Audio(audio.sampling_rate, decode=False))
    fingerprint = short_hash(*(split._fingerprint for split in splits.values()))
    return description or Description(Path(path).name, content_hash=fingerprint), splits
