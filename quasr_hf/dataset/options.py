"""The flags of a build, and how they combine with those of the last build and with corpus.yaml."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from quasr_hf.corpus.hub import is_hub_id
from quasr_hf.corpus.settings import SETTINGS_FILE, CorpusSettings
from quasr_hf.corpus.splits import SPLIT_UNITS
from quasr_hf.corpus.utterance import TEST, VALIDATION
from quasr_hf.errors import QuasrError

log = logging.getLogger(__name__)

_SOURCES = {"source": "", "dev_source": VALIDATION, "test_source": TEST}
_ALSO_SETTINGS = (*_SOURCES, "language", "tiers", "encoding", "split_by")
_LASTING = ("language", "split_by")  # forgetting these would rename the utterances or split them afresh


@dataclass(frozen=True)
class BuildOptions:
    """The flags of `quasr build`. None means not given."""

    source: str | Path | None = None
    dev_source: str | Path | None = None
    test_source: str | Path | None = None
    language: str | None = None
    tiers: Sequence[str] | None = None
    encoding: str | None = None
    split_by: str | None = None
    preset: str | None = None
    acoustic: str | None = None
    aligner: str | None = None
    scores: bool | None = None

    def __post_init__(self) -> None:
        if self.split_by not in (None, *SPLIT_UNITS):
            raise QuasrError(f'split_by is "{self.split_by}". Choose from {", ".join(SPLIT_UNITS)}.')

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def remembering(self, last: Mapping[str, Any], settings: CorpusSettings, folder: Path) -> BuildOptions:
        """These flags over those of the last build, which are in `last` as `as_memory` left them.

        A new --source starts a new command. A key edited in corpus.yaml since then beats the old flag.
        """
        flags = self.given()
        flags |= {name: _located(flags[name], Path.cwd()) for name in _SOURCES if name in flags}
        if self.aligner and Path(self.aligner).is_dir():
            flags["aligner"] = str(Path(self.aligner).resolve())
        if flags.keys() & {"preset", "acoustic", "aligner"}:
            flags.setdefault("scores", True)
        now = _stated(settings)
        remembered: dict[str, Any] = {
            name: _after_move(value, last["folder"], folder) if name in _SOURCES else value
            for name, value in last.get("flags", {}).items()
            if name not in flags
            and (self.source is None or name in _LASTING)
            and last["settings"].get(name) == now.get(name)
        }
        if remembered:
            log.info("As in the last build: %s.", ", ".join(f"{k} {v}" for k, v in remembered.items()))
        return BuildOptions(**remembered, **flags)

    def as_memory(self, settings: CorpusSettings, folder: Path) -> dict[str, Any]:
        return {"folder": str(folder.resolve()), "flags": self.given(), "settings": _stated(settings)}

    def applied_to(self, settings: CorpusSettings) -> CorpusSettings:
        settings = settings.overridden(self.language, self.tiers, self.encoding)
        return replace(settings, split_by=self.split_by or settings.split_by)

    def sources(self, settings: CorpusSettings, folder: Path) -> dict[str, str]:
        """Each source by the split that it is given for. Those in corpus.yaml are relative to its folder."""
        paths = {split: getattr(self, name) or getattr(settings, name) for name, split in _SOURCES.items()}
        if not paths[""]:
            raise QuasrError(
                f"{folder} has not been built, and no {SETTINGS_FILE} there names a source. "
                f"Run: quasr build {folder} --source PATH"
            )
        return {split: _located(path, folder) for split, path in paths.items() if path}


def _stated(settings: CorpusSettings) -> dict[str, str]:
    return {name: str(getattr(settings, name)) for name in _ALSO_SETTINGS}


def _located(source: str | Path, base: Path) -> str:
    path = base / Path(source).expanduser()
    is_remote = isinstance(source, str) and is_hub_id(source) and not (base / source.split("/")[0]).exists()
    return str(source) if is_remote else os.path.normpath(path.resolve() if ".." in path.parts else path.absolute())


def _after_move(source: str, old_folder: str, folder: Path) -> str:
    """Where a source is now, if it has been moved together with the dataset folder."""
    if Path(source).is_absolute() and not Path(source).exists() and Path(source).anchor == Path(old_folder).anchor:
        moved = (folder.resolve() / os.path.relpath(source, old_folder)).resolve()
        return str(moved) if moved.exists() else source
    return source
