"""Letters as units of sound, for a language that eSpeak NG cannot read."""

import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

from quasr_hf.text import Orthography

Units = tuple[str, ...]
_HYPHENS = "-‐‑"
_UNSPACED_SCRIPTS = (
    *("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "YI "),
    *("TAI THAM", "TAI LE", "NEW TAI LUE", "JAVANESE", "BALINESE"),
)


@lru_cache(maxsize=1 << 16)
def letters_of(word: str) -> Units:
    """Each character with its combining marks, and any joiner after it."""
    letters: list[str] = []
    for character in word:
        if letters and unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf"):
            letters[-1] += character
        else:
            letters.append(character)
    return tuple(letters)


def graphemes_of(text: str, orthography: Orthography, multigraphs: Collection[str] = ()) -> Units:
    """The letters of a normalised text, apostrophes included. Multigraphs are matched longest first, within a word."""
    longest = max(map(len, multigraphs), default=1)
    units = []
    for word in text.split():
        letters, start = letters_of(word), 0
        while start < len(letters):
            size = next((n for n in range(longest, 1, -1) if "".join(letters[start : start + n]) in multigraphs), 1)
            units.append("".join(letters[start : start + size]))
            start += size
    return tuple(unit for unit in units if unit not in _HYPHENS or orthography.is_letter(unit[0]))


def has_word_spaces(texts: Iterable[str]) -> bool:
    """False when most letters are of a script that is written without spaces between words."""
    names = [unicodedata.name(character, "") for text in texts for character in text if character.isalpha()]
    return 2 * sum(name.startswith(_UNSPACED_SCRIPTS) for name in names) <= len(names)
