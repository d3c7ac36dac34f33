"""The run folder: claiming one, and what is written in it."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

import pandas as pd

from quasr_hf.corpus.settings import require_known_format
from quasr_hf.errors import QuasrError
from quasr_hf.files import flush_to_disk, locked, write_csv, write_json
from quasr_hf.processes import on_main_process

FORMAT_VERSION = 1
RUN_FILE = "run.json"  # written last: a folder that has it is whole
METRICS_FILE, PREDICTIONS_FILE = "metrics.json", "predictions.csv"
WEIGHTS_FILE, LOSSES_FILE = "weights.csv", "sample_losses.csv"
LABELS_FILE = "model_labels.csv"
BASELINE_FOLDER, TEACHER_FOLDER = "baseline", "teacher"
CHECKPOINTS_FOLDER, LABELLING_FOLDER = "checkpoints", "labelling"
RUNS = Path("runs")
_REQUEST_FILE, _LOCK_FILE = "request.json", ".lock"


def is_finished(folder: Path) -> bool:
    return (folder / RUN_FILE).is_file()


def read_run(folder: Path) -> dict[str, Any]:
    """The content of run.json."""
    path = folder / RUN_FILE
    if not path.is_file():
        unfinished = (folder / _REQUEST_FILE).is_file()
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


def _read_table(path: Path) -> pd.DataFrame:
    try:
        return pd.read_csv(path, dtype={"id": str}, keep_default_na=False, index_col="id").reset_index()
    except ValueError as error:
        raise QuasrError(f"{path} is damaged ({error}). Restore it, or train again.") from error


def _read_by_id(path: Path, ids: pd.Series) -> pd.DataFrame:
    table = _read_table(path)
    # An id that a spreadsheet would take for a formula was written with an apostrophe before it.
    return table.assign(id=table["id"].where(table["id"].isin(ids), table["id"].str.removeprefix("'")))


def read_trained_ids(folder: Path) -> set[str]:
    """Empty for a run from the Hub, whose list of utterances stayed at home."""
    path = folder / WEIGHTS_FILE
    return set(_read_table(path)["id"]) if path.is_file() else set()


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_csv(path, list(table.columns), table.itertuples(index=False))


def write_predictions(path: Path, evaluations: Mapping[str, Any]) -> None:
    columns = ["id", "split", "reference", "hypothesis"]
    tables = [each.predictions.assign(split=split)[columns] for split, each in evaluations.items()]
    write_csv(path, columns, (row for table in tables for row in table.itertuples(index=False)))


def finish(folder: Path, record: Mapping[str, Any]) -> None:
    for stale in folder.glob(".tmp??????"):  # safetensors', from a killed save
        stale.unlink()
    for path in chain(folder.glob("*.safetensors"), folder.glob("*.json")):  # the libraries' own are not flushed
        flush_to_disk(path)
    write_json(folder / RUN_FILE, {"format_version": FORMAT_VERSION, **record})


def tidy(folder: Path, args: Any) -> None:
    """Remove what a finished run, and the runs within it, needed only for going on."""
    if not is_finished(folder):
        return
    shutil.rmtree(folder / LABELLING_FOLDER, ignore_errors=True)
    if args.save_strategy == "no":
        shutil.rmtree(folder / CHECKPOINTS_FOLDER, ignore_errors=True)
    for inner in (BASELINE_FOLDER, TEACHER_FOLDER):
        tidy(folder / inner, args)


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
    """An empty folder, or one whose work, finished or not, is this same request's. It is locked for the block.

    With none wanted, it is the one of runs/NAME, runs/NAME-2 and so on that has this request, or else the first free.
    """
    request = json.loads(json.dumps(request))
    with ExitStack() as locks:

        def claim() -> Path:
            begun = (each for each in sorted(RUNS.glob("*")) if each.name.startswith(name))
            if folder := wanted or next((each for each in begun if _request_of(each) == request), None):
                return _claim(folder, request, locks)
            for number in count(1):
                try:
                    return _claim(RUNS / (name if number == 1 else f"{name}-{number}"), request, locks)
                except QuasrError:
                    continue
            raise AssertionError

        yield on_main_process(claim)


def _claim(folder: Path, request: Mapping[str, Any], locks: ExitStack) -> Path:
    _require_free(folder, request)  # or a lock file would be left in a folder that is not ours
    with ExitStack() as lock:
        refusal = f"Another run is training in {folder}. Wait, or choose another --output-dir."
        lock.enter_context(locked(folder / _LOCK_FILE, refusal))
        _require_free(folder, request)
        if _request_of(folder) != request:
            write_json(folder / _REQUEST_FILE, request)
        locks.enter_context(lock.pop_all())
    return folder


def _request_of(folder: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads((folder / _REQUEST_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _require_free(folder: Path, request: Mapping[str, Any]) -> None:
    advice = "Choose another --output-dir, or delete this one."
    earlier = _request_of(folder)
    if earlier == request:
        return
    if is_finished(folder):
        changes = f" that differs in: {_changes(earlier, request)}" if earlier else ""
        raise QuasrError(f"{folder} holds a finished run{changes}. No run overwrites another. {advice}")
    if earlier is None:
        if folder.is_file() or any(folder.glob("[!.]*")):
            raise QuasrError(f"{folder} exists and is not an empty folder. Choose another --output-dir.")
    # Any file at all, since a later stage or a reader could take it for the new run's.
    elif any(path.is_file() and path != folder / _REQUEST_FILE for path in folder.glob("**/[!.]*")):
        raise QuasrError(f"{folder} holds an unfinished run that differs in: {_changes(earlier, request)}. {advice}")


def _changes(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    def described(name: str) -> str:
        values = earlier.get(name, "unset"), now.get(name, "unset")
        is_plain = all(isinstance(value, str | int | float) for value in values)
        return name + " (was {}, now {})".format(*values) * is_plain

    return ", ".join(described(name) for name in {**earlier, **now} if earlier.get(name, ...) != now.get(name, ...))
