"""A token n-gram language model with interpolated Kneser-Ney smoothing."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

_MIXER = 0x9E3779B97F4A7C15  # contexts are known by a 64-bit polynomial hash
_START = -1
_CACHED_FLOATS = 1 << 24


class NGrams:
    """Tokens are numbered from 0 to `size` - 1, and each text closes with its end token.

    Counting takes a second for 15 hours of transcripts, so a run stores the texts and not the counts.
    """

    def __init__(self, texts: Sequence[Sequence[int]], size: int, order: int) -> None:
        self.size, self.start = size, (_START,) * (order - 1)
        stream = np.array([token for text in texts for token in (*self.start, *text)])
        places = np.flatnonzero(stream != _START)
        contexts = [np.zeros(len(places), np.uint64)]
        for back in range(1, order):
            contexts.append(contexts[-1] * np.uint64(_MIXER) + (stream[places - back] + 2).astype(np.uint64))
        self._tables: list[_Table] = []
        counted = np.arange(len(places))
        for context in reversed(contexts):
            # A shorter n-gram counts once for each distinct token before it, not for each time it occurs.
            table = _Table(context[counted], stream[places[counted]])
            counted = counted[table.first_occurrences]
            self._tables.insert(0, table)
        self.probabilities = lru_cache(_CACHED_FLOATS // size)(self._probabilities)

    def _probabilities(self, context: tuple[int, ...]) -> np.ndarray:
        """Of each token after a context, which is no longer than `start`."""
        shorter = self.probabilities(context[1:]) if context else np.full(self.size, 1 / self.size, np.float32)
        key = 0
        for token in reversed(context):
            key = (key * _MIXER + token + 2) % (1 << 64)
        return self._tables[len(context)].interpolate(key, shorter)


class _Table:
    """The n-grams of one order, sorted by context."""

    def __init__(self, contexts: np.ndarray, tokens: np.ndarray) -> None:
        order = np.lexsort((tokens, contexts))
        contexts, tokens = contexts[order], tokens[order]
        starts = np.flatnonzero(np.r_[True, (contexts[1:] != contexts[:-1]) | (tokens[1:] != tokens[:-1])])
        self.first_occurrences = order[starts]
        self._tokens, counts = tokens[starts], np.diff(starts, append=len(order))
        self._contexts, firsts, sizes = np.unique(contexts[starts], return_index=True, return_counts=True)
        self._bounds = np.append(firsts, len(starts))
        discounts = _discounts(counts)[counts.clip(max=3) - 1]
        totals = np.add.reduceat(counts, firsts)
        self._kept = ((counts - discounts) / totals.repeat(sizes)).astype(np.float32)
        self._passed_down = (np.add.reduceat(discounts, firsts) / totals).astype(np.float32)

    def interpolate(self, context: int, shorter: np.ndarray) -> np.ndarray:
        number = self._contexts.searchsorted(np.uint64(context))
        if number == len(self._contexts) or self._contexts[number] != context:
            return shorter
        own = slice(*self._bounds[number : number + 2])
        probabilities = shorter * self._passed_down[number]
        probabilities[self._tokens[own]] += self._kept[own]
        return probabilities


def _discounts(counts: np.ndarray) -> np.ndarray:
    """Chen and Goodman's estimates for n-grams seen once, twice and more often, kept in range for tiny corpora."""
    seen, times = np.bincount(counts.clip(max=5), minlength=6)[1:5].clip(min=1), np.arange(1, 4)
    ratio = seen[0] / (seen[0] + 2 * seen[1])
    return (times - (times + 1) * ratio * seen[1:] / seen[:-1]).clip(0.1, times - 0.02)
