"""Tables with a row for each clip, or for each stretch of a recording."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path, PureWindowsPath

from quasr_hf.corpus.document import Document, Segment, Tier
from quasr_hf.corpus.formats.columns import candidate_columns, is_header
from quasr_hf.corpus.formats.decoding import read_head, read_text
from quasr_hf.corpus.formats.rows import (
    DELIMITERS,
    JSON_SUFFIXES,
    MAX_COLUMNS,
    WORKBOOK_SUFFIXES,
    Row,
    delimited_rows,
    json_records,
    workbook_rows,
)
from quasr_hf.corpus.formats.segments import Span, with_unique_ids
from quasr_hf.corpus.formats.table_times import table_spans
from quasr_hf.errors import QuasrError, UnsafeInput

_HEADER_WITHIN_ROWS = 30
_SPLITS = {
    "": "",
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "development"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SWALLOWED_ROW = re.compile(r"\n.*\.(?:wav|mp3|flac|ogg|opus|m4a)(?:[,;\t]|$)", re.IGNORECASE | re.MULTILINE)
_SPREADSHEET_ERRORS = {"#NAME?", "#VALUE!", "#REF!", "#N/A", "#DIV/0!", "#ERROR!"}


def is_table(path: Path, columns: Mapping[str, str]) -> bool:
    """Whether the file begins like a table of transcripts."""
    suffix = path.suffix.lower()
    try:
        if suffix in WORKBOOK_SUFFIXES:
            sheets = workbook_rows(path, _HEADER_WITHIN_ROWS)
            return any(_header_index(rows, columns) is not None for rows in sheets)
        if suffix in JSON_SUFFIXES:
            records = json_records(read_head(path), path.name)
            return any(is_header(candidate_columns(list(r), columns)) for _, r in islice(records, 5))
        return _find_header_line(read_head(path), columns) is not None
    except QuasrError:
        return suffix != ".json"  # reading it will name the damage; most .json files are something else


def read_table(path: Path, encoding: str | None, columns: Mapping[str, str]) -> Document:
    """One tier, named after the column of transcripts."""
    segments: list[Segment] = []
    names, holds_clips = [], False
    for header, *rows in _tables(path, encoding, columns):
        found = _columns(header, columns, path.name)
        names.append(header.cells[found["text"]])
        holds_clips |= "audio" in found
        segments += _segments(header, list(_data_rows(header, rows, found, path.name)), found, path)
    tier = Tier(names[0], with_unique_ids(segments), transcribes=True)
    return Document("table", (tier,), holds_clips=holds_clips)


def _tables(path: Path, encoding: str | None, columns: Mapping[str, str]) -> list[list[Row]]:
    """The file's rows from the header on; a workbook has one such list for each sheet of transcripts."""
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        sheets = workbook_rows(path)
    elif suffix in JSON_SUFFIXES:
        records = list(json_records(read_text(path, encoding), path.name))
        keys = list(dict.fromkeys(key for _, record in records for key in record))
        if len(keys) > MAX_COLUMNS:
            raise UnsafeInput(f"{path.name} has more than {MAX_COLUMNS} fields. Write one object for each clip.")
        rows = [Row(place, [record.get(key, "") for key in keys]) for place, record in records]
        sheets = [[Row("line 1", keys), *rows]]
    else:
        text = read_text(path, encoding)
        first_line = text.lstrip().partition("\n")[0]
        skipped, delimiter = _find_header_line(text, columns) or (0, max(DELIMITERS, key=first_line.count))
        # A title's quotes follow no rules, so blank it, keeping the line numbers.
        text = "\n" * skipped + text.split("\n", skipped)[-1]
        sheets = [[row for row in delimited_rows(text, delimiter, path.name) if any(row.cells)]]
    tables = [rows[index:] for rows in sheets if (index := _header_index(rows, columns)) is not None]
    if not tables:
        raise _no_header([row for rows in sheets for row in rows[:_HEADER_WITHIN_ROWS]], columns, path.name)
    return tables


def _find_header_line(text: str, columns: Mapping[str, str]) -> tuple[int, str] | None:
    """The number of lines above the header, and the delimiter that it uses."""
    for index, line in enumerate(text.split("\n", _HEADER_WITHIN_ROWS)[:_HEADER_WITHIN_ROWS]):
        for delimiter in DELIMITERS:
            if delimiter in line and is_header(candidate_columns(line.split(delimiter, MAX_COLUMNS), columns)):
                return index, delimiter
    return None


def _header_index(rows: list[Row], columns: Mapping[str, str]) -> int | None:
    top = enumerate(rows[:_HEADER_WITHIN_ROWS])
    return next((index for index, row in top if is_header(candidate_columns(row.cells, columns))), None)


