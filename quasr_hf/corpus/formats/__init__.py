"""One reader for each annotation format, and the choice between them."""

from collections.abc import Callable, Mapping
from pathlib import Path

from quasr_hf.corpus.document import Document, require_few_tiers
from quasr_hf.corpus.formats.decoding import read_head
from quasr_hf.corpus.formats.elan import read_elan
from quasr_hf.corpus.formats.flextext import read_flextext
from quasr_hf.corpus.formats.pangloss import read_pangloss
from quasr_hf.corpus.formats.rows import TABLE_SUFFIXES
from quasr_hf.corpus.formats.subtitles import read_subtitles
from quasr_hf.corpus.formats.table import is_table, read_table
from quasr_hf.corpus.formats.textgrid import read_textgrid
from quasr_hf.corpus.formats.toolbox import is_toolbox, read_toolbox
from quasr_hf.corpus.formats.transcriber import read_transcriber
from quasr_hf.corpus.formats.xml import root_tag
from quasr_hf.errors import QuasrError

_READERS: dict[str, Callable[[Path, str | None], Document]] = {
    "elan": read_elan,
    "transcriber": read_transcriber,
    "textgrid": read_textgrid,
    "flextext": read_flextext,
    "toolbox": read_toolbox,
    "pangloss": read_pangloss,
    "subtitles": read_subtitles,
}
_BY_SUFFIX = {
    ".eaf": "elan",
    ".trs": "transcriber",
    ".textgrid": "textgrid",
    ".flextext": "flextext",
    ".tbt": "toolbox",
    ".srt": "subtitles",
    ".vtt": "subtitles",
}
_BY_ROOT_TAG = {
    "ANNOTATION_DOCUMENT": "elan",
    "Trans": "transcriber",
    "TEXT": "pangloss",
    "WORDLIST": "pangloss",
}
_TOOLBOX_SUFFIXES = {".txt", ".db", ".sfm", ".sht", ".tbx"}


def format_of(path: Path, *, columns: Mapping[str, str] | None = None) -> str | None:
    """The name of the file's format, or None if it holds no annotations. Only its beginning is read."""
    suffix = path.suffix.lower()
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if suffix == ".xml":
        return _xml_format(read_head(path))
    if suffix in _TOOLBOX_SUFFIXES and is_toolbox(read_head(path)):
        return "toolbox"
    if suffix in TABLE_SUFFIXES and is_table(path, columns or {}):
        return "table"
    return None


def read_document(path: Path, *, encoding: str | None = None, columns: Mapping[str, str] | None = None) -> Document:
    """Every tier of one file, as typed.

    `encoding` is that of a file which is not UTF-8 and has no byte-order mark. `columns` maps
    roles (audio, text, start, end, speaker, id, language, split) to a table's own headers.
    """
    name = format_of(path, columns=columns)
    if name in _READERS:
        document = _READERS[name](path, encoding)
        require_few_tiers(len(document.tiers), path.name)
        return document
    # A table that was not recognised is still read, because its reader can say what it lacks.
    if path.suffix.lower() in TABLE_SUFFIXES:
        return read_table(path, encoding, columns or {})
    raise QuasrError(
        f"{path.name} is not in a format that can be read. Use ELAN, Transcriber, TextGrid, flextext, "
        "Toolbox, Pangloss XML, SRT, WebVTT, or a table saved as CSV, TSV, xlsx or JSON Lines."
    )


def _xml_format(head: str) -> str | None:
    root = root_tag(head)
    if root == "document" and "<interlinear-text" in head:
        return "flextext"
    if root == "database" and "group>" in head.lower():
        return "toolbox"
    return _BY_ROOT_TAG.get(root)
