"""Which rows each step trains on, for methods that do not simply shuffle them all.

Every order fills epochs of the usual length, so its run has the baseline's steps and schedule.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import torch

from quasr_hf.weighting import count_up


def utterances_per_step(args: Any) -> int:
    return args.train_batch_size * args.gradient_accumulation_steps * args.world_size


@dataclass(frozen=True)
class Schedule:
    rows: int
    per_step: int
    steps_per_epoch: int
    steps: int
    seed: int

    @classmethod
    def of(cls, args: Any, rows: int) -> Self:
        whole = math.floor if args.dataloader_drop_last else math.ceil
        batches = whole(rows / (args.train_batch_size * args.world_size))
        per_epoch = max(1, math.ceil(batches / args.gradient_accumulation_steps))
        steps = args.max_steps if args.max_steps > 0 else math.ceil(args.num_train_epochs * per_epoch)
        seed = args.seed if args.data_seed is None else args.data_seed
        return cls(rows, utterances_per_step(args), per_epoch, steps, seed)

    def random(self, epoch: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, epoch, *b"order"])


class Order(Protocol):
    def __call__(self, schedule: Schedule, epoch: int) -> np.ndarray:
        """The row numbers of an epoch (from 0), as many as the dataset has rows."""


@dataclass(frozen=True)
class Only:
    """Shuffled passes over some of the rows, one after another."""

    kept: Sequence[int]

    def __call__(self, schedule: Schedule, epoch: int) -> np.ndarray:
        first_pass, skipped = divmod(epoch * schedule.rows, len(self.kept))
        passes = range(first_pass, first_pass + math.ceil((skipped + schedule.rows) / len(self.kept)))
        shuffled = [schedule.random(number).permutation(self.kept) for number in passes]
        return np.concatenate(shuffled)[skipped : skipped + schedule.rows]


@dataclass(frozen=True)
class Curriculum:
    """Each step draws from the easiest rows, whose share grows as a square root (arXiv 1903.09848)."""

    easiest_first: Sequence[Sequence[int]]  # row numbers, for each language
    start: float = 0.2  # the share that is open at the first step
    ramp: float = 0.5  # the share of the steps after which all are

    def competence(self, progress: float) -> float:
        """c(t), given t / T."""
        return min(1.0, math.sqrt(self.start**2 + (1 - self.start**2) * progress))

    def pool(self, progress: float, at_least: int) -> np.ndarray:
        total = sum(map(len, self.easiest_first))
        share = max(self.competence(progress), at_least / total)
        return np.concatenate([rows[: count_up(share * len(rows))] for rows in self.easiest_first])

    def __call__(self, schedule: Schedule, epoch: int) -> np.ndarray:
        random = schedule.random(epoch)
        order = random.permutation(schedule.rows)
        for step, first in enumerate(range(0, schedule.rows, schedule.per_step), epoch * schedule.steps_per_epoch):
            if (progress := step / (self.ramp * schedule.steps)) >= 1:
                break
            batch = order[first : first + schedule.per_step]
            batch[:] = random.choice(self.pool(progress, schedule.per_step), len(batch), replace=False)
        return order


@dataclass(frozen=True)
class OrderSampler(torch.utils.data.Sampler):
    order: Order
    schedule: Schedule
    epoch: Callable[[], int]

    def __len__(self) -> int:
        return self.schedule.rows

    def __iter__(self) -> Iterator[int]:
        return iter(self.order(self.schedule, self.epoch()).tolist())


def amount_heard(order: Order | None, schedule: Schedule, durations: np.ndarray) -> float:
    """The summed durations of all that a run trains on. With no order, a partial epoch counts by its share."""
    if order is None:
        return float(durations.sum() * schedule.steps / schedule.steps_per_epoch)
    return sum(
        float(durations[order(schedule, epoch)[: (schedule.steps - first) * schedule.per_step]].sum())
        for epoch, first in enumerate(range(0, schedule.steps, schedule.steps_per_epoch))
    )
