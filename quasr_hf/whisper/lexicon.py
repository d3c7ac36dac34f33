"""The words of a language's texts, followed token by token as a search spells them."""

from bisect import bisect_left
from collections.abc import Iterable, Set

Word = tuple[int, ...]


class Lexicon:
    """A word is a run of tokens between separators. One being spelt is None once no known word begins so."""

    def __init__(self, words: Iterable[Word], separators: Set[int]) -> None:
        self._words, self._separators = sorted({(), *words}), separators

    def keeping_known(self, beginning: Word) -> list[int]:
        """The tokens after which this still is, or may become, a known word."""
        tokens = list(self._separators) if self._first_from(beginning) == beginning else []
        following = self._first_from((*beginning, 0))
        while following and following[: len(beginning)] == beginning:
            tokens.append(following[len(beginning)])
            following = self._first_from((*beginning, tokens[-1] + 1))
        return tokens

    def after(self, beginning: Word | None, token: int) -> Word | None:
        if token in self._separators:
            return ()
        if beginning is None:
            return None
        longer = (*beginning, token)
        return longer if self._first_from(longer)[: len(longer)] == longer else None

    def _first_from(self, word: Word) -> Word:
        """In sorted order. Past the last word it is empty."""
        return self._words[bisect_left(self._words, word) % len(self._words)]
