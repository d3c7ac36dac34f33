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
from quasr_hf.files import flush_to_disk, locked, unguarded, write_csv, write_json
from quasr_hf.processes import on_main_process
from quasr_hf.whisper.saved_files import read_object, reading, require_shape

FORMAT_VERSION = 2
RUN_FILE = "run.json"  # written last: a folder that has it is whole
METRICS_FILE, PREDICTIONS_FILE = "metrics.json", "predictions.csv"
WEIGHTS_FILE, LOSSES_FILE = "weights.csv", "sample_losses.csv"
LABELS_FILE = "model_labels.csv"
BASELINE_FOLDER, TEACHER_FOLDER = "baseline", "teacher"
CHECKPOINTS_FOLDER, LABELLING_FOLDER = "checkpoints", "labelling"
RUNS = Path("runs")
_REQUEST_FILE, _LOCK_FILE = "request.json", ".lock"
_PREDICTION_COLUMNS = ["id", "split", "reference", "hypothesis"]
_TEXT_COLUMNS = (*_PREDICTION_COLUMNS, "language", "source_file", "text", "q_scorer", "a_scorer")
_ACCESS_SHAPE = {
    **dict.fromkeys(("level", "rights", "licence", "citation"), str),
    **dict.fromkeys(("needs_rebuild", "keep_speaker_names"), bool),
    **dict.fromkeys(("closed", "blocked", "items"), list),
}
_RUN_SHAPE = {
    "variant": str,
    "settings": {"model": str},
    "trained_on": {"utterances": int, "hours": int | float},
    "datasets": [{"name": str, "synthetic": bool, "content_hash": str, "access": _ACCESS_SHAPE}],
}


def is_finished(folder: Path) -> bool:
    return (folder / RUN_FILE).is_file()


def read_run(folder: Path) -> dict[str, Any]:
    """The content of run.json."""
    path = folder / RUN_FILE
    if not path.is_file():
        unfinished = (folder / _REQUEST_FILE).is_file()
        fix = "Repeat its training command to finish it." if unfinished else "Give a folder made by quasr train."
        raise QuasrError(f"{folder} is not a finished run: it has no {RUN_FILE}. {fix}")
    with reading(path):
        record = read_object(path)
        require_shape(record, {"format_version": int})
    try:
        require_known_format(record["format_version"], FORMAT_VERSION)
    except QuasrError as error:
        raise QuasrError(f"{path}: {error}") from error
    with reading(path):
        require_shape(record, _RUN_SHAPE)
    return record


def read_metrics(folder: Path) -> dict[str, Any]:
    with reading(folder / METRICS_FILE) as path:
        return read_object(path)


def read_table(path: Path, *columns: str) -> pd.DataFrame:
    """What `write_table` was given. With `columns`, those alone."""
    with reading(path):
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        table = pd.DataFrame({name: table[name] for name in columns or table})
        for name, cells in table.items():
            if name in _TEXT_COLUMNS:
                table[name] = cells.map(unguarded)
            else:
                table[name] = cells.replace("", "nan").astype(int if name == "epoch" else float)
        return table


def read_losses(folder: Path) -> pd.DataFrame:
    return read_table(folder / LOSSES_FILE, "id", "epoch", "loss")


def read_weights(folder: Path) -> pd.DataFrame:
    return read_table(folder / WEIGHTS_FILE, "id", "weight")


def read_predictions(folder: Path) -> pd.DataFrame:
    return read_table(folder / PREDICTIONS_FILE, *_PREDICTION_COLUMNS)


def read_trained_ids(folder: Path) -> set[str]:
    """Empty for a run from the Hub, whose list of utterances stayed at home."""
    return set(read_table(folder / WEIGHTS_FILE, "id")["id"]) if (folder / WEIGHTS_FILE).is_file() else set()


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_csv(path, list(table.columns), table.itertuples(index=False))


def write_predictions(path: Path, evaluations: Mapping[str, Any]) -> None:
    tables = [each.predictions.assign(split=split)[_PREDICTION_COLUMNS] for split, each in evaluations.items()]
    write_csv(path, _PREDICTION_COLUMNS, (row for table in tables for row in table.itertuples(index=False)))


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
        except QuasrError, OSError:
            continue
        whole = all((candidate / name).is_file() for name in (LOSSES_FILE, METRICS_FILE))
        if whole and record["variant"] == "baseline" and record.get("baseline_key") == key:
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
    except OSError, ValueError, TypeError:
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
