"""Weights that the user gives in a table."""

import math
import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from quasr_hf.corpus.formats.decoding import UndecodableText, read_text
from quasr_hf.corpus.formats.rows import DELIMITERS, Row, delimited_rows
from quasr_hf.errors import QuasrError

_KEYS = ("id", "recording")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")  # any other comma is a decimal one
_HIGHEST_WEIGHT = 1e12  # their sums must not overflow


def read_given_weights(path: Path, rows: pd.DataFrame) -> np.ndarray:
    """A weight for each of the rows, from a table with `weight` and either `id` or `recording`."""
    header, *lines = _table(path)
    names = [cell.lower() for cell in header.cells]
    key = next((name for name in _KEYS if name in names), "id")
    if (names.count(key), names.count("weight")) != (1, 1):
        raise QuasrError(
            f'{path.name}, {header.place}: the header needs one cell "{key}" and one cell "weight". '
            f"Its cells are: {' | '.join(header.cells)}"
        )
    if key not in rows:
        raise QuasrError(f'{path.name} names recordings, and the dataset has no such column. Give an "id" column.')
    given: dict[str, float] = {}
    for line in lines:
        place, cells = f"{path.name}, {line.place}", dict(zip(names, line.cells, strict=False))
        if any(line.cells[len(names) :]):
            raise QuasrError(f"{place} has more cells than the header. Write weights with a point, as in 0.5.")
        name, weight = _comparable(cells.get(key, "")), _weight(cells.get("weight", ""), place)
        if not name:
            raise QuasrError(f"{place} has no {key}. Fill it in, or delete the row.")
        if given.setdefault(name, weight) != weight:
            raise QuasrError(f'{place}: "{name}" already has the weight {given[name]:g}. Keep one of the two.')
    weights = rows[key].astype(str).map(_comparable).map(given)
    if len(missing := rows.loc[weights.isna(), key]):
        raise QuasrError(
            f"{path.name} has no weight for {len(missing):,} of the {len(rows):,} train utterances, such as the "
            f'{key} "{missing.iloc[0]}". Give each a weight; 0 leaves one out of the loss.'
        )
    if len(silent := rows.loc[weights.groupby(rows["language"]).transform("max") == 0, "language"]):
        raise QuasrError(f"{path.name} gives every utterance of {silent.iloc[0]} the weight 0. Give some a higher one.")
    return weights.to_numpy(dtype=float)


def _table(path: Path) -> list[Row]:
    """The filled rows from the header on."""
    try:
        lines = read_text(path, None).split("\n")
    except UndecodableText as error:
        raise QuasrError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from error
    for number, line in enumerate(lines):
        delimiter = max(DELIMITERS, key=line.count)
        names = {cell.strip().strip(' "').lower() for cell in line.split(delimiter)}
        if "weight" in names and names & set(_KEYS):
            text = "\n" * number + "\n".join(lines[number:])
            return [row for row in delimited_rows(text, delimiter, path.name) if any(row.cells)]
    raise QuasrError(f'{path.name} needs a header with the columns "id" (or "recording") and "weight".')


def _comparable(name: str) -> str:
    # Our own tables have an apostrophe before an id that a spreadsheet would take for a formula.
    return unicodedata.normalize("NFC", name).removeprefix("'")


def _weight(cell: str, place: str) -> float:
    try:
        weight = float(cell if _MAYBE_THOUSANDS.fullmatch(cell) else cell.replace(",", "."))
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise QuasrError(f'{place}: the weight is "{cell}". Write a number of 0 or more, with a point, as in 0.5.')
    if weight > _HIGHEST_WEIGHT:
        raise QuasrError(
            f"{place}: the weight is over {_HIGHEST_WEIGHT:g}. Only their ratios count, so scale them down."
        )
    return weight
