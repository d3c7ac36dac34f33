"""The study folder: its record, where each run lies, and how several processes share the runs."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from quasr_hf.corpus.settings import require_known_format
from quasr_hf.corpus.utterance import short_hash
from quasr_hf.errors import QuasrError
from quasr_hf.files import write_json, write_text
from quasr_hf.training.run_folder import is_finished

FORMAT_VERSION = 1
STUDY_FILE, UTTERANCES_FILE = "study.json", "utterances.csv"


class Trial(NamedTuple):
    """One run of a study."""

    corpus: str
    fold: int  # from 1; 0 without folds
    seed: int
    method: str

    def __str__(self) -> str:
        return f"{self.method} on {self.corpus}" + f", fold {self.fold}" * bool(self.fold) + f", seed {self.seed}"


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    def of_split(self, corpus: str, fold: int) -> Path:
        return self.path / "runs" / file_name(corpus) / (f"fold-{fold}" if fold else "")

    def of_run(self, trial: Trial) -> Path:
        return self.of_split(trial.corpus, trial.fold) / f"seed-{trial.seed}" / file_name(trial.method)

    def is_finished(self, trial: Trial) -> bool:
        return is_finished(self.of_run(trial))

    def failure(self, trial: Trial) -> str | None:
        path = self._failure_file(trial)
        return path.read_text(encoding="utf-8").strip() if path.is_file() and not self.is_finished(trial) else None

    def record_failure(self, trial: Trial, message: str) -> None:
        write_text(self._failure_file(trial), message + "\n")

    def forget_failures(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            self._failure_file(trial).unlink(missing_ok=True)

    def _failure_file(self, trial: Trial) -> Path:
        return Path(f"{self.of_run(trial)}.failed.txt")

    def lock(self, *purpose: object) -> BaseFileLock:
        """The system frees it when its process dies."""
        (self.path / ".locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.path / ".locks" / short_hash(*purpose))

    def try_claim(self, trial: Trial) -> BaseFileLock | None:
        """The trial's lock, now held, or None if it is being trained. Call it under the lock "claims"."""
        lock = self.lock(*trial)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        return lock

    def count_running(self, trials: Iterable[Trial]) -> int:
        running = 0
        with self.lock("claims"):  # or another process could take this probing for training
            for trial in trials:
                if lock := self.try_claim(trial):
                    lock.release()
                else:
                    running += 1
        return running

    @property
    def exists(self) -> bool:
        return (self.path / STUDY_FILE).is_file()

    def read_record(self) -> dict[str, Any]:
        """`shared` settings, `corpora` and `methods` by name, and `trials`: all that were ever asked for here."""
        path = self.path / STUDY_FILE
        if not self.exists:
            raise QuasrError(f"{self.path} holds no study: it has no {STUDY_FILE}. Give a study's --output-dir.")
        try:
            record = json.loads(path.read_bytes())
            require_known_format(record["format_version"], FORMAT_VERSION)
            return {**record, "trials": [Trial(*trial) for trial in record["trials"]]}
        except (ValueError, KeyError, TypeError) as error:
            raise QuasrError(f"{path} cannot be read: {error}") from error

    def register(self, wanted: Mapping[str, Any], overlooked: Mapping[str, Iterable[str]]) -> None:
        """Add corpora, methods and trials to the record. Any that it has already must be just as they were.

        `overlooked` gives, by corpus, the settings that may differ.
        """
        # In this order, since another process may be starting the study.
        if (self.path.is_file() or any(self.path.glob("[!.]*"))) and not self.exists:
            raise QuasrError(f"{self.path} exists, and is neither empty nor a study. Choose another --output-dir.")
        wanted = json.loads(json.dumps(wanted))
        with self.lock("record"):
            stored = self.read_record() if self.exists else {**wanted, "trials": []}
            self._require_same("the study", stored["shared"], wanted["shared"])
            for name in stored["corpora"].keys() & wanted["corpora"].keys():
                old, new = (each["corpora"][name]["settings"] for each in (stored, wanted))
                self._require_same(name, old, new, overlooked[name])
            for name in stored["methods"].keys() & wanted["methods"].keys():
                self._require_same(name, stored["methods"][name], wanted["methods"][name])
            merged = {kind: stored[kind] | wanted[kind] | stored[kind] for kind in ("corpora", "methods")}
            trials = list(dict.fromkeys(map(tuple, [*stored["trials"], *wanted["trials"]])))
            write_json(self.path / STUDY_FILE, {"format_version": FORMAT_VERSION, **stored, **merged, "trials": trials})

    def _require_same(
        self, what: str, old: Mapping[str, Any], new: Mapping[str, Any], overlooked: Iterable[str] = ()
    ) -> None:
        if changed := differences(old, new, overlooked):
            raise QuasrError(
                f"{self.path} holds a study in which {what} differs: {'; '.join(changed)}. Results from different "
                "data or settings are never mixed. Choose another --output-dir, or pass --tables-only to train nothing."
            )


def differences(old: Mapping[str, Any], new: Mapping[str, Any], overlooked: Iterable[str] = ()) -> list[str]:
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name) and name not in overlooked]
    return [
        "the data has changed"
        if name == "data"
        else f"{name} was {old.get(name, 'unset')}, not {new.get(name, 'unset')}"
        for name in changed
    ]


def file_name(name: str) -> str:
    """A name that any file system takes, and that no other name shares."""
    safe = re.sub(r"[^A-Za-z0-9_+-]+", "-", name)[:60]
    return safe if safe == name else f"{safe}-{short_hash(name)[:6]}"
