"""Text and word lists beyond the transcripts, for the n-grams that guide decoding."""

import logging
import random
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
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
_LEAST_QUOTED_WORDS = 4  # a shorter transcript inside a longer line is a coincidence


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
        sentences = _unlike_held_out([line for line in lines if " " in line], rows)
        # As sentences of one word, a list would teach the decoder to stop after every word.
        words = [line for line in lines if " " not in line]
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


def _unlike_held_out(lines: list[str], rows: Mapping[str, pd.DataFrame]) -> list[str]:
    held_out = {normalise(text) for split, table in rows.items() if split != TRAIN for text in table["text"]}
    by_opening = defaultdict(list)
    for words in map(str.split, held_out):
        by_opening[tuple(words[:_LEAST_QUOTED_WORDS])].append(words)

    def quotes_one(words: list[str]) -> bool:
        return " ".join(words) in held_out or any(
            words[start : start + len(quoted)] == quoted
            for start in range(len(words) - _LEAST_QUOTED_WORDS + 1)
            for quoted in by_opening.get(tuple(words[start : start + _LEAST_QUOTED_WORDS]), ())
        )

    kept = [line for line in lines if not quotes_one(normalise(line).split())]
    if len(kept) < len(lines):
        logger.info("Leaving out %d lines that hold a validation or test transcript.", len(lines) - len(kept))
    return kept
