"""Bootstrap intervals for rates that are pooled over utterances."""

import numpy as np

RESAMPLES = 2000
FEWEST_UTTERANCES = 5  # resampling fewer gives an interval that is far too narrow
_DRAWS_AT_ONCE = 1 << 18


def bootstrap_intervals(errors: np.ndarray, lengths: np.ndarray) -> list[list[float] | None]:
    """For each column of two [utterances, rates] arrays: the 95% interval of sum(errors) / sum(lengths), in percent.

    It is the percentile bootstrap over utterances, seeded, and the same in whatever order they come.
    """
    size, rates = errors.shape
    if size < FEWEST_UTTERANCES:
        return [None] * rates
    columns = np.hstack([errors, lengths]).T
    columns = columns[:, np.lexsort(columns)]
    random, step = np.random.default_rng(0), max(1, _DRAWS_AT_ONCE // size)
    totals = np.empty((len(columns), RESAMPLES))
    for start in range(0, RESAMPLES, step):
        drawn = random.integers(size, size=(min(step, RESAMPLES - start), size))
        totals[:, start : start + step] = [column[drawn].sum(axis=1) for column in columns]
    resampled = 100 * totals[:rates] / np.maximum(1, totals[rates:])
    return np.quantile(resampled, [0.025, 0.975], axis=1).T.tolist()
