"""Text handling that leaves an orthography's letters and combining marks alone."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

# Apostrophes (often a glottal stop) and hyphens belong to the word that they touch.
WORD_PUNCTUATION = "'’‘‛-‐‑"
_UNCLEAR = "unclear|inaudible|indistinct|unintelligible"
_DEFAULT_MARKERS = (
    rf"[\[(<{{]\s*(?:{_UNCLEAR})\b[^\[\]()<>{{}}]*[\])>}}]",
    r"\(\?+\)",
    r"\?{2,}",
    r"\.{3,}|…+",
)


@dataclass(frozen=True)
class Orthography:
    """What a corpus declares about its spelling."""

    letters: str = ""  # characters to treat as letters, such as "$" or "7"
    markers: tuple[str, ...] = ()  # further marks of incomplete transcription, matched literally

    def is_letter(self, character: str) -> bool:
        """True for letters, combining marks and declared letters."""
        return character in self.letters or unicodedata.category(character)[0] in "LM"

    @cached_property
    def _marker_pattern(self) -> re.Pattern[str]:
        declared = [unicodedata.normalize("NFC", marker) for marker in self.markers if marker.strip()]
        words = [re.escape(marker) for marker in declared if all(map(self.is_letter, marker))]
        signs = [re.escape(marker) for marker in declared if not all(map(self.is_letter, marker))]
        in_word = rf"[^\W_]|[\u0300-\u036f{re.escape(self.letters)}]"
        whole_words = rf"(?<!{in_word})(?:{'|'.join([*words, 'x{2,}'])})(?!{in_word})"
        longest_first = sorted(signs, key=len, reverse=True)
        return re.compile("|".join([*longest_first, *_DEFAULT_MARKERS, whole_words]), re.IGNORECASE)

    def remove_markers(self, text: str) -> tuple[str, int]:
        """`text` with a NUL in place of each marker of incomplete transcription, and their number."""
        return self._marker_pattern.subn("\0", unicodedata.normalize("NFC", text))

    def blank_markers(self, text: str) -> str:
        """`text` with each character of a marker made a NUL, so that words keep their places."""
        composed = unicodedata.normalize("NFC", text)
        return self._marker_pattern.sub(lambda marker: re.sub(r"\S", "\0", marker[0]), composed)


PLAIN = Orthography()


def transcript_stability(text: str, orthography: Orthography = PLAIN) -> float:
    """Raw T (eq. 1): 1 - min(1, (digits + markers + isolated symbols) / non-space characters).

    1 is a regular transcript and an empty one gives 0. A marker counts once, and its characters
    are not counted again, nor is punctuation that touches it.
    """
    characters = len("".join(unicodedata.normalize("NFC", text).split()))
    if not characters:
        return 0.0
    rest, markers = orthography.remove_markers(text)
    digits = sum(c.isdigit() and not orthography.is_letter(c) for c in rest)
    symbols = sum(
        not any(c == "\0" or c.isdigit() or orthography.is_letter(c) for c in token) for token in rest.split()
    )
    return 1 - min(1, (digits + markers + symbols) / characters)


def normalise(text: str, orthography: Orthography = PLAIN) -> str:
    """The form in which transcripts are compared: NFC, lower case, no punctuation, single spaces.

    Combining marks, declared letters, and apostrophes and hyphens attached to a word stay.
    """
    lowered = unicodedata.normalize("NFC", text.lower())
    kept = WORD_PUNCTUATION + orthography.letters.lower()
    spaced = "".join(c if c in kept or unicodedata.category(c)[0] != "P" else " " for c in lowered)
    return " ".join(w for w in spaced.split() if any(c not in WORD_PUNCTUATION or c in orthography.letters for c in w))


def spoken_words(text: str, orthography: Orthography = PLAIN) -> list[str]:
    """Each word of `text.split()`, normalised. Punctuation and markers, which nobody said, leave an empty one."""
    words = orthography.blank_markers(text).split()
    return [normalise(word.replace("\0", " "), orthography).replace(" ", "") for word in words]
