"""What every contender is given, and the stopwatch and memory gauge that measure them all."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any

import psutil
import torch
from transformers import TrainerCallback
from transformers.utils.logging import set_verbosity_error

from quasr_hf.training.settings import Recipe

_WARM_UP_STEPS, _WARM_UP_S = 2, 4.0  # both must pass
_LEAST_TIMED_STEPS = 5


@dataclass(frozen=True)
class Job:
    dataset: str
    recipe: Recipe
    settings: Mapping[str, Any]  # Seq2SeqTrainingArguments
    scratch: str
    seconds: float | None  # how long to time training; None trains to the end
    aligner: str  # the CTC model that scoring is compared with


def fresh_process() -> ProcessPoolExecutor:
    """So that no contender inherits another's memory or caches, and each pays for its own start-up."""
    return ProcessPoolExecutor(1, get_context("spawn"), initializer=set_verbosity_error)


def hardware(use_cpu: bool) -> str:
    processor = f"{torch.cpu.get_capabilities().get('cpu_name', 'CPU')}, {os.cpu_count()} cores"
    return processor if use_cpu else f"{torch.cuda.get_device_name()}; {processor}"


def now() -> float:
    """The clock, once the GPU has finished what it was given."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.time()


class Stopwatch(TrainerCallback):
    """Times the steps after a warm-up as one stretch, so that data loading and rare slow steps count."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._started = self._warm = self._ended = 0.0
        self._warm_steps = self._steps = self._all_steps = 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._started = self._warm = now()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        step = state.global_step
        if not self._warm_steps:
            warm = step >= _WARM_UP_STEPS and time.time() - self._started >= _WARM_UP_S
            if warm or step == state.max_steps // 2:
                self._warm, self._warm_steps = now(), step
        elif self._seconds is not None and step - self._warm_steps >= _LEAST_TIMED_STEPS:
            control.should_training_stop |= time.time() - self._warm >= self._seconds

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._ended, self._steps, self._all_steps = now(), state.global_step, state.max_steps

    def figures(self, speech_s_per_step: float) -> dict[str, float]:
        step_s = (self._ended - self._warm) / (self._steps - self._warm_steps)
        return {
            "step_s": step_s,
            "timed_steps": self._steps - self._warm_steps,
            "speech_s_per_s": speech_s_per_step / step_s,
            "warm_up_s": max(0.0, self._warm - self._started - self._warm_steps * step_s),
            "untrained_s": (self._all_steps - self._steps) * step_s,  # what the steps not taken would need
        }


@contextmanager
def peak_memory(figures: dict[str, float], device: torch.device) -> Iterator[None]:
    """Note how far memory rises in the block: what torch reserves on a GPU, or the process's resident set."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_reserved()
        yield
        figures["peak_memory_gb"] = (torch.cuda.max_memory_reserved() - before) / 1e9
        return
    process, done = psutil.Process(), threading.Event()
    readings = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            readings.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
    figures["peak_memory_gb"] = (max(readings) - readings[0]) / 1e9
