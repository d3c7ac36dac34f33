"""What a language's texts say for or against each next token of a search."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from quasr_hf.whisper.lexicon import Lexicon, Word
from quasr_hf.whisper.ngrams import NGrams
from quasr_hf.whisper.search_weights import SearchWeights
from quasr_hf.whisper.vocabulary import Speller

_LONG_ORDER, _SHORT_ORDER = 10, 3
_CACHED_FLOATS = 1 << 22

State = tuple[tuple[int, ...], Word | None]  # the last tokens, and the word being spelt


class TextModel:
    """Tokens are numbered by their place in the softmax.

    Long n-grams count for a token and short ones against it, because the decoder and the CTC head have learnt
    the short ones already (a low-order density ratio). A word that the texts lack has a cost as well.
    """

    def __init__(
        self, texts: Sequence[str], speller: Speller, token_ids: Sequence[int], weights: SearchWeights
    ) -> None:
        self._weights = weights
        places = {token: place for place, token in enumerate(token_ids)}
        self._size, spelt = len(places), partial(speller.spell_among, places=places)

        spellings = [(*spelt(text), places[speller.end_id]) for text in texts]
        self._long, self._short = (NGrams(spellings, self._size, order) for order in (_LONG_ORDER, _SHORT_ORDER))

        readings = (speller.read([token]) for token in token_ids)
        separators = {place: text for place, text in enumerate(readings) if _parts_words(text)}
        blanked = dict.fromkeys(map(ord, "".join(separators.values())), " ")
        words = [word for text in set(texts) for word in text.translate(blanked).split()]
        forms = {form for word in set(words) for form in (word, word.lower(), word.capitalize())}
        self._lexicon = Lexicon(map(spelt, forms), separators.keys())
        self._new_word_score = weights.new_word * (1 - _expected_share_of_new(words))

        self.start: State = self._long.start, ()
        self._by_context = lru_cache(_CACHED_FLOATS // self._size)(self._context_scores)
        self._by_word = lru_cache(_CACHED_FLOATS // self._size)(self._word_scores)

    def scores(self, state: State) -> np.ndarray:
        context, word = state
        return self._by_context(context) + self._by_word(word)

    def after(self, state: State, token: int) -> State:
        context, word = state
        return (*context[1:], token), self._lexicon.after(word, token)

    def _context_scores(self, context: tuple[int, ...]) -> np.ndarray:
        long, short = self._long.probabilities(context), self._short.probabilities(context[1 - _SHORT_ORDER :])
        return self._weights.long_ngrams * np.log(long) + self._weights.short_ngrams * np.log(short)

    def _word_scores(self, word: Word | None) -> np.ndarray:
        """A new word pays once, at the token which shows that it is new."""
        scores = np.zeros(self._size, np.float32)
        if word is not None:
            scores += self._new_word_score
            scores[self._lexicon.keeping_known(word)] = 0
        return scores


def _parts_words(reading: str) -> bool:
    """Punctuation does. So do white space and the end token, which are read as nothing."""
    return all(unicodedata.category(character).startswith("P") for character in reading)


def _expected_share_of_new(words: Sequence[str]) -> float:
    """Good-Turing: that of words seen just once, which is nearly all in a word list or a script without spaces."""
    counts = Counter(map(str.lower, words))
    return list(counts.values()).count(1) / len(words) if words else 1
