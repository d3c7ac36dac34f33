"""Watching over a run: checkpoints at intervals of time, and a stop with advice when it goes wrong."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from accelerate.utils.memory import should_reduce_batch_size
from transformers import TrainerCallback

from quasr_hf.errors import QuasrError

_CHECKPOINT_EVERY_S = 180
_STRETCH_STEPS = 25  # over which the loss is averaged, however often it is logged
_WHOLE_FILE = "whole"


class Supervisor(TrainerCallback):
    def __init__(self) -> None:
        self._last_checkpoint = time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # Processes must agree, and asking them makes each wait, so it is not done at every step.
        if state.global_step % 20 == 0:
            overdue = time.monotonic() - self._last_checkpoint > _CHECKPOINT_EVERY_S
            control.should_save |= any(gather_object([overdue]))

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._last_checkpoint = time.monotonic()
        gather_object([None])  # every process has written its part
        if args.should_save:
            (Path(args.output_dir) / f"checkpoint-{state.global_step}" / _WHOLE_FILE).touch()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **kwargs: Any) -> None:
        if not math.isfinite(logs.get("loss", logs.get("train_loss", 0.0))):
            symptom = "is not a number"
        elif "loss" in logs and (climb := _lasting_climb(state.log_history)):
            symptom = "has climbed from {:.1f} to {:.1f} and stayed there".format(*climb)
        else:
            return
        raise QuasrError(
            f"Training diverged by step {state.global_step}: the loss {symptom}. "
            f"Try --learning_rate {args.learning_rate / 3:.1g}, with a new --output-dir."
        )


def _lasting_climb(history: Sequence[Mapping[str, float]]) -> tuple[float, float] | None:
    """The lowest loss and the latest, if the last two stretches of steps are both far above that lowest."""
    stretches: list[float] = []
    first = last = total = 0.0
    for entry in (each for each in history if "loss" in each):
        total, last = total + entry["loss"] * (entry["step"] - last), entry["step"]
        if last - first >= _STRETCH_STEPS:
            stretches.append(total / (last - first))
            first, total = last, 0.0
    if len(stretches) > 2 and min(stretches[-2:]) > max(1.5 * min(stretches), min(stretches) + 1):
        return min(stretches), stretches[-1]
    return None


def last_whole_checkpoint(folder: Path) -> str | None:
    whole = (marker.parent for marker in folder.glob(f"checkpoint-*/{_WHOLE_FILE}"))
    latest = max(whole, key=lambda checkpoint: int(checkpoint.name.rpartition("-")[2]), default=None)
    return str(latest) if latest else None


@contextmanager
def advising_on_memory(args: Any) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not isinstance(error, MemoryError) and not should_reduce_batch_size(error):
            raise
        batch, accumulation = args.per_device_train_batch_size, args.gradient_accumulation_steps
        smaller = max(1, batch // 4)
        raise QuasrError(
            f"The {'GPU' if args.device.type == 'cuda' else 'machine'} ran out of memory. These give the same "
            f"training in less: --per_device_train_batch_size {smaller} --gradient_accumulation_steps "
            f"{accumulation * batch // smaller}. If that is not enough, add --gradient_checkpointing, "
            "or choose a smaller --model."
        ) from error
