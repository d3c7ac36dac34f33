"""Recognising a segment that a copy or another version of its transcript has already given."""

from collections import defaultdict
from collections.abc import Hashable

_SAME_SHARE = 0.8  # of their joint time; a correction moves boundaries a little


class Versions:
    """The spans that each transcript has given for a voice, which is one speaker in one recording."""

    def __init__(self) -> None:
        self._spans: dict[Hashable, dict[str, list[tuple[float, float]]]] = defaultdict(dict)

    def add(self, voice: Hashable, file: str, start: float, end: float) -> None:
        self._spans[voice].setdefault(file, []).append((start, end))

    def other_file(self, voice: Hashable, file: str, start: float, end: float) -> str:
        """Another transcript that has given nearly this span, or ""."""
        for name, spans in self._spans[voice].items():
            for first, last in spans if name != file else ():
                if min(end, last) - max(start, first) >= _SAME_SHARE * (max(end, last) - min(start, first)):
                    return name
        return ""
