"""From raw scores and losses to sample weights (eq. 5, 6 and 8 to 10), for one language."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from quasr_hf.errors import QuasrError

# The components of reliability R in each variant. "C" has none, which leaves learnability alone.
COMPONENTS = {"C": "", "AT": "AT", "AQ": "AQ", "TQ": "TQ", "ATQ": "ATQ"}
AUTO = "auto"  # weights come from trust, so one run is enough
RAW_COLUMNS = {"Q": ("q_raw",), "T": ("t_raw",), "A": ("a_word", "a_ctc")}
REGIONS = ("ambiguous", "easy", "hard")  # of dataset cartography


def components_of(variant: str) -> str:
    if variant not in COMPONENTS:
        raise QuasrError(f'There is no weighting variant "{variant}". Choose from {", ".join([*COMPONENTS, AUTO])}.')
    return COMPONENTS[variant]


def rank(values: ArrayLike, train_values: ArrayLike) -> np.ndarray:
    """Average rank / N among the N train values: in (0, 1], and shared by ties.

    A value that is not among them lies half a rank above its lower neighbour.
    """
    ordered = np.sort(np.asarray(train_values, dtype=float))
    wanted = np.asarray(values, dtype=float)
    below, up_to = np.searchsorted(ordered, wanted, "left"), np.searchsorted(ordered, wanted, "right")
    return np.minimum((below + 1 + up_to) / 2 / len(ordered), 1.0)


def squashed_z_score(values: ArrayLike, train_values: ArrayLike) -> np.ndarray:
    """The normal distribution function of the z-score: in (0, 1] like a rank, but it keeps the gaps between values.

    Where the train values are all the same, it is 1/2.
    """
    train = np.asarray(train_values, dtype=float)
    z = (np.asarray(values, dtype=float) - train.mean()) / (train.std() if np.ptp(train) else math.inf)
    return np.maximum(np.vectorize(math.erfc, otypes=[float])(-z / math.sqrt(2)) / 2, np.finfo(np.float32).eps)


NORMALISATIONS = {"rank": rank, "zscore": squashed_z_score}


def component_score(
    component: str, raw: Mapping[str, ArrayLike], train_raw: Mapping[str, ArrayLike], normalisation: str = "rank"
) -> np.ndarray:
    """Eq. 5: Q or T as the rank of its raw score, and A as the mean of the ranks of a_word and a_ctc."""
    if normalisation not in NORMALISATIONS:
        raise QuasrError(f'There is no normalisation "{normalisation}". Choose {" or ".join(NORMALISATIONS)}.')
    scale = NORMALISATIONS[normalisation]
    return np.mean([scale(raw[column], train_raw[column]) for column in RAW_COLUMNS[component]], axis=0)


def reliability(variant: str, train_raw: Mapping[str, ArrayLike], normalisation: str = "rank") -> np.ndarray | float:
    """R (eq. 6): the mean of the variant's components."""
    scores = [component_score(component, train_raw, train_raw, normalisation) for component in components_of(variant)]
    return np.mean(scores, axis=0) if scores else 1.0


def usable_share(trust: np.ndarray, a_word: np.ndarray) -> np.ndarray:
    """`auto`'s reliability: trust, and for a wrong transcript up to half credit, as far as its words are heard.

    One that stops early or has a gap still teaches the words that it has. Another clip's text gets next to nothing.
    """
    trusted = a_word[(trust > 0.5) & (a_word > 0)]
    heard = np.nan_to_num(a_word / np.median(trusted)).clip(max=1) ** 2 if len(trusted) else 0
    return trust + (1 - trust) * 0.5 * heard


def learnability(epoch_losses: ArrayLike) -> float:
    """C (eq. 8): the mean over epochs of exp(-loss), for one utterance."""
    return float(np.mean(np.exp(-np.asarray(epoch_losses, dtype=float))))


def utility(reliabilities: ArrayLike, learnabilities: ArrayLike) -> np.ndarray:
    """U (eq. 9): R * C."""
    return np.asarray(reliabilities) * np.asarray(learnabilities)


def sample_weights(utilities: ArrayLike) -> np.ndarray:
    """w (eq. 10): U / mean(U), so that the weights average 1."""
    values = np.asarray(utilities, dtype=float)
    return values / values.mean()


def cartography_key(epoch_losses: ArrayLike, region: str) -> float:
    """How far one utterance lies in a region of the data map (arXiv 2009.10795), from 0 to 1.

    It is rounded, so that float noise breaks no tie.
    """
    probabilities = np.exp(-np.asarray(epoch_losses, dtype=float))
    keys = {"ambiguous": probabilities.std(), "easy": probabilities.mean(), "hard": 1 - probabilities.mean()}
    return round(float(keys[region]), 9)


def rank_weights(keys: ArrayLike) -> np.ndarray:
    """Rank / mean rank, so that the highest key weighs most."""
    return sample_weights(rank(keys, keys))


def count_up(amount: float) -> int:
    """The ceiling, unmoved by float noise."""
    return math.ceil(amount - 1e-9)


def count_down(amount: float) -> int:
    return math.floor(amount + 1e-9)
