"""The log of each utterance's loss in each epoch, from which learnability comes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from accelerate.utils import gather_object
from torch import Tensor
from transformers import TrainerCallback

from quasr_hf import weighting
from quasr_hf.errors import QuasrError
from quasr_hf.files import write_text

_LOG_FILE = "sample_losses.json"


class SampleLossCallback(TrainerCallback):
    """Attach to a `WeightedSeq2SeqTrainer` to log l(i, e) (eq. 7), as seen in each training step.

    Every process gets the whole log. It is saved beside the checkpoints, and a resumed run continues it.
    """

    def __init__(self) -> None:
        self._logged: dict[tuple[Any, int], tuple[int, float]] = {}  # (id, epoch) -> (step, loss)
        self._pending: list[tuple[Sequence[Any], int, Tensor]] = []
        self._epoch = 0
        self._saved_rows = 0
        self.resume_folder: Path | None = None  # where the log lies, if not in the output folder

    @property
    def losses(self) -> pd.DataFrame:
        """id, epoch (from 1) and loss: one row for each utterance in each epoch."""
        rows = [(row_id, epoch, loss) for (row_id, epoch), (_, loss) in self._logged.items()]
        table = pd.DataFrame(rows, columns=["id", "epoch", "loss"])
        return table.sort_values(["epoch", "id"], ignore_index=True)

    def learnability(self) -> dict[Any, float]:
        """C (eq. 8) by id, over the epochs in which each utterance was seen."""
        if not self._logged:
            raise QuasrError("No losses are logged yet. Attach the callback to a WeightedSeq2SeqTrainer, and train.")
        return learnability_by_id(self.losses)

    def record(self, ids: Sequence[Any], step: int, losses: Tensor) -> None:
        """Called by the trainer. The losses stay on their device until the epoch ends or a checkpoint is due."""
        self._pending.append((ids, step, losses))

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._logged, self._pending, self._saved_rows = {}, [], 0
        if not state.global_step:
            return
        path = (self.resume_folder or Path(args.output_dir)) / _LOG_FILE
        if not path.is_file():
            raise QuasrError(
                f"{path} is missing, so the losses before this checkpoint are unknown. "
                "Restore that file, or train from the start."
            )
        for row_id, epoch, step, loss in json.loads(path.read_text(encoding="utf-8")):
            if step <= state.global_step:
                self._logged[row_id, epoch] = step, loss

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._epoch = int(state.epoch or 0) + 1

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # Before the checkpoint, so that none is ever without its losses.
        if control.should_save:
            self.on_save(args, state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._collect()
        self.on_step_end(args, state, control)

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._collect()
        if args.should_save and len(self._logged) > self._saved_rows:
            rows = [[*key, *value] for key, value in self._logged.items()]
            write_text(Path(args.output_dir) / _LOG_FILE, json.dumps(rows))
            self._saved_rows = len(rows)

    def _collect(self) -> None:
        steps = [(row_id, step) for ids, step, _ in self._pending for row_id in ids]
        losses = torch.cat([batch for *_, batch in self._pending]).tolist() if self._pending else []
        self._pending = []
        for (row_id, step), loss in gather_object(list(zip(steps, losses, strict=True))):
            self._logged.setdefault((row_id, self._epoch), (step, loss))


def learnability_by_id(losses: pd.DataFrame) -> dict[Any, float]:
    return losses.groupby("id")["loss"].agg(weighting.learnability).to_dict()
