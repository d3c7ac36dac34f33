"""The rules that samplers share: how scores become an order, and how utterances are drawn."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def best_first(scores: ArrayLike) -> np.ndarray:
    """Places in order of falling score. Ties keep their order, and a score that is not finite comes last."""
    values = np.asarray(scores, dtype=float)
    return np.argsort(np.where(np.isfinite(values), -values, np.inf), kind="stable")


def drawn(ids: Sequence[str], most: int, rng: np.random.Generator) -> list[str]:
    """Up to `most` of the ids, in a random order."""
    return [ids[place] for place in rng.permutation(len(ids))[:most].tolist()]