def _no_header(rows: list[Row], columns: Mapping[str, str], file_name: str) -> QuasrError:
    if not any(row.cells for row in rows):
        return QuasrError(f"{file_name} is empty. A table needs a header with an audio and a text column.")
    likeliest = max(rows, key=lambda row: (len(candidate_columns(row.cells, columns)), sum(map(bool, row.cells))))
    found = candidate_columns(likeliest.cells, columns)
    missing = " and no ".join(f'"{columns.get(role, role)}" column' for role in ("audio", "text") if role not in found)
    return QuasrError(
        f"{file_name}, {likeliest.place}: the header has no {missing}; "
        f"it holds {_listed(likeliest.cells)}. "
        'Head the columns "audio" and "text", or name them under "columns" in corpus.yaml.'
    )


def _columns(header: Row, chosen: Mapping[str, str], file_name: str) -> dict[str, int]:
    found = candidate_columns(header.cells, chosen)
    for role, name in chosen.items():
        if role not in found:
            raise QuasrError(
                f'{file_name}, {header.place}: there is no column "{name}" for the {role}. '
                f"Choose one of {_listed(header.cells)}."
            )
    for role, indices in found.items():
        if len(indices) > 1:
            raise QuasrError(
                f"{file_name}, {header.place}: {_listed([header.cells[i] for i in indices])} could each "
                f'be the {role}. Rename all but one, or name it under "columns" in corpus.yaml.'
            )
    return {role: indices[0] for role, indices in found.items()}


def _listed(cells: list[str]) -> str:
    return ", ".join(f'"{cell[:40]}"' for cell in cells[:20] if cell)


def _data_rows(header: Row, rows: list[Row], found: dict[str, int], file_name: str) -> Iterator[Row]:
    """Rows as wide as the header. One that was cut in the wrong places stops the reading."""
    width = len(header.cells)
    for place, cells in rows:
        is_line = place.startswith("line")  # a workbook's cells cannot shift, so notes beside it are harmless
        if is_line and any(cells[width:]):
            raise QuasrError(
                f"{file_name}, {place}: the row has {len(cells)} cells but the header has {width}. "
                "Put quotes around a transcript or a number that holds the separator."
            )
        cells = cells[:width] + [""] * (width - len(cells))
        if is_line and _SWALLOWED_ROW.search(cells[found["text"]]):
            raise QuasrError(
                f"{file_name}, {place}: a quote opens here and takes in the rows below. "
                'Put the cell in quotes, and write each quote inside it twice ("").'
            )
        has_content = cells[found["text"]] or cells[found.get("audio", found.get("start", 0))]
        if has_content and cells != header.cells:  # joined files repeat their header
            yield Row(place, cells)


def _segments(header: Row, rows: list[Row], found: dict[str, int], path: Path) -> Iterator[Segment]:
    def column(role: str) -> list[str]:
        return [row.cells[found[role]] for row in rows] if role in found else [""] * len(rows)

    given_ids = Counter(column("id"))
    spans = table_spans(header, rows, found, path.name)
    cut_recordings = {audio for audio, span in zip(column("audio"), spans, strict=True) if span.end}
    for id, text, audio, speaker, language, split, span in zip(
        *map(column, ("id", "text", "audio", "speaker", "language")),
        _splits(header, rows, found.get("split"), path.name),
        spans,
        strict=True,
    ):
        if not id or given_ids[id] > 1:
            id = _clip_id(audio, span)
        problem = span.problem
        if "audio" in found and not audio:
            problem = "the row names no audio file"
        elif span == Span() and audio in cut_recordings:
            problem = "the row has no times, though others of its recording have"
        elif text in _SPREADSHEET_ERRORS:
            problem = f"the spreadsheet replaced the transcript with {text}"
        yield Segment(id, text, span.start, span.end, speaker, audio, language, split, problem)


def _clip_id(audio: str, span: Span) -> str:
    """The clip and its times. Of an absolute path only the end is kept, so the corpus can be moved."""
    clip = audio.replace("\\", "/").removeprefix("./")
    if clip.startswith("/") or ":/" in clip:
        clip = "/".join(PureWindowsPath(clip).parts[1:][-2:])
    return clip if clip and span.start is None else f"{clip}@{span.key}".removeprefix("@")


def _splits(header: Row, rows: list[Row], index: int | None, file_name: str) -> list[str]:
    if index is None:
        return [""] * len(rows)
    values = [row.cells[index].lower() for row in rows]
    if header.cells[index].lower() != "split" and not any(map(_SPLITS.get, values)):
        return [""] * len(rows)  # "set" and "subset" often mean something else
    for row, value in zip(rows, values, strict=True):
        if value not in _SPLITS:
            raise QuasrError(
                f'{file_name}, {row.place}: "{row.cells[index]}" is not a split. '
                "Write train, validation or test, or leave the cell empty."
            )
    return [_SPLITS[value] for value in values]
