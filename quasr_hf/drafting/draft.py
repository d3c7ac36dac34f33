"""What a model makes of a recording, in no particular file format."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Word:
    start_s: float
    end_s: float
    text: str


@dataclass(frozen=True, slots=True)
class Line:
    """One drafted utterance. Its words follow each other within it; their text, joined by spaces, is its text."""

    start_s: float
    end_s: float
    words: tuple[Word, ...]
    confidence: float  # from 0 to 1; lines with more errors tend to have less
    tier: str = ""  # the tier that gave its times, where the recording was segmented already

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


@dataclass(frozen=True)
class Draft:
    lines: tuple[Line, ...]
    duration_s: float
