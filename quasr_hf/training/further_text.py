"""Text and word lists beyond the transcripts, for the text models that guide decoding."""

import logging
import random
import unicodedata
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from pathlib import Path

import pandas as pd

from quasr_hf.corpus.formats.decoding import UndecodableText, read_text
from quasr_hf.corpus.utterance import TRAIN
from quasr_hf.errors import QuasrError
from quasr_hf.text import normalise

logger = logging.getLogger(__name__)

Paths = str | Path | Sequence[str | Path]

_MOST_BYTES = 10 * 2**20  # two Bibles
_MARKUP_STARTS = ("{\\rtf", "<?xml", "<!DOCTYPE", "%PDF")
_LEAST_QUOTED_LETTERS = 12  # a shorter transcript inside a longer line is a coincidence


def by_language(entries: Paths, languages: Collection[str], flag: str) -> list[tuple[str, Path]]:
    """Paths given as PATH, or as LANGUAGE=PATH where a run has several languages."""
    pairs = []
    for entry in map(str, [entries] if isinstance(entries, str | Path) else entries):
        language, _, path = entry.partition("=")
        if path and language in languages:
            pairs.append((language, Path(path).expanduser()))
        elif len(languages) == 1:
            pairs.append((next(iter(languages)), Path(entry)))
        else:
            raise QuasrError(f"This run has {', '.join(sorted(languages))}. Say which is meant: {flag} CODE={entry}")
    return pairs


def read_further_text(entries: Paths, rows: Mapping[str, pd.DataFrame]) -> dict[str, list[str]]:
    """Each language's lines, without those that would give away a validation or test transcript."""
    texts: dict[str, list[str]] = defaultdict(list)
    for language, path in by_language(entries, set(rows[TRAIN]["language"]), "--text"):
        content = _plain_text(path)
        lines = [" ".join(words) for line in content.splitlines() if (words := line.split())]
        if not lines:
            raise QuasrError(f"{path} holds no text. Give --text a file with a sentence or a word on each line.")
        # As sentences of one word, a list would teach the decoder to stop after every word.
        own = rows[TRAIN]["text"][rows[TRAIN]["language"] == language]
        spaced = own.str.contains(" ").mean() > 0.5
        words = [line for line in lines if spaced and " " not in line]
        sentences = _unlike_held_out([line for line in lines if not spaced or " " in line], rows)
        random.Random(0).shuffle(words)
        logger.info("Taking %d sentences and %d single words from %s.", len(sentences), len(words), path.name)
        texts[language] += sentences + [" ".join(words)] * bool(words)
    return dict(texts)


def _plain_text(path: Path) -> str:
    problem = f"{path} is not plain text. Save it as UTF-8, with a sentence or word a line."
    try:
        content = read_text(path, None, _MOST_BYTES)
    except UndecodableText as error:
        raise QuasrError(problem) from error
    if content.startswith(_MARKUP_STARTS):
        raise QuasrError(problem)
    return unicodedata.normalize("NFC", content)


def _letters(text: str) -> str:
    return normalise(text).replace(" ", "")


def _unlike_held_out(lines: list[str], rows: Mapping[str, pd.DataFrame]) -> list[str]:
    """A transcript is found as cleaned or as typed, inside a line or wrapped over several."""
    tables = [table.filter(["text", "raw_text"]) for split, table in rows.items() if split != TRAIN]
    held_out = {_letters(text) for table in tables for column in table for text in table[column].dropna()}
    by_opening = defaultdict(list)
    for text in held_out:
        by_opening[text[:_LEAST_QUOTED_LETTERS]].append(text)
    letters = list(map(_letters, lines))
    joined, ends = "".join(letters), list(accumulate(map(len, letters)))
    quoting = {number for number, text in enumerate(letters) if text in held_out}
    for start in range(len(joined) - _LEAST_QUOTED_LETTERS + 1):
        for text in by_opening.get(joined[start : start + _LEAST_QUOTED_LETTERS], ()):
            if joined.startswith(text, start):
                quoting.update(range(bisect(ends, start), bisect(ends, start + len(text) - 1) + 1))
    kept = [line for number, line in enumerate(lines) if number not in quoting]
    if len(kept) < len(lines):
        logger.info("Leaving out %d lines that hold a validation or test transcript.", len(lines) - len(kept))
    return kept
