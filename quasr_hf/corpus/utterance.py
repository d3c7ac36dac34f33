"""What a corpus is read into: utterances to cut, and annotations left out with the reason."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from hashlib import sha256
from pathlib import Path

SPLITS = TRAIN, VALIDATION, TEST = ("train", "validation", "test")
UNDETERMINED = "und"  # ISO 639's code for a language that is not known
SPEAKER_JOINER = " + "  # between the speakers of a segment in which the turn changes


class Reason(StrEnum):
    EXCLUDED = "excluded in corpus.yaml"
    DROPPED = "dropped in review"
    OTHER_LANGUAGE = "another language"
    AMBIGUOUS_LANGUAGE = "ambiguous language"
    UNREADABLE_FILE = "unreadable file"
    NO_TIER = "no transcription tier"
    OTHER_FORMAT = "transcribed in a preferred format"
    NOT_RELEASED = "outside the release's splits"
    BAD_TIMES = "missing or bad times"
    BAD_ROW = "unusable annotation"
    EMPTY_TEXT = "empty text"
    UNCHECKED_DRAFT = "unchecked draft"
    NO_WORDS = "no words in the text"
    LONG_TEXT = "text too long for the decoder"
    OVERLAP = "overlapping speech"
    DUPLICATE = "duplicate"
    LEAK = "shares audio with a held-out split"
    MISSING_AUDIO = "missing audio"
    UNREADABLE_AUDIO = "unreadable audio"
    PAST_END = "past the end of the recording"
    TRUNCATED = "truncated audio"
    SILENT = "silent"
    TOO_SHORT = "too short"
    TOO_LONG = "over 30 s"


@dataclass(frozen=True, slots=True)
class Skip:
    """One row of skipped.csv. Times are as annotated, so that they can be found in the file."""

    file: str
    reason: Reason
    detail: str = ""
    tier: str = ""
    start: float | None = None
    end: float | None = None
    recording: str = ""
    text: str = ""


@dataclass(frozen=True, slots=True)
class Utterance:
    key: str  # a hash of the file, tier and annotation: the part of the id that follows the language
    language: str
    speaker: str
    item: str
    access: str
    source_file: str
    tier: str
    audio: Path
    audio_key: str  # a hash of the recording's place in the source, the same for each of its formats
    start: float | None  # seconds in the audio file; None for a whole clip until it is cut
    end: float | None
    offset_s: float  # what was added to the annotated times
    channel: int | None
    overlap: float
    raw_text: str
    text: str
    split: str  # given by the source, or empty
    marks: tuple[str, ...] = ()  # bracketed passages that corpus.yaml calls incomplete
    reviewed: bool = False  # marked right or corrected by someone who listened

    @property
    def recording(self) -> str:
        return self.audio.stem.encode(errors="replace").decode()

    def skipped(self, reason: Reason, detail: str = "") -> Skip:
        start, end = (None if t is None else round(t - self.offset_s, 3) for t in (self.start, self.end))
        return Skip(self.source_file, reason, detail, self.tier, start, end, self.audio.stem, self.raw_text)


def short_hash(*parts: object) -> str:
    return sha256("\0".join(map(str, parts)).encode(errors="backslashreplace")).hexdigest()[:16]


def count_reasons(skips: Iterable[Skip]) -> str:
    """Such as "22 empty text, 9 over 30 s"."""
    return ", ".join(f"{n:,} {reason}" for reason, n in Counter(s.reason for s in skips).most_common())
