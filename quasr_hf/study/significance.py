"""Whether two methods differ by more than another test set, or other seeds, would make them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, polygamma
from scipy.stats import t as student

from quasr_hf.recognition.intervals import FEWEST_UTTERANCES, RESAMPLES

ALPHA = 0.05
BETTER, WORSE, UNCLEAR = "better", "worse", "not distinguishable"
_DRAWS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Difference:
    """A method's error rate less the reference's, in points, and what makes it uncertain."""

    points: float
    test_variance: float
    test_freedom: float
    seed_variance: float  # not a number with one seed
    seed_freedom: float

    def interval(self, comparisons: int = 1) -> tuple[float, float]:
        """A 95% interval that holds for this many comparisons at once (Bonferroni).

        Each variance has its own t quantile. With a few seeds, one quantile for their sum is far too bold.
        """
        level = 1 - ALPHA / 2 / comparisons
        parts = ((self.test_variance, self.test_freedom), (self.seed_variance, self.seed_freedom))
        reach = float(np.sqrt(sum(variance * student.ppf(level, freedom) ** 2 for variance, freedom in parts)))
        return self.points - reach, self.points + reach

    def verdict(self, comparisons: int) -> str:
        low, high = self.interval(comparisons)
        return BETTER if high < 0 else WORSE if low > 0 else UNCLEAR


def rates(errors: np.ndarray, lengths: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row of [runs, utterances] errors: the mean over the groups of their pooled rates, in percent."""
    members = [groups == group for group in np.unique(groups)]
    return np.mean([100 * errors[:, own].sum(axis=1) / lengths[own].sum() for own in members], axis=0)


def compare(
    reference: np.ndarray, methods: list[np.ndarray], lengths: np.ndarray, groups: np.ndarray
) -> list[Difference]:
    """Each method against the reference, from their [seeds, utterances] errors on the same utterances."""
    gaps = np.stack([own.mean(axis=0) - reference.mean(axis=0) for own in methods])
    members = [groups == group for group in np.unique(groups)]
    random = np.random.default_rng(0)
    resampled = np.mean([_resampled_rates(gaps[:, own], lengths[own], random) for own in members], axis=0)
    fewest = min(own.sum() for own in members)
    # The bootstrap's variance is too small by a factor of (n - 1) / n.
    correction = fewest / (fewest - 1) if fewest >= FEWEST_UTTERANCES else np.nan
    by_seed = _seed_noise([rates(own, lengths, groups) for own in (reference, *methods)])
    return [
        Difference(float(points), variance * correction, fewest - 1, *noise)
        for points, variance, noise in zip(rates(gaps, lengths, groups), resampled.var(axis=0), by_seed, strict=True)
    ]


def _resampled_rates(errors: np.ndarray, lengths: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """[resamples, rows]. Every row is measured on the same draws of utterances, which is what pairs them."""
    size, found = len(lengths), []
    step = max(1, _DRAWS_AT_ONCE // size)
    for done in range(0, RESAMPLES, step):
        drawn = random.integers(size, size=(min(step, RESAMPLES - done), size))
        cells = (drawn + size * np.arange(len(drawn))[:, None]).ravel()
        times = np.bincount(cells, minlength=drawn.size).reshape(drawn.shape).astype(float)
        found.append(100 * (times @ errors.T) / np.maximum(1, times @ lengths)[:, None])
    return np.concatenate(found)


def _seed_noise(by_seed: list[np.ndarray]) -> list[tuple[float, float]]:
    """For each method after the first: the variance of their difference in means, and its degrees of freedom.

    This is Welch's test. But three seeds say little about a variance, so each borrows from the other methods'.
    """
    seeds = np.array([len(own) for own in by_seed])
    freedoms = np.where(seeds > 1, seeds - 1, np.nan)
    variances = np.array([np.square(own - own.mean()).sum() for own in by_seed]) / freedoms
    known = variances > 1e-12
    usual, borrowed = _prior(variances[known], freedoms[known])
    # A variance is only ever raised: lowering it would flatter an erratic method.
    moderated = np.maximum(variances, (borrowed * usual + freedoms * variances) / (borrowed + freedoms)) / seeds
    found = []
    for pair in ([0, number] for number in range(1, len(by_seed))):
        own = variances[pair] / seeds[pair]
        welch = own.sum() ** 2 / (own**2 / freedoms[pair]).sum() if own.any() else freedoms[pair].sum()
        found.append((moderated[pair].sum(), welch + borrowed))
    return found


def _prior(variances: np.ndarray, freedoms: np.ndarray) -> tuple[float, float]:
    """The usual variance, and the degrees of freedom that it is worth: more, the more alike the variances are.

    It is the moment estimate of Smyth's moderated t (2004), and worth no more than the methods outside a pair have.
    """
    if len(variances) <= 2:
        return 0.0, 0.0
    logarithms = np.log(variances) - digamma(freedoms / 2) + np.log(freedoms / 2)
    beyond_chance = logarithms.var(ddof=1) - polygamma(1, freedoms / 2).mean()
    candidates = np.geomspace(0.01, np.sort(freedoms)[:-2].sum(), 200)
    return np.exp(logarithms.mean()), float(np.interp(-beyond_chance, -polygamma(1, candidates / 2), candidates))
