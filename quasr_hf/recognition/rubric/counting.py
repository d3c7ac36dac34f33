"""The rubric's three dimensions, counted over pairs of a reference and a hypothesis."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from os.path import commonprefix
from typing import NamedTuple

from quasr_hf.recognition.rubric.alignment import align_units, align_words
from quasr_hf.recognition.rubric.graphemes import Units, letters_of

ORDERS = (1, 2, 3)
_SHORTEST_STEM, _LONGEST_AFFIX = 3, 3  # letters
_ADDED = "+"


@dataclass(frozen=True)
class Tally[Key]:
    """How often each thing went wrong, and how often the references hold it."""

    errors: Counter[Key] = field(default_factory=Counter)
    counts: Counter[Key] = field(default_factory=Counter)

    @property
    def error_rate(self) -> float:
        """Over everything counted; 0 if nothing was."""
        return self.errors.total() / max(1, self.counts.total())


class Affix(NamedTuple):
    position: str  # "suffix" or "prefix"
    marker: str  # what the reference has; or "+" and what the hypothesis added to a bare stem


@dataclass(frozen=True)
class WordErrors:
    """Spelling heuristics, not linguistic analysis."""

    affixes: Tally[Affix] = field(default_factory=Tally)
    function_words: Tally[str] = field(default_factory=Tally)  # deleted or substituted
    inserted: Counter[str] = field(default_factory=Counter)  # function words
    word_order: Tally[tuple[str, str]] = field(default_factory=Tally)  # neighbours that changed places
    words: Counter[str] = field(default_factory=Counter)  # of the references


def ngrams(units: Sequence[str], order: int) -> Iterator[Units]:
    return zip(*(units[start:] for start in range(order)), strict=False)


def count_ngram_errors(pairs: Iterable[tuple[Units, Units]]) -> dict[int, Tally[Units]]:
    """By order. An n-gram is wrong if a unit of it is substituted or deleted, or an insertion falls inside it."""
    tallies: dict[int, Tally[Units]] = {order: Tally() for order in ORDERS}
    for reference, hypothesis in pairs:
        spans = [] if reference == hypothesis else list(_damaged_spans(reference, hypothesis))
        for order, tally in tallies.items():
            grams = list(ngrams(reference, order))
            starts = {start for first, last in spans for start in range(max(0, last - order + 1), first + 1)}
            tally.counts.update(grams)
            tally.errors.update(grams[start] for start in sorted(starts) if start < len(grams))
    return tallies


def _damaged_spans(reference: Units, hypothesis: Units) -> Iterator[tuple[int, int]]:
    """The first and last unit that an n-gram must hold to be hit: one wrong unit, or both sides of an insertion."""
    previous = -1
    for said, heard in align_units(reference, hypothesis):
        if said is None:
            yield previous, previous + 1
            continue
        previous = said
        if heard is None or reference[said] != hypothesis[heard]:
            yield said, said


def count_word_errors(pairs: Iterable[tuple[str, str]], function_words: Collection[str]) -> WordErrors:
    found = WordErrors()
    for reference, hypothesis in pairs:
        _count_pair(found, reference.split(), hypothesis.split(), function_words)
    found.function_words.counts.update({word: n for word, n in found.words.items() if word in function_words})
    for word, count in found.words.items():
        for affix in _possible_affixes(word):
            found.affixes.counts[affix] += count
    for affix in found.affixes.errors.keys() - found.affixes.counts.keys():  # those that were added
        found.affixes.counts[affix] = found.words.total()
    return found


def _count_pair(
    found: WordErrors, reference: Sequence[str], hypothesis: Sequence[str], function_words: Collection[str]
) -> None:
    found.words.update(reference)
    in_reference, in_hypothesis = Counter(pairwise(reference)), Counter(pairwise(hypothesis))
    for (a, b), count in in_reference.items():
        if a != b:
            found.word_order.counts[a, b] += count
            if (swaps := min(count - in_hypothesis[a, b], in_hypothesis[b, a] - in_reference[b, a])) > 0:
                found.word_order.errors[a, b] += swaps
    for i, j in [] if reference == hypothesis else align_words(reference, hypothesis):
        said, heard = "" if i is None else reference[i], "" if j is None else hypothesis[j]
        if said == heard:
            continue
        if said in function_words:
            found.function_words.errors[said] += 1
        if not said and heard in function_words:
            found.inserted[heard] += 1
        if affix := changed_affix(said, heard):
            found.affixes.errors[affix] += 1


def changed_affix(said: str, heard: str) -> Affix | None:
    """What differs between two words with one stem: a short ending, or failing that a short beginning."""
    for position, direction in (("suffix", 1), ("prefix", -1)):
        words = [letters_of(word)[::direction] for word in (said, heard)]
        stem = len(commonprefix(words))
        if stem >= _SHORTEST_STEM and max(map(len, words)) - stem <= _LONGEST_AFFIX:
            lost, added = ("".join(word[stem:][::direction]) for word in words)
            return Affix(position, lost or _ADDED + added)
    return None


def _possible_affixes(word: str) -> Iterator[Affix]:
    letters = letters_of(word)
    for size in range(1, min(_LONGEST_AFFIX, len(letters) - _SHORTEST_STEM) + 1):
        yield Affix("suffix", "".join(letters[-size:]))
        yield Affix("prefix", "".join(letters[:size]))
