"""Writing outputs so that a reader finds the old file or the new one, never half of either."""

import csv
import errno
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from quasr_hf.errors import QuasrError

# Text that already has apostrophes there gets one more, so that reading can always take one off.
_FORMULA = re.compile(r"'* *[-=+@\t\r]")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# safetensors and tokenizers give the system's words, datasets its own, and torch.save only what its stream did.
_NO_ROOM_WORDS = re.compile(
    "|".join(
        [*map(os.strerror, _NO_ROOM), "ot enough (disk )?space", "file write failed|unexpected pos |iostream error"]
    )
)


class DiskFull(OSError):
    """A write failed for lack of room, in whichever library."""


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A temporary path beside `path`, which takes its place only if the block succeeds.

    It then clears away those that killed commands left for the same path.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    earlier: list[Path] = []
    while True:
        partial = path.with_name(f".{path.name}.{len(earlier)}.partial")
        try:
            partial.touch(exist_ok=False)
            break
        except FileExistsError:
            earlier.append(partial)
    try:
        yield partial
        for stale in reversed(earlier):
            stale.unlink(missing_ok=True)
        move_into_place(partial, path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


@contextmanager
def folder_written_whole(out: Path, flag: str) -> Iterator[Path]:
    """An empty folder that becomes `out` if the block succeeds. It clears what a killed command left."""
    target = out.resolve()
    if target.is_file() or any(target.glob("*")):
        raise QuasrError(f"{out} exists and is not an empty folder, so it is left as it is. Choose another {flag}.")
    workshop = target.with_name(f".{target.name}.partial")
    folder = workshop / "content"
    with ExitStack() as cleanup, locked(workshop / ".lock", f"Another command is writing {out}. Wait for it."):
        cleanup.callback(shutil.rmtree, workshop, ignore_errors=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        yield folder
        for path in filter(Path.is_file, folder.rglob("*")):
            flush_to_disk(path)
        if target.is_dir():
            target.rmdir()
        folder.rename(target)


def move_into_place(finished: Path, path: Path) -> None:
    """Rename a file once its bytes are on the disk, so that a power cut cannot leave it empty."""
    flush_to_disk(finished)
    finished.replace(path)


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def locked(lock_file: Path, refusal: str) -> Iterator[None]:
    """Keep other commands out for the block. The system frees the lock when its process dies."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise QuasrError(refusal) from None
    with lock:
        yield


@contextmanager
def surfacing_interruptions() -> Iterator[None]:
    """Raise Ctrl-C as KeyboardInterrupt and a full disk as DiskFull, whatever a library has made of them."""
    try:
        yield
    except DiskFull:
        raise
    except Exception as error:
        causes: list[BaseException] = [error]
        while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
            causes.append(cause)
        if any(isinstance(each, KeyboardInterrupt) for each in causes):
            raise KeyboardInterrupt from error
        if any(map(_is_lack_of_room, causes)):
            raise DiskFull(
                "The disk is full, or a limit on its use is reached. Make room where the output goes, and in the "
                "temporary folder and the Hugging Face cache. Then repeat the command: finished work is kept."
            ) from error
        raise


def _is_lack_of_room(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return True
    return not isinstance(error, QuasrError) and bool(_NO_ROOM_WORDS.search(str(error)))  # ours quote users' text


def write_text(path: Path, text: str) -> None:
    with written_whole(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, ensure_ascii=False, indent=2) + "\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write UTF-8 CSV in which text that a spreadsheet would run as a formula has an apostrophe before it."""
    with written_whole(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([_as_text(cell) for cell in row] for row in rows)


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    """A cell's text as it was given to `write_csv`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
