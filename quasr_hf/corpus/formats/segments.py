"""What every reader does to make a segment: read its times and give it a lasting id."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from quasr_hf.corpus.document import Segment

_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?")
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]?\d(?:\.\d*)?)")


class Span(NamedTuple):
    start: float | None = None
    end: float | None = None
    problem: str = ""

    @property
    def key(self) -> str:
        """An id from the times, in milliseconds."""
        if self.start is None or self.end is None:
            return "untimed"
        return f"{self.start * 1000:.0f}-{self.end * 1000:.0f}"

    def segment(self, id: str, text: str, speaker: str = "", audio: str = "") -> Segment:
        return Segment(id or self.key, text, self.start, self.end, speaker, audio, problem=self.problem)


def parse_seconds(value: str, units_per_s: float = 1) -> float | None:
    """A number of units or `[hh:]mm:ss`, with a decimal point or comma. None for anything else."""
    value = value.strip().replace(",", ".")
    if _NUMBER.fullmatch(value):
        number = float(value)
        return number / units_per_s if math.isfinite(number) else None
    if clock := _CLOCK.fullmatch(value):
        return round(int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3]), 9)
    return None


def read_span(start: str, end: str, units_per_s: float = 1) -> Span:
    """Both times, or neither. Two blanks are an untimed line; anything else unreadable is a problem."""
    if not start.strip() and not end.strip():
        return Span()
    start_s, end_s = parse_seconds(start, units_per_s), parse_seconds(end, units_per_s)
    if start_s is None or end_s is None:
        return Span(problem=f'unreadable time: from "{start.strip()}" to "{end.strip()}"')
    return Span(start_s, end_s)


def with_unique_ids(segments: Iterable[Segment]) -> tuple[Segment, ...]:
    """Tell repeated ids apart by their times, and by their order only when those are equal too."""
    segments = tuple(segments)
    counts = Counter(segment.id for segment in segments)
    seen: Counter[str] = Counter()
    unique = []
    for segment in segments:
        if counts[segment.id] > 1:
            times = Span(segment.start, segment.end).key
            id = segment.id if times in segment.id else f"{segment.id}@{times}"
            seen[id] += 1
            segment = replace(segment, id=id if seen[id] == 1 else f"{id}~{seen[id]}")
        unique.append(segment)
    return tuple(unique)


def language_code(tag: str) -> str:
    """The language in a tag such as `erk-Latn-VU` or `x-sil-erk`. Empty if undetermined or private."""
    match = re.match(r"(?:x-sil-)?([a-z]{2,3})(?:[-_]|$)", tag.strip().lower())
    return match[1] if match and not re.fullmatch("und|mis|mul|zxx|q[a-t][a-z]", match[1]) else ""
