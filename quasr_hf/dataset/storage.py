"""Putting a finished dataset into its folder, so that a reader finds the old one or the new one, whole."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from hashlib import file_digest, sha256
from pathlib import Path

import pyarrow.parquet as pq
import yaml
from datasets import Dataset, DatasetDict

from quasr_hf.corpus.transcripts import SKIPPED_FILE
from quasr_hf.corpus.utterance import SPLITS, Skip
from quasr_hf.dataset.builder import ROWS_PER_GROUP
from quasr_hf.dataset.card import is_generated, loading_instructions, render_card
from quasr_hf.dataset.clips import mapped_afresh
from quasr_hf.dataset.record import RECORD_FILE, BuildRecord, Description, write_record
from quasr_hf.errors import QuasrError
from quasr_hf.files import move_into_place, write_csv, write_text

CARD_FILE = "README.md"
# Where README.md is the user's, `datasets` reads the first of these, and the card goes in the second.
_LOADER_FILE, _SPARE_CARD_FILE = ".huggingface.yaml", "DATASET_CARD.md"
_SHARD_BYTES = 250 * 10**6
SHARD_NAME = re.compile(rf"({'|'.join(SPLITS)})-[0-9a-f]{{16}}-[0-9]{{5}}\.parquet")
_SKIPPED_COLUMNS = ("file", "tier", "start", "end", "reason", "detail", "recording", "text")


def write_shards(splits: DatasetDict, description: Description, folder: Path) -> Description:
    """Write the splits as parquet under `folder`, and return the description with their names and hash.

    The hash is in each name, so new shards never overwrite those that a reader may be using.
    """
    (folder / "data").mkdir(parents=True, exist_ok=True)
    digest = sha256()
    written: dict[str, list[Path]] = {}
    for name, split in splits.items():
        count = min(len(split), math.ceil(split.data.nbytes / _SHARD_BYTES))
        written[name] = [folder / "data" / f"{name}-{number}" for number in range(count)]
        for number, path in enumerate(written[name]):
            _write_parquet(split.shard(count, number, contiguous=True), path)
            with path.open("rb") as file:
                digest.update(name.encode() + file_digest(file, "sha256").digest())
    content_hash = digest.hexdigest()
    data_files = {
        name: [f"data/{name}-{content_hash[:16]}-{number:05}.parquet" for number in range(len(paths))]
        for name, paths in written.items()
    }
    for name, paths in written.items():
        for path, final in zip(paths, data_files[name], strict=True):
            path.replace(folder / final)
    return replace(description, content_hash=content_hash, data_files=data_files)


def require_room(folder: Path) -> None:
    """Refuse, before any work, a folder in which a build would overwrite something of the user's."""
    owners = {
        SKIPPED_FILE: lambda text: text.lstrip("\ufeff").startswith(",".join(_SKIPPED_COLUMNS)),
        _LOADER_FILE: lambda text: "sha256" in text,
        _SPARE_CARD_FILE: is_generated,
    }
    for name, is_ours in owners.items():
        was_built = name == SKIPPED_FILE and (folder / RECORD_FILE).exists()
        if (folder / name).exists() and not was_built and not is_ours(_read(folder / name)):
            raise QuasrError(f"A build would overwrite your {folder / name}. Move it, or choose another folder.")


def store(splits: DatasetDict, record: BuildRecord, skips: Sequence[Skip], staging: Path, folder: Path) -> None:
    """Write everything under `staging`, rename it into `folder`, and only then remove the old shards."""
    description = write_shards(splits, record.description, staging)
    readme = folder / CARD_FILE
    card_file = CARD_FILE if not readme.exists() or is_generated(_read(readme)) else _SPARE_CARD_FILE
    loader = [_LOADER_FILE] * (card_file == _SPARE_CARD_FILE)
    write_text(staging / card_file, render_card(description, splits))
    write_text(staging / _LOADER_FILE, yaml.safe_dump(loading_instructions(description)))
    write_csv(staging / SKIPPED_FILE, _SKIPPED_COLUMNS, map(_skipped_row, skips))
    write_record(staging / RECORD_FILE, replace(record, description=description))

    shards = [path for paths in description.data_files.values() for path in paths]
    (folder / "data").mkdir(exist_ok=True)
    # skipped.csv goes first: it is the one that a spreadsheet may be holding open.
    for name in (*shards, SKIPPED_FILE, RECORD_FILE, card_file, *loader):
        move_into_place(staging / name, folder / name)
    if not loader:
        (folder / _LOADER_FILE).unlink(missing_ok=True)
        (folder / _SPARE_CARD_FILE).unlink(missing_ok=True)
    for path in (folder / "data").iterdir():
        if SHARD_NAME.fullmatch(path.name) and f"data/{path.name}" not in shards:
            path.unlink()


def _skipped_row(skip: Skip) -> list[object]:
    """One line for each annotation, however it was typed."""
    cells = (getattr(skip, column) for column in _SKIPPED_COLUMNS)
    return [" ".join(cell.split()) if isinstance(cell, str) else cell for cell in cells]


def _write_parquet(rows: Dataset, path: Path) -> None:
    rows = mapped_afresh(rows)  # so that memory holds one shard, not the corpus
    schema = rows.features.arrow_schema
    # FLAC does not compress further, and parquet's statistics would copy whole clips into the footer.
    with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False, write_statistics=False) as writer:
        for batch in rows.with_format("arrow").iter(ROWS_PER_GROUP):
            writer.write_table(batch.cast(schema))


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
