"""Watching over a run: checkpoints at intervals of time, and a stop with advice when it goes wrong."""

import json
import math
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from accelerate.utils.memory import should_reduce_batch_size
from transformers import TrainerCallback

from quasr_hf.errors import QuasrError
from quasr_hf.files import write_json
from quasr_hf.whisper.file_names import ADAPTER_FILE

_CHECKPOINT_EVERY_S = 180
_ASK_EVERY_STEPS = 20
_STRETCH_STEPS = 25  # over which the loss is averaged, however often it is logged
_WHOLE_FILE = "whole.json"  # the size of each file of a checkpoint


class Supervisor(TrainerCallback):
    def __init__(self) -> None:
        self._last_checkpoint = time.monotonic()

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # The trainer would count a broken checkpoint among those that it keeps, and delete a whole one for it.
        if args.should_save:
            for checkpoint in Path(args.output_dir).glob("checkpoint-*"):
                if not _is_whole(checkpoint):
                    shutil.rmtree(checkpoint, ignore_errors=True)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # Processes must agree, and asking them makes each wait, so it is not done at every step.
        if state.global_step % _ASK_EVERY_STEPS == 0 and not args.save_only_model:
            overdue = time.monotonic() - self._last_checkpoint > _CHECKPOINT_EVERY_S
            control.should_save |= any(gather_object([overdue]))

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if control.should_save and args.should_save:  # perhaps over the one from this epoch's last step
            (_checkpoint_of(args, state) / _WHOLE_FILE).unlink(missing_ok=True)

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._last_checkpoint = time.monotonic()
        gather_object([None])  # every process has written its part
        # From a last step in mid-epoch the trainer would take one more, and without an optimiser it would start afresh.
        ends_mid_epoch = state.global_step >= state.max_steps and state.epoch % 1
        if args.should_save and not ends_mid_epoch and not args.save_only_model:
            checkpoint = _checkpoint_of(args, state)
            write_json(checkpoint / _WHOLE_FILE, _sizes(checkpoint))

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


def _checkpoint_of(args: Any, state: Any) -> Path:
    return Path(args.output_dir) / f"checkpoint-{state.global_step}"


def _sizes(checkpoint: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in checkpoint.glob("[!.]*") if path.name != _WHOLE_FILE}


def _is_whole(checkpoint: Path) -> bool:
    """Not so if it was being written or deleted when the run stopped."""
    try:
        # Or the trainer would look for an adapter in a pickle, or in a subfolder with a configuration of its own.
        if not (checkpoint / ADAPTER_FILE).is_file() or any(checkpoint.glob("*/adapter_*")):
            return False
        return json.loads((checkpoint / _WHOLE_FILE).read_bytes()).items() <= _sizes(checkpoint).items()
    except OSError, ValueError:
        return False


def last_whole_checkpoint(folder: Path) -> str | None:
    whole = filter(_is_whole, folder.glob("checkpoint-*"))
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
            f"{accumulation * batch // smaller}. If that is not enough, add --activation_checkpointing, "
            "or choose a smaller --model."
        ) from error
