"""The rubric of a corpus: what the train transcripts decide, and the errors of predictions by language."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from quasr_hf.recognition.rubric.counting import Tally, WordErrors, count_ngram_errors, count_word_errors
from quasr_hf.recognition.rubric.graphemes import Units, graphemes_of, has_word_spaces, letters_of
from quasr_hf.recognition.rubric.phones import Voice
from quasr_hf.text import PLAIN, Orthography, normalise

_SAMPLED_TEXTS = 200
_FUNCTION_WORDS, _LONGEST_FUNCTION_WORD = 30, 4


@dataclass(frozen=True)
class LanguageErrors:
    unit: str  # "phone" or "grapheme"
    ngrams: dict[int, Tally[Units]]  # by order, 1 to 3: `ngrams[2].errors["a", "t"]`
    words: WordErrors | None  # None for a script without spaces

    @property
    def unit_error_rate(self) -> float:
        """Wrong unigrams over all unigrams, from 0 to 1. Insertions do not count."""
        return self.ngrams[1].error_rate


class Rubric:
    """Each language's units and function words, decided once from the train rows.

    The rows need `language` and `text`, and may have `orthography`. `multigraphs` (ng, kp) count as one
    grapheme, and `function_words` replace the commonest short train words.
    """

    def __init__(
        self, train_rows: pd.DataFrame, multigraphs: Sequence[str] = (), function_words: Sequence[str] = ()
    ) -> None:
        rows = train_rows.reindex(columns=["language", "text", "orthography"]).reset_index(drop=True)
        orthographies = [each if isinstance(each, Orthography) else PLAIN for each in rows["orthography"]]
        self._rows = rows.assign(text=list(map(normalise, rows["text"], orthographies, strict=True)))
        self._orthography = Orthography("".join({each.letters for each in orthographies}))
        self._multigraphs = {normalise(each, self._orthography) for each in multigraphs}
        self._function_words = {normalise(each, self._orthography) for each in function_words} - {""}
        self._languages = {
            str(language): self._fit(str(language), own["text"].tolist())
            for language, own in self._rows.groupby("language")
        }

    @cached_property
    def train_units(self) -> list[Units]:
        """The phones or graphemes of each train row, in the rows' order."""
        units: dict[int, Units] = {}
        for language, own in self._rows.groupby("language"):
            units.update(zip(own.index, self._units(self._languages[str(language)], own["text"].tolist()), strict=True))
        return [units[row] for row in self._rows.index]

    def diagnose(self, predictions: pd.DataFrame) -> dict[str, LanguageErrors]:
        """By language, for rows with `language`, `reference` and `hypothesis`, both normalised already.

        For a language without train rows, its references decide the units and function words.
        """
        return {
            str(language): self._diagnose(str(language), own["reference"].tolist(), own["hypothesis"].tolist())
            for language, own in predictions.groupby("language")
        }

    def _diagnose(self, code: str, references: list[str], hypotheses: list[str]) -> LanguageErrors:
        language = self._languages.get(code) or self._fit(code, references)
        units = zip(self._units(language, references), self._units(language, hypotheses), strict=True)
        texts = zip(references, hypotheses, strict=True)
        return LanguageErrors(
            unit="phone" if language.voice else "grapheme",
            ngrams=count_ngram_errors(units),
            words=count_word_errors(texts, language.function_words) if language.spaced else None,
        )

    def _fit(self, code: str, texts: Sequence[str]) -> _Language:
        size = min(len(texts), _SAMPLED_TEXTS)
        sample = [texts[n * len(texts) // size] for n in range(size)]
        return _Language(Voice.of(code, sample), has_word_spaces(sample), self._function_words or _commonest(texts))

    def _units(self, language: _Language, texts: Sequence[str]) -> list[Units]:
        if language.voice:
            return language.voice.phones(texts)
        return [graphemes_of(text, self._orthography, self._multigraphs) for text in texts]


@dataclass(frozen=True)
class _Language:
    voice: Voice | None
    spaced: bool
    function_words: set[str]


def _commonest(texts: Sequence[str]) -> set[str]:
    counts = Counter(word for text in texts for word in text.split())
    short = [word for word in counts if len(letters_of(word)) <= _LONGEST_FUNCTION_WORD]
    return set(sorted(short, key=lambda word: (-counts[word], word))[:_FUNCTION_WORDS])
