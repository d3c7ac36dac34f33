"""The cells of a delimited file, a workbook or JSON records, all as text."""

import csv
import datetime
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from quasr_hf.corpus.formats.decoding import MAX_FILE_BYTES, read_bytes
from quasr_hf.errors import QuasrError, UnsafeInput

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm"}
TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", *JSON_SUFFIXES, *WORKBOOK_SUFFIXES}
DELIMITERS = "\t,;|"
MAX_COLUMNS = 256
_JSON_SEPARATORS = re.compile(r"[\s,\[\]]*")


class Row(NamedTuple):
    place: str  # such as "line 4", for messages
    cells: list[str]


def delimited_rows(text: str, delimiter: str, file_name: str) -> Iterator[Row]:
    quoted = delimiter in ",;" or _uses_quoting(text, delimiter)
    reader = csv.reader(
        io.StringIO(re.sub(r'" +$', '"', text, flags=re.MULTILINE) if quoted else text),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            yield Row(f"line {line}", [cell.strip() for cell in cells])
            line = reader.line_num + 1
    except csv.Error as error:
        raise QuasrError(
            f"{file_name}, line {line}: the row cannot be read ({error}). Put a cell that holds quotes "
            'in quotes itself, and write each quote inside it twice ("").'
        ) from error


def _uses_quoting(text: str, delimiter: str) -> bool:
    """Whether quotes in a tab-separated file were put there by its writer, or belong to the transcripts."""
    if '"' not in text:
        return False
    if text.lstrip().startswith('"'):  # the header is quoted
        return True
    edge = re.escape(delimiter) + r"\n"
    whole_cell = re.compile(rf'(?<![^{edge}])"((?:[^"]++|"")*+)"(?![^{edge}])')
    cells, rest = whole_cell.findall(text), whole_cell.sub("", text)
    # A writer leaves no quote bare, and a "cell" that spans rows is a quotation over two transcripts.
    if '"' in rest or any(delimiter in cell and "\n" in cell for cell in cells):
        return False
    needed = any(mark in cell for cell in cells for mark in ('"', "\n", delimiter))
    on_every_row = len(cells) >= max(2, text.strip().count("\n"))
    around_commas = "," not in rest and all("," in cell or ";" in cell for cell in cells)  # as Excel does
    return needed or on_every_row or around_commas


def json_records(text: str, file_name: str) -> Iterator[tuple[str, dict[str, str]]]:
    """The place and fields of each object, whether one to a line or in an array."""
    decoder = json.JSONDecoder(parse_float=lambda number: number.removesuffix(".0"), parse_constant=str, parse_int=str)
    position, counted, line = 0, 0, 1
    while (gap := _JSON_SEPARATORS.match(text, position)) and gap.end() < len(text):
        line += text.count("\n", counted, gap.end())
        counted = gap.end()
        try:
            record, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise QuasrError(
                f"{file_name}, line {line}: this record is not JSON ({error}). Repair or remove it."
            ) from error
        except RecursionError as error:
            raise UnsafeInput(f"{file_name}, line {line}: the JSON nests too deeply, so it is refused.") from error
        if not isinstance(record, dict):
            raise QuasrError(f'{file_name}, line {line}: expected an object like {{"audio": ..., "text": ...}}.')
        yield f"line {line}", {key: _json_cell(value) for key, value in record.items()}


def _json_cell(value: Any) -> str:
    if isinstance(value, dict):  # how `datasets` writes audio
        value = value.get("path")
    # JSON can spell half of a surrogate pair, which no file could then hold.
    return value.strip().encode(errors="replace").decode() if isinstance(value, str) else ""


def workbook_rows(path: Path, max_rows: int | None = None) -> list[list[Row]]:
    """The filled rows of each visible sheet."""
    import openpyxl  # slow to import, and seldom needed

    file = io.BytesIO(read_bytes(path))
    try:
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_FILE_BYTES:
            raise UnsafeInput(f"{path.name} unpacks to more than {MAX_FILE_BYTES // 2**20} MB. Split it.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            return [list(islice(_sheet_rows(s), max_rows)) for s in sheets if s.sheet_state == "visible"]
    except UnsafeInput:
        raise
    except Exception as error:  # openpyxl passes on whatever a damaged workbook makes its parts raise
        raise QuasrError(
            f"{path.name} is not a readable workbook ({error}). Save it again as xlsx, with no password."
        ) from error


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some writers state a wrong size
    for number, values in enumerate(islice(sheet.iter_rows(values_only=True), 2**20), 1):
        if any(cells := [_workbook_cell(value) for value in values[:MAX_COLUMNS]]):
            yield Row(f'sheet "{sheet.title}", row {number}', cells)


def _workbook_cell(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes:.0f}:{seconds:06.3f}"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).replace("_x000D_", "").strip()
