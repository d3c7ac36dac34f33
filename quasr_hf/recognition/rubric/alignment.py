"""Levenshtein alignment, with a fixed choice among equally cheap ones."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

# Places in the reference and the hypothesis. A deletion lacks the second, and an insertion the first.
Step = tuple[int | None, int | None]
_TOLERANCE = 1e-9


def align_units(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Step]:
    """Every edit costs 1."""
    return _align(np.array(reference, dtype=str)[:, None] != np.array(hypothesis, dtype=str))


def align_words(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Step]:
    """A substitution costs 2 * character edit distance / longer length, so that similar words pair up."""
    return _align(2 * cdist(reference, hypothesis, scorer=Levenshtein.normalized_distance, dtype=np.float64))


def _align(substitution_costs: np.ndarray) -> list[Step]:
    """Traced back from the end, preferring a match or substitution, then a deletion, then an insertion."""
    # Cell (i, j) holds its cost less i + j. Deletions and insertions are then free, and a row is a running minimum.
    pairing = substitution_costs - 2.0
    i, j = pairing.shape
    table = np.zeros((i + 1, j + 1))
    for above_left, above, row, costs in zip(table[:-1, :-1], table[:-1, 1:], table[1:, 1:], pairing, strict=True):
        np.minimum.accumulate(np.minimum(above_left + costs, above), out=row)
    steps: list[Step] = []
    while i or j:
        affordable = table.item(i, j) + _TOLERANCE
        if i and j and table.item(i - 1, j - 1) + pairing.item(i - 1, j - 1) <= affordable:
            steps.append((i := i - 1, j := j - 1))
        elif i and table.item(i - 1, j) <= affordable:
            steps.append((i := i - 1, None))
        else:
            steps.append((None, j := j - 1))
    return steps[::-1]
