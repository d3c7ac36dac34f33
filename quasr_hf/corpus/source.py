"""The files of a source, whether it is one file, a folder or a zip."""

import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath

from quasr_hf.errors import QuasrError, UnsafeInput
from quasr_hf.recording import MEDIA_SUFFIXES, UnreadableAudio

MAX_ZIP_ENTRIES = 2_000_000
MAX_ZIP_MEDIUM_BYTES = 100 * 10**9
MAX_ZIP_TEXT_BYTES = 4 * 10**9  # of everything that is unpacked at once
_MAX_PACKING_RATIO = 500  # deflate reaches 1000 only on a run of one byte
_LARGE_BYTES = 500 * 10**6
_NEVER_READ = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".pdf", ".doc", ".docx", ".pfsx", ".parquet")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError)


def is_medium(path: Path) -> bool:
    return path.suffix.lower() in MEDIA_SUFFIXES


@dataclass
class Source:
    root: Path
    only: Path | None = None  # the one file to read, when the source is a file
    archive: zipfile.ZipFile | None = None
    packed: dict[Path, zipfile.ZipInfo] = field(default_factory=dict)  # by the path each would unpack to
    damaged: dict[Path, str] = field(default_factory=dict)  # entries that could not be unpacked, and why

    @cached_property
    def files(self) -> list[Path]:
        """Every visible file. Around a single file, those beside it and one folder down."""
        if self.archive:
            return sorted(self.packed, key=str)
        return list(_walk(self.root, 1 if self.only else None, set()))

    def name_of(self, path: Path) -> str:
        """The path within the source, which is all that may be stored."""
        name = (path.relative_to(self.root) if path.is_relative_to(self.root) else Path(path.name)).as_posix()
        return name.encode(errors="replace").decode()

    def place_of(self, medium: Path) -> str:
        """Where a recording lies relative to the source, whatever its format. Only its hash may be stored."""
        stem = medium.with_suffix("")
        return Path(os.path.relpath(stem, self.root) if stem.anchor == self.root.anchor else stem).as_posix()

    def holds(self, path: Path) -> bool:
        """Whether a link can be followed to `path`. Those in a zip never lead out of it."""
        try:
            return path in self.packed if self.archive else path.is_file()
        except OSError:
            return False

    @contextmanager
    def on_disk(self, medium: Path) -> Iterator[None]:
        """Within the block, a zip's `medium` can be opened. Its recordings are unpacked one at a time."""
        try:
            if problem := self.unpack(medium):
                raise UnreadableAudio(problem)
            yield
        finally:
            medium.unlink(missing_ok=True)

    def unpack(self, path: Path) -> str:
        """Unpack one entry, and return what is wrong with it, if anything."""
        assert self.archive
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self.archive.open(self.packed[path]) as entry, path.open("wb") as file:
                shutil.copyfileobj(entry, file, 1 << 20)
        except _ZIP_ERRORS as error:
            return f"{path.name} cannot be unpacked from the zip ({error}). Unzip it, or download it again."
        return ""


@contextmanager
def open_source(path: Path, scratch: Path | None = None) -> Iterator[Source]:
    """Open a source for reading. A zip's small files are unpacked under `scratch`."""
    path = Path(os.path.normpath(path.absolute()))
    if path.is_dir():
        yield Source(path)
    elif not path.is_file():
        raise QuasrError(f"{path} does not exist. Give a table, an annotation file, a folder or a zip.")
    elif path.suffix.lower() != ".zip":
        yield Source(path.parent, only=path)
    else:
        try:
            archive = zipfile.ZipFile(path)
        except _ZIP_ERRORS as error:
            raise QuasrError(f"{path.name} is not a whole zip file ({error}). Download it again.") from error
        with archive, tempfile.TemporaryDirectory(dir=scratch) as folder:
            root = Path(folder).resolve()
            source = Source(root, archive=archive, packed=_safe_entries(archive, path.name, root))
            for file in filter(may_hold_text, source.files):
                if problem := source.unpack(file):
                    source.damaged[file] = problem
            yield source


def may_hold_text(path: Path) -> bool:
    return path.suffix.lower() not in (*MEDIA_SUFFIXES, *_NEVER_READ, ".zip")


def _safe_entries(archive: zipfile.ZipFile, zip_name: str, root: Path) -> dict[Path, zipfile.ZipInfo]:
    if len(archive.infolist()) > MAX_ZIP_ENTRIES:
        raise UnsafeInput(f"{zip_name} has over {MAX_ZIP_ENTRIES:,} entries, which is the limit.")
    entries, text_bytes = {}, 0
    for entry in archive.infolist():
        name = PurePosixPath(entry.filename.replace("\\", "/"))
        if name.is_absolute() or any(part == ".." or PureWindowsPath(part).drive for part in name.parts):
            raise UnsafeInput(f'{zip_name} is refused: its entry "{entry.filename}" leads out of its folder.')
        if entry.filename.endswith(("/", "\\")) or not name.parts or any(map(_is_hidden, name.parts)):
            continue
        path = root / name
        text_bytes += entry.file_size if may_hold_text(path) else 0
        is_bomb = entry.file_size > max(_LARGE_BYTES, _MAX_PACKING_RATIO * entry.compress_size)
        if is_bomb or entry.file_size > MAX_ZIP_MEDIUM_BYTES or text_bytes > MAX_ZIP_TEXT_BYTES:
            raise UnsafeInput(
                f'{zip_name} is refused: "{entry.filename}" unpacks to {entry.file_size:,} bytes, past the '
                "limits in docs/building.md. If you trust the zip, unzip it and give the folder."
            )
        entries[path] = entry
    return entries


def _is_hidden(name: str) -> bool:
    """Hidden files, and what macOS, Office and Python leave beside real ones."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "__pycache__")


def _walk(folder: Path, depth: int | None, visited: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in visited or not os.access(folder, os.R_OK | os.X_OK):
        return
    visited.add(real)
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _is_hidden(entry.name):
            continue
        if entry.is_file():
            yield folder / entry.name
        elif entry.is_dir() and depth != 0:
            yield from _walk(folder / entry.name, depth and depth - 1, visited)
