"""Praat TextGrids, in the long and the short text form."""

import re
from collections import Counter
from pathlib import Path

from quasr_hf.corpus.document import Document, Tier, require_few_tiers
from quasr_hf.corpus.drafts import with_drafts_marked
from quasr_hf.corpus.formats.decoding import read_head, read_text
from quasr_hf.corpus.formats.segments import read_span, with_unique_ids
from quasr_hf.errors import QuasrError

# Both forms are one sequence of strings and numbers. Labels, [indices] and !comments are ignored.
_VALUE = re.compile(r'"(?P<string>(?:[^"]++|"")*+)"|![^\n]*|(?<![^\s=])(?P<number>[+-]?\.?\d[^\s"!]*)|\[[ \d]*\]')
_SAVE_AGAIN = 'Open it in Praat and use "Save as text file".'


class _Values:
    def __init__(self, text: str, file_name: str) -> None:
        self._text, self._file_name = text, file_name
        self._matches = (match for match in _VALUE.finditer(text) if match.lastgroup)
        self._position = 0

    def string(self) -> str:
        return self._take("string", "text in quotes").replace('""', '"')

    def number(self) -> str:
        return self._take("number", "a number")

    def count(self) -> int:
        number = self.number()
        if not re.fullmatch(r"\d{1,9}", number):
            raise self.error(f'expected a count but found "{number}"')
        return int(number)

    def end(self) -> None:
        if match := next(self._matches, None):
            self._position = match.start()
            raise self.error("there are more intervals or tiers than the file's sizes say")

    def error(self, found: str) -> QuasrError:
        line = self._text.count("\n", 0, self._position) + 1
        return QuasrError(
            f"{self._file_name}, line {line}: {found}. Check the sizes and quotes above that line; "
            'a quote inside a label is written twice ("").'
        )

    def _take(self, kind: str, description: str) -> str:
        match = next(self._matches, None)
        self._position = match.start() if match else len(self._text)
        if match is None or match.lastgroup != kind:
            raise self.error(f"expected {description} but found {match[0][:30] if match else 'the end'}")
        return match[kind]


def read_textgrid(path: Path, encoding: str | None) -> Document:
    """The interval tiers. Point tiers have no stretches of speech and are left out."""
    if read_head(path).startswith(("ooBinaryFile", '"Praat chronological')):
        raise QuasrError(f"{path.name} is a binary or chronological TextGrid. {_SAVE_AGAIN}")
    text = read_text(path, encoding)
    if not re.search(r'"ooTextFile[^"]*"[^"]*"TextGrid"', text[:1000]):
        raise QuasrError(f"{path.name}, line 1: this is not the header of a TextGrid. {_SAVE_AGAIN}")
    values = _Values(text, path.name)
    values.string(), values.string(), values.number(), values.number()
    tiers = []
    seen: Counter[str] = Counter()
    for _ in range(0 if "<absent>" in text[:200] else values.count()):
        kind, name = values.string(), values.string()
        values.number(), values.number()
        if kind != "IntervalTier":
            for _ in range(values.count()):
                values.number(), values.string()
            continue
        seen[name] += 1
        prefix = f"{seen[name]}:" if seen[name] > 1 else ""  # tiers may share a name
        segments = []
        for _ in range(values.count()):
            span = read_span(values.number(), values.number())
            segments.append(span.segment(prefix + span.key, values.string(), name.partition("@")[2].strip()))
        tiers.append(Tier(name, with_unique_ids(segments)))
    values.end()
    require_few_tiers(len(tiers), path.name)
    return with_drafts_marked(Document("textgrid", tuple(tiers)), text)
