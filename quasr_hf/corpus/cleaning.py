"""From a transcript as typed to the training target: speaker tags, brackets and the character map."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from quasr_hf.corpus.selection import matches_name
from quasr_hf.corpus.utterance import SPEAKER_JOINER
from quasr_hf.text import Orthography

KEEP, DROP, UNWRAP, INCOMPLETE = BRACKET_ACTIONS = ("keep", "drop", "unwrap", "incomplete")
BRACKET_KINDS = ("(())", "[[]]", "[]", "()", "<>", "{}")

_BRACKETED = re.compile(r"\(\([^()]*\)\)|\[\[[^\[\]]*\]\]|\[[^\[\]]*\]|\([^()]*\)|<[^<>]*>|\{[^{}]*\}")
_SPEAKER_TAG = re.compile(r"\{\s*SPEAKER\s*=([^{}]*)\}:?", re.IGNORECASE)
_SOUNDS = re.compile(
    r"(cough|laugh|sigh|breath|sniff|yawn|burp|click|cry|grunt|gasp|cheer|bark|crow|knock|clap|clapp)(s|ing)?"
    r"|(sneez|chuckl|giggl|whistl|inhal|exhal|paus|nois|silenc)(e|es|ing)"
    r"|laughter|throat|applause|music|overlap|overlapping|crosstalk|static|beep|sil|secs?|seconds?"
    r"|rires?|toux|bruits?|musique|risas?|risos?|ruido|silencio|pausa|tertawa|batuk"
)
_QUALIFIERS = re.compile(
    r"all|and|background|both|brief|clear(s|ing)?|dogs?|everyone|for|long|loud|min(ute)?s?|of|rooster|s|short"
    r"|they|wind"
)


def take_speaker(text: str, current: str) -> tuple[str, str]:
    """Who speaks in `text`, and who is speaking at its end. A `{SPEAKER=N}` tag holds until the next."""
    opening, *turns = _SPEAKER_TAG.split(text)
    tagged = [" ".join(name.split()) for name in turns[::2]]
    if not tagged:
        return current, current
    speakers = [current, *tagged] if opening.strip() else tagged
    return SPEAKER_JOINER.join(dict.fromkeys(filter(None, speakers))), tagged[-1]


def without_notes(raw_text: str) -> str:
    """As typed, less speaker tags and known non-speech notes, whose digits and signs are no fault of a transcript."""
    return _BRACKETED.sub(lambda match: " " if _is_note(match[0]) else match[0], _SPEAKER_TAG.sub(" ", raw_text))


def bracket_kind(passage: str) -> str:
    width = 2 if passage[:2] in ("((", "[[") else 1
    return passage[:width] + passage[-width:]


@dataclass(frozen=True)
class Cleaner:
    orthography: Orthography
    brackets: Mapping[str, str]  # a kind of bracket, or one bracketed passage -> one of BRACKET_ACTIONS
    characters: Mapping[str, str]

    def clean(self, raw_text: str) -> tuple[str, tuple[str, ...]]:
        """The training target, and the bracketed passages that corpus.yaml calls incomplete."""
        marks: list[str] = []

        def resolve(match: re.Match[str]) -> str:
            passage, action = match[0], self._action(match[0])
            if action == INCOMPLETE:
                marks.append(passage)
            if action in (DROP, INCOMPLETE):
                return "" if bracket_kind(passage) == "()" else " "
            width = len(bracket_kind(passage)) // 2
            inside = _BRACKETED.sub(resolve, passage[width:-width])
            return inside if action == UNWRAP else passage[:width] + inside + passage[-width:]

        text = _BRACKETED.sub(resolve, self._untagged(raw_text))
        if self.characters:
            text = self._mapped.sub(lambda match: self.characters[match[0]], text)
        return " ".join(unicodedata.normalize("NFC", text).split()), tuple(marks)

    def undecided_brackets(self, raw_text: str) -> Iterator[str]:
        """The bracketed passages that stay in the text only because nothing says what they are."""
        return (p for p in _BRACKETED.findall(self._untagged(raw_text)) if self._action(p) is None)

    def has_words(self, text: str) -> bool:
        return any(c.isalnum() or c in self.orthography.letters for c in text)

    @staticmethod
    def _untagged(raw_text: str) -> str:
        return _SPEAKER_TAG.sub(" ", unicodedata.normalize("NFC", raw_text))

    @cached_property
    def _mapped(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self.characters, key=len, reverse=True))))

    def _action(self, passage: str) -> str | None:
        kind = bracket_kind(passage)
        if passage[0] in self.orthography.letters:
            return KEEP
        for pattern, action in self.brackets.items():
            if pattern != kind == bracket_kind(pattern) and matches_name([pattern[1:-1]], [passage[1:-1]]):
                return action
        if _is_note(passage) or self.orthography.remove_markers(passage)[0].strip("[]()<>{} ") == "\0":
            return DROP
        return self.brackets.get(kind)


def _is_note(passage: str) -> bool:
    """True for the likes of "[cough]" and "(pause of 3 secs)": a known sound, and no unknown word."""
    words = [word for word in re.findall(r"[^\W\d_]+", passage.lower()) if not _QUALIFIERS.fullmatch(word)]
    return bool(words) and all(map(_SOUNDS.fullmatch, words))
