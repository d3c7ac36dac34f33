"""The times in a table's rows, however its author or spreadsheet wrote the numbers."""

import re
import unicodedata
from collections.abc import Sequence
from statistics import median

from quasr_hf.corpus.formats.columns import units_per_second
from quasr_hf.corpus.formats.rows import Row
from quasr_hf.corpus.formats.segments import Span, parse_seconds
from quasr_hf.errors import QuasrError

_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*")  # 1,250: a thousand and more, or one and a bit
_GROUPED_WITH_DECIMALS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_DIGIT_SPACING = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_WITH_UNIT = re.compile(r"(.*\d)\s?(ms|s|sec)")
_NO_TIME = {"NA", "N/A", "n/a", "NaN", "nan", "None", "null", "-"}
_IMPLAUSIBLE_MEDIAN_S = 200


def table_spans(header: Row, rows: Sequence[Row], columns: dict[str, int], file_name: str) -> list[Span]:
    """Each row's span. A duration with no start is a whole clip's length, and gives no span."""
    if "start" not in columns:
        if "end" in columns:
            raise QuasrError(f"{file_name}, {header.place}: there is an end column but no start. Add one.")
        return [Span()] * len(rows)
    roles = [role for role in ("start", "end", "duration") if role in columns]
    if roles == ["start"]:
        raise QuasrError(f"{file_name}, {header.place}: there is a start column but no end or duration. Add one.")
    written = (row.cells[columns[role]] for row in rows for role in roles)
    # A point or comma that cannot be a thousands separator shows which of them marks decimals.
    decimal_marks = {
        mark[0] for value in written if not _GROUPED.fullmatch(value) and (mark := re.search(r"[.,](?=\d+$)", value))
    }
    times = {role: _column(header, rows, columns[role], decimal_marks, file_name) for role in roles}
    spans = [_span({role: times[role][index] for role in roles}) for index in range(len(rows))]
    lengths = [span.end - span.start for span in spans if span.start is not None and span.end is not None]
    if not lengths and (bad := next((i for i, span in enumerate(spans) if span.problem), None)) is not None:
        raise QuasrError(f"{file_name}, {rows[bad].place}: {spans[bad].problem}. Use seconds or hh:mm:ss.")
    states_no_unit = header.cells[columns["start"]].isalpha()
    are_whole = bool(lengths) and all(length % 1 == 0 for length in lengths)
    if states_no_unit and are_whole and median(lengths) >= _IMPLAUSIBLE_MEDIAN_S:
        raise QuasrError(
            f"{file_name}: read as seconds, a typical row lasts {median(lengths):.0f} s. "
            "Put the unit in the headers: start_ms and end_ms, or start_s and end_s."
        )
    return spans


def _column(header: Row, rows: Sequence[Row], index: int, decimal_marks: set[str], file_name: str) -> list[float | str]:
    """Seconds, or the cell as written where it is no time."""
    column_units = units_per_second(header.cells[index])
    times: list[float | str] = []
    for row in rows:
        written = row.cells[index]
        value, units = _DIGIT_SPACING.sub("", unicodedata.normalize("NFKC", written)), column_units
        if with_unit := _WITH_UNIT.fullmatch(value):
            value, units = with_unit[1], 1000 if with_unit[2] == "ms" else 1
        if grouped := _GROUPED_WITH_DECIMALS.fullmatch(value):
            value = value.replace(grouped[1], "")
        elif (grouped := _GROUPED.fullmatch(value)) and grouped[1] not in decimal_marks:
            if units == 1000 or value.count(grouped[1]) > 1:
                value = value.replace(grouped[1], "")
            elif decimal_marks:
                raise QuasrError(
                    f'{file_name}, {row.place}: "{written}" could be seconds or thousands of seconds, as '
                    "other times have another decimal mark. Write them all alike, with no separators."
                )
        seconds = parse_seconds(value, units)
        times.append(written if seconds is None else seconds)
    return times


def _span(times: dict[str, float | str]) -> Span:
    start, end, duration = (times.get(role, "") for role in ("start", "end", "duration"))
    if isinstance(start, float) and end == "" and isinstance(duration, float):
        end = round(start + duration, 9)
    if isinstance(start, float) and isinstance(end, float):
        return Span(start, end)
    if end == "" and (start == "" or start == 0 and duration == ""):
        return Span()
    if duration == "" and {start, end} <= _NO_TIME:
        return Span()
    return Span(problem=f'unreadable time: from "{start}" to "{end if end != "" else duration}"')
