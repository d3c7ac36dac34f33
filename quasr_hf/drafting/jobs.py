"""Which file is drafted from which, and the record by which a repeated command goes on where it stopped."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from quasr_hf.corpus.selection import folded
from quasr_hf.errors import QuasrError
from quasr_hf.files import locked, write_json
from quasr_hf.recognition.segmentation import list_recordings

SUFFIXES = {"eaf": ".eaf", "textgrid": ".TextGrid", "srt": ".srt", "txt": ".txt"}
_RECORD_FILE, _LOCK_FILE = ".quasr-drafts.json", ".quasr-drafts.lock"
_SAMPLE_BYTES = 1 << 18


@dataclass(frozen=True)
class Job:
    source: Path  # a recording, or a segmented ELAN file
    output: Path

    @property
    def fills_elan(self) -> bool:
        return self.source.suffix.lower() == SUFFIXES["eaf"]


def plan_jobs(paths: Sequence[Path], out: Path, format: str) -> list[Job]:
    """A file is drafted under its own name. What a folder holds keeps its place in that folder."""
    if format not in SUFFIXES:
        raise QuasrError(f'"{format}" is not a format. Choose one of {", ".join(SUFFIXES)}.')
    if not paths:
        raise QuasrError("There is nothing to transcribe. Give recordings, or folders that hold some.")
    if out.is_file():
        raise QuasrError(f"{out} is a file. Give --out a folder.")
    jobs: dict[str, Job] = {}
    for path in paths:
        for source in list_recordings([path]):
            place = source.relative_to(path) if path.is_dir() else Path(source.name)
            job = Job(source, out / place.with_suffix(SUFFIXES[format]))
            other = jobs.setdefault(folded(str(job.output)), job)
            if not other.source.samefile(source):
                raise QuasrError(
                    f"{other.source} and {source} would both be drafted as {job.output}. "
                    "Give a folder that holds both, or draft them with different --out."
                )
            if job.fills_elan and format != "eaf":
                raise QuasrError(f"{source.name} can only be filled as an ELAN file. Leave out --format.")
            if job.output.exists() and job.output.samefile(source):
                raise QuasrError(f"The filled copy of {source.name} would replace it. Choose another --out.")
    return list(jobs.values())


class Record:
    """What each draft in a folder was made from, and how."""

    def __init__(self, out: Path, settings: Mapping[str, Any], tiers: list[str]) -> None:
        self._out, self._settings, self._tiers, self._path = out, settings, tiers, out / _RECORD_FILE
        try:
            self._entries = dict(json.loads(self._path.read_bytes())) if self._path.exists() else {}
        except (ValueError, TypeError) as error:
            raise QuasrError(f"{self._path} is damaged. Delete it: the drafts stay as they are.") from error

    def require_unchanged(self, job: Job) -> None:
        """For a job whose output exists."""
        if (earlier := self._entries.get(self._key(job))) is None:
            return
        if changed := [name for name, value in self._entry(job).items() if earlier.get(name) != value]:
            raise QuasrError(
                f"{job.output} is an earlier draft that differs in: {', '.join(changed)}. It may have been "
                "corrected since, so it is never replaced. Choose another --out, or move it away."
            )

    def note(self, jobs: Sequence[Job]) -> None:
        """Before their outputs are written, so that none is left without its entry."""
        self._entries |= {self._key(job): self._entry(job) for job in jobs}
        write_json(self._path, self._entries)

    def _key(self, job: Job) -> str:
        return job.output.relative_to(self._out).as_posix().encode(errors="backslashreplace").decode()

    def _entry(self, job: Job) -> dict[str, Any]:
        tiers = {"--tier": self._tiers} if job.fills_elan else {}
        return {"source file": _fingerprint(job.source), **self._settings, **tiers}


def _fingerprint(path: Path) -> str:
    """Of the size, the start and the middle, since an archive is too large to read twice."""
    size = path.stat().st_size
    with path.open("rb") as file:
        digest = sha256(f"{size}".encode() + file.read(_SAMPLE_BYTES))
        file.seek(size // 2)
        digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]


def drafting_alone(out: Path) -> AbstractContextManager[None]:
    return locked(out / _LOCK_FILE, f"Another command is drafting into {out}. Wait, or choose another --out.")
