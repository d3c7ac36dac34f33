"""One adapter and one optimiser, trained a round at a time on changing selections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim.lr_scheduler import LambdaLR
from transformers import TrainerCallback, get_scheduler

from quasr_hf.errors import QuasrError
from quasr_hf.training.batches import EpochRandom
from quasr_hf.training.examples import Examples
from quasr_hf.training.loss import IGNORED
from quasr_hf.training.orders import Schedule
from quasr_hf.training.supervision import last_whole_checkpoint
from quasr_hf.training.tuning import RunTrainer


class Selection(Examples):
    """Some rows of the train split, a row perhaps twice. Their ids are their places in the selection.

    `kept` has a mask for each row of the split. A masked token leaves the loss, and the decoder still reads it.
    """

    def __init__(
        self, whole: Examples, rows: np.ndarray, kept: Sequence[np.ndarray] | None = None, round_number: int = 0
    ) -> None:
        self._whole, self._rows, self._kept, self._round_number = whole, rows.tolist(), kept, round_number
        self.ids = list(map(str, range(len(rows))))
        self.weights = None if whole.weights is None else [whole.weights[row] for row in self._rows]

    def __getitem__(self, number: int) -> dict[str, Any]:
        whole, row = self._whole, self._rows[number]
        if whole.augmenting:
            random: Any = _PlaceRandom(whole.augmenting, self._round_number, number)
            whole = replace(whole, augmenting=random)
        example = whole[row]
        if self._kept is not None:
            example["labels"][whole.prefix_length - 1 : -1][~self._kept[row]] = IGNORED
        return example


@dataclass(frozen=True)
class _PlaceRandom:
    """Each round counts its epochs from 0, and yet a row must be augmented afresh whenever it comes."""

    random: EpochRandom
    round_number: int
    place: int

    def for_row(self, number: int, purpose: str) -> np.random.Generator:
        return self.random.for_row(self.place, f"{purpose} {self.round_number}")


def learning_rate_curve(args: Any, rows: int) -> Callable[[float], float]:
    """The plain fine-tune's schedule, as a factor for each fraction of the budget."""
    steps = Schedule.of(args, rows).steps
    scheduler = get_scheduler(
        args.lr_scheduler_type,
        torch.optim.SGD([torch.zeros(1)], lr=args.learning_rate),
        args.get_warmup_steps(steps),
        steps,
        args.lr_scheduler_kwargs,
    )
    if not isinstance(scheduler, LambdaLR):
        raise QuasrError(
            f"In rounds, the learning rate follows the share of the budget that is spent, and "
            f"{args.lr_scheduler_type.value} does not. Choose another --lr_scheduler_type, such as cosine."
        )
    factor: Any = scheduler.lr_lambdas[0]  # each stock one is a formula, which takes part of a step too
    return lambda spent: factor(spent * steps)


class RoundTrainer(RunTrainer):
    """Each round is a `train` of its own, whose optimiser is the last one's."""

    _rate: Callable[[float], float]  # by the fraction of this round that is done

    def train_round(self, selection: Selection, passes: int, rate: Callable[[float], float], folder: Path) -> None:
        """Goes on from the folder's last checkpoint. If that ended the round, it is only loaded."""
        self.train_dataset, self._rate = selection, rate
        self.args.num_train_epochs, self.args.output_dir = passes, str(folder)
        self.train(last_whole_checkpoint(folder))

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        rate = self._rate
        self.lr_scheduler = LambdaLR(optimizer or self.optimizer, lambda step: rate(step / num_training_steps))
        return self.lr_scheduler


class CheckpointAtEnd(TrainerCallback):
    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        control.should_save |= state.global_step >= state.max_steps
