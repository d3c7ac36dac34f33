"""A file's bytes as text."""

import codecs
import re
import unicodedata
from functools import cache
from pathlib import Path

from quasr_hf.errors import QuasrError, UnsafeInput

MAX_FILE_BYTES = 256 * 2**20
MAX_STACKED_MARKS = 100  # normalising takes the square of their number
_HEAD_BYTES = 64 * 2**10
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark begins this one
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_XML_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")
_LINE_END = re.compile(r"\r{1,2}\n|\r")


class UndecodableText(QuasrError):
    """The file is not in the encoding that it was read with."""


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise UnsafeInput(f"{path.name} is larger than the limit of {limit // 2**20} MB. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise QuasrError(f"{path} cannot be read: {error.strerror}.") from error


def read_text(path: Path, encoding: str | None, limit: int = MAX_FILE_BYTES) -> str:
    """The text, with every line ending in a line feed and without NULs.

    A byte-order mark decides. `encoding`, or else an XML declaration, applies only to a file that is
    not UTF-8: one setting then serves a folder of old and new files, and a stale declaration does no harm.
    """
    data = read_bytes(path, limit)
    if marked := _marked_encoding(data):
        encoding = marked
    elif b"\0" not in data[:4] and data.decode(errors="ignore").encode() == data:
        encoding = "utf-8"
    elif encoding is None:
        declaration = _XML_DECLARATION.match(data)
        encoding = declaration[1].decode() if declaration else "utf-8"
    advice = "Pass its encoding with --encoding (such as cp1252, mac_roman or utf-16-le), or save it as UTF-8."
    try:
        text = data.decode(encoding)
    except LookupError as error:
        raise QuasrError(f'{path.name}: "{encoding}" is not a known encoding. {advice}') from error
    except UnicodeError as error:
        line = len(data[: getattr(error, "start", 0) + 1].splitlines())
        raise UndecodableText(f"{path.name}, line {line}: the text is not {encoding}. {advice}") from error
    if "\0" in text[:4]:
        raise UndecodableText(f"{path.name} is not {encoding} text. {advice}")
    text = _LINE_END.sub("\n", text).lstrip("\ufeff").rstrip("\x1a").replace("\0", "")
    if not text.isascii() and (stack := _stack_of_marks().search(text)):
        line = text.count("\n", 0, stack.start()) + 1
        raise UnsafeInput(f"{path.name}, line {line}: over {MAX_STACKED_MARKS} accents are on one letter. Remove them.")
    return text


@cache
def _stack_of_marks() -> re.Pattern[str]:
    marks = "".join(filter(unicodedata.combining, map(chr, range(0x10000))))
    return re.compile(f"[{marks}][{marks}]{{{MAX_STACKED_MARKS}}}")


def read_head(path: Path) -> str:
    """The beginning of the file, good enough to tell its format by ASCII names. Empty if unreadable."""
    try:
        with path.open("rb") as file:
            data = file.read(_HEAD_BYTES)
    except OSError:
        return ""
    text = data.decode(_marked_encoding(data) or "utf-8", errors="replace")
    return _LINE_END.sub("\n", text.replace("\0", "")).lstrip("\ufeff")


def _marked_encoding(data: bytes) -> str | None:
    return next((name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), None)
