"""Hours: how many a run may train on, how a round shares them out, and which utterances fill a share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quasr_hf.errors import QuasrError
from quasr_hf.weighting import count_down

_TOLERANCE = 1e-9  # hours
_MOST_REPEATS = 2  # of a domain in one round


@dataclass(frozen=True)
class Budget:
    """B = R * H * passes."""

    hours: float  # trained on, counting repeats
    rounds: int
    passes: int  # over each round's selection

    @classmethod
    def of(cls, epochs: float, train_hours: float, rounds: int, passes: int | None) -> Self:
        """By default a round selects about half of the train hours."""
        budget = cls(epochs * train_hours, rounds, passes or max(1, round(2 * epochs / rounds)))
        if budget.round_hours > train_hours + _TOLERANCE:
            raise QuasrError(
                f"{rounds} rounds of {budget.passes} passes would each select {epochs / rounds / budget.passes:.2g} "
                f"times the train split, to fill {epochs:.3g} epochs. Raise --rounds or --passes, or lower the budget."
            )
        return budget

    @classmethod
    def in_epochs(cls, epochs: float, train_hours: float, rounds: int) -> Self:
        """With as many passes as a round has whole epochs."""
        return cls(epochs * train_hours, rounds, max(1, count_down(epochs / rounds)))

    @property
    def round_hours(self) -> float:
        return self.hours / self.rounds / self.passes

    def due(self, round_number: int, selected_hours: float) -> float:
        """The hours to select in this round, which repay earlier rounds' overshoot. Never none at all."""
        return max(round_number * self.round_hours - selected_hours, self.round_hours / 100)

    def spent(self, selected_hours: float) -> float:
        """The fraction of the budget."""
        return min(1.0, selected_hours * self.passes / self.hours)


def quotas(shares: np.ndarray, sizes: np.ndarray, hours: float) -> np.ndarray:
    """Each domain's hours. What would exceed twice its size goes to the others, in proportion to their shares."""
    caps, capped = _MOST_REPEATS * sizes, np.zeros(len(sizes), dtype=bool)
    while not capped.all():
        open_shares = shares * ~capped if shares[~capped].any() else sizes * ~capped
        wanted = np.where(capped, caps, (hours - caps[capped].sum()) * open_shares / open_shares.sum())
        if not (over := wanted > caps).any():
            return wanted
        capped |= over
    return caps


def fill(ranking: np.ndarray, least_used: np.ndarray, hours: np.ndarray, quota: float, explore: float) -> np.ndarray:
    """The rows that fill a domain's quota; the last may overshoot it. `hours` is by row.

    A quota of the whole domain or more first takes every row once. Of what remains, the share `explore` goes to
    the rows in `least_used`, which is another order of the ranking's rows.
    """
    size = hours[ranking].sum()
    whole = ranking if quota >= size - _TOLERANCE else ranking[:0]
    remaining = quota - hours[whole].sum()
    explored = _up_to(least_used, hours, explore * remaining)
    ranked = _up_to(ranking[~np.isin(ranking, explored)], hours, remaining - hours[explored].sum())
    return np.concatenate([whole, explored, ranked])


def _up_to(rows: np.ndarray, hours: np.ndarray, quota: float) -> np.ndarray:
    return rows[np.cumsum(hours[rows]) - hours[rows] < quota - _TOLERANCE]
