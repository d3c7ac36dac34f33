"""How long a study will take."""

import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import torch
from transformers import PrinterCallback, TrainerCallback

from quasr_hf.corpus.utterance import TRAIN
from quasr_hf.training.orders import Schedule
from quasr_hf.training.preparation import Preparation
from quasr_hf.training.tuning import Tuning

_STEPS_TIMED = 5


def work_of_step(prepared: Preparation) -> float:
    """Roughly in proportion to a step's time: the seconds of sound in it, or its clips where all last 30 s."""
    rows = prepared.rows[TRAIN]
    durations = rows["duration"] if prepared.recipe.short_window and "duration" in rows else pd.Series([30.0])
    return Schedule.of(prepared.args, len(rows)).per_step * float(durations.mean())


def work_of_run(prepared: Preparation) -> float:
    return Schedule.of(prepared.args, len(prepared.rows[TRAIN])).steps * work_of_step(prepared)


class _Stopwatch(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if args.device.type != "cpu":
            torch.accelerator.synchronize()
        self.times.append(time.monotonic())


def seconds_per_step(prepared: Preparation, tuning: Tuning) -> float:
    """From a few steps on an adapter that is thrown away."""
    brief = {"max_steps": _STEPS_TIMED + 1, "disable_tqdm": True, "report_to": "none", "load_best_model_at_end": False}
    brief |= dict.fromkeys(("eval_strategy", "save_strategy", "logging_strategy"), "no")
    stopwatch = _Stopwatch()
    with TemporaryDirectory() as scratch:
        args = replace(prepared, settings={**prepared.settings, **brief}).arguments(Path(scratch))
        trainer = tuning.trainer(args, tuning.examples(), [stopwatch])
        trainer.cuda_graphs = False  # these few steps would all be captures
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    tuning.release(trainer.recogniser)
    return median(pd.Series(stopwatch.times).diff().dropna())
