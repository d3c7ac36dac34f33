"""The run folder: claiming one, and what is written in it."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from quasr_hf.corpus.settings import require_known_format
from quasr_hf.errors import QuasrError
from quasr_hf.files import write_csv, write_json
from quasr_hf.processes import on_main_process

FORMAT_VERSION = 1
RUN_FILE = "run.json"  # written last: a folder that has it is whole
METRICS_FILE, PREDICTIONS_FILE = "metrics.json", "predictions.csv"
WEIGHTS_FILE, LOSSES_FILE = "weights.csv", "sample_losses.csv"
BASELINE_FOLDER, CHECKPOINTS_FOLDER = "baseline", "checkpoints"
RUNS = Path("runs")
_UNFINISHED_FILE, _LOCK_FILE = "unfinished.json", ".lock"


def read_run(folder: Path) -> dict[str, Any]:
    """The content of run.json."""
    path = folder / RUN_FILE
    if not path.is_file():
        unfinished = (folder / _UNFINISHED_FILE).is_file()
        fix = "Repeat its training command to finish it." if unfinished else "Give a folder made by quasr train."
        raise QuasrError(f"{folder} is not a finished run: it has no {RUN_FILE}. {fix}")
    try:
        record = json.loads(path.read_bytes())
        require_known_format(record["format_version"], FORMAT_VERSION)
    except (ValueError, KeyError, TypeError) as error:
        raise QuasrError(f"{path} cannot be read: {error}") from error
    return record


def read_metrics(folder: Path) -> dict[str, Any]:
    return json.loads((folder / METRICS_FILE).read_bytes())


def read_losses(folder: Path, ids: pd.Series) -> pd.DataFrame:
    return _read_by_id(folder / LOSSES_FILE, ids)


def read_weights(folder: Path, ids: pd.Series) -> pd.DataFrame:
    return _read_by_id(folder / WEIGHTS_FILE, ids)


def _read_by_id(path: Path, ids: pd.Series) -> pd.DataFrame:
    table = pd.read_csv(path, dtype={"id": str}, keep_default_na=False)
    # An id that a spreadsheet would take for a formula was written with an apostrophe before it.
    return table.assign(id=table["id"].where(table["id"].isin(ids), table["id"].str.removeprefix("'")))


def read_trained_ids(folder: Path) -> set[str]:
    """Empty for a run from the Hub, whose list of utterances stayed at home."""
    path = folder / WEIGHTS_FILE
    return set(pd.read_csv(path, dtype=str, keep_default_na=False)["id"]) if path.is_file() else set()


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_csv(path, list(table.columns), table.itertuples(index=False))


def write_predictions(path: Path, evaluations: Mapping[str, Any]) -> None:
    columns = ["id", "split", "reference", "hypothesis"]
    tables = [each.predictions.assign(split=split)[columns] for split, each in evaluations.items()]
    write_csv(path, columns, (row for table in tables for row in table.itertuples(index=False)))


def finish(folder: Path, record: Mapping[str, Any]) -> None:
    write_json(folder / RUN_FILE, {"format_version": FORMAT_VERSION, **record})
    (folder / _UNFINISHED_FILE).unlink(missing_ok=True)


def remove_checkpoints(folder: Path) -> None:
    shutil.rmtree(folder / CHECKPOINTS_FOLDER, ignore_errors=True)


def find_baseline(folder: Path, key: str) -> Path | None:
    """A finished unweighted run with this key: the folder's own, or one in or under a folder beside it."""
    patterns = (f"*/{RUN_FILE}", f"*/{BASELINE_FOLDER}/{RUN_FILE}")
    beside = sorted(path.parent for pattern in patterns for path in folder.resolve().parent.glob(pattern))
    for candidate in (folder / BASELINE_FOLDER, *beside):
        try:
            record = read_run(candidate)
        except (QuasrError, OSError):
            continue
        whole = all((candidate / name).is_file() for name in (LOSSES_FILE, METRICS_FILE))
        if whole and record.get("variant") == "baseline" and record.get("baseline_key") == key:
            return candidate
    return None


@contextmanager
def claimed_folder(wanted: Path | None, name: str, request: Mapping[str, Any]) -> Iterator[Path]:
    """An empty folder, or an unfinished one whose work is this same request's, locked for the block.

    With none wanted, it is runs/NAME, or else runs/NAME-2, and so on.
    """
    with ExitStack() as locks:

        def claim() -> Path:
            if wanted:
                return _claim(wanted, request, locks)
            for number in count(1):
                try:
                    return _claim(RUNS / (name if number == 1 else f"{name}-{number}"), request, locks)
                except QuasrError:
                    continue
            raise AssertionError

        yield on_main_process(claim)


def _claim(folder: Path, request: Mapping[str, Any], locks: ExitStack) -> Path:
    advice = "Choose another --output-dir, or delete this one."
    note = folder / _UNFINISHED_FILE
    if (folder / RUN_FILE).is_file():
        raise QuasrError(f"{folder} holds a finished run, and no run overwrites another. {advice}")
    if note.is_file() and any([*folder.glob(f"**/{CHECKPOINTS_FOLDER}/*/"), *folder.glob(f"*/{RUN_FILE}")]):
        earlier, now = json.loads(note.read_bytes()), json.loads(json.dumps(request))
        if changed := [name for name in {**earlier, **now} if earlier.get(name) != now.get(name)]:
            raise QuasrError(f"{folder} holds an unfinished run that differs in: {', '.join(changed)}. {advice}")
    elif not note.is_file() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise QuasrError(f"{folder} exists and is not an empty folder. Choose another --output-dir.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        locks.enter_context(FileLock(folder / _LOCK_FILE).acquire(blocking=False))
    except Timeout:
        raise QuasrError(f"Another run is training in {folder}. Wait, or choose another --output-dir.") from None
    write_json(note, request)
    return folder
