"""The rules in corpus.yaml that pick out annotations by file, item, recording, tier, speaker or time."""

import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from quasr_hf.corpus.utterance import SPEAKER_JOINER


def folded(name: str) -> str:
    """A name as compared: file systems differ in case, and in how they compose accents."""
    return unicodedata.normalize("NFC", name).casefold()


def matches_name(patterns: Iterable[str], names: Iterable[str]) -> bool:
    """Whether any name equals a pattern, or fits it as a shell wildcard. Case is ignored."""
    return any(
        name == pattern or fnmatchcase(name, pattern)
        for pattern in map(folded, patterns)
        for name in map(folded, names)
    )


@dataclass(frozen=True, slots=True)
class Place:
    """Where an annotation is. Times are as annotated."""

    file: str
    item: str = ""
    audio: Path | None = None
    tier: str = ""
    speaker: str = ""
    start: float | None = None
    end: float | None = None


@dataclass(frozen=True)
class Rule:
    """Picks the annotations that meet every condition given, and may give them a language or a channel."""

    file: str = ""
    item: str = ""
    recording: str = ""
    tier: str = ""
    speaker: str = ""
    start: float = -math.inf
    end: float = math.inf
    language: str = ""
    channel: int | None = None

    def picks(self, place: Place) -> bool:
        """A time span picks every annotation that reaches into it."""
        file = PurePosixPath(place.file)
        conditions = (
            (self.file, (place.file, file.name, file.stem, *map(str, file.parents))),
            (self.item, (place.item,)),
            (self.recording, (place.audio.stem, place.audio.name) if place.audio else ()),
            (self.tier, (place.tier,)),
            (self.speaker, (place.speaker, *place.speaker.split(SPEAKER_JOINER))),
        )
        return (
            (place.end is None or place.end > self.start)
            and (place.start or 0) < self.end
            and all(matches_name([pattern], names) for pattern, names in conditions if pattern)
        )

    def picks_whole_file(self, name: str) -> bool:
        return self == Rule(file=self.file) and self.picks(Place(name))

    def __str__(self) -> str:
        unset = vars(Rule())
        return ", ".join(f"{key}: {value}" for key, value in vars(self).items() if value != unset[key])


def first_rule(rules: Iterable[Rule], place: Place) -> Rule | None:
    return next((rule for rule in rules if rule.picks(place)), None)
