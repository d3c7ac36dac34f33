"""The loop: choose, train, diagnose."""

import logging
import shutil
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quasr_hf.dataset.weights import ID
from quasr_hf.processes import on_main_process
from quasr_hf.sampling.choosing import Chooser
from quasr_hf.sampling.diagnosis import Diagnosis
from quasr_hf.sampling.journal import DECISIONS_FILE, RESULT, Journal, Line, read_decisions
from quasr_hf.sampling.plan import Plan
from quasr_hf.sampling.summary import describe_round
from quasr_hf.sampling.trainer import CheckpointAtEnd, RoundTrainer, Selection, learning_rate_curve
from quasr_hf.training import run_folder
from quasr_hf.training.callback import SampleLossCallback
from quasr_hf.training.examples import Examples
from quasr_hf.training.stages import Stages
from quasr_hf.training.supervision import Supervisor, last_whole_checkpoint
from quasr_hf.whisper.hardware import precision_of

logger = logging.getLogger(__name__)


class Rounds:
    """Each round keeps its plan, its loss log and its last checkpoint in checkpoints/round-N.

    The main process chooses and keeps the journal; all of them train and decode.
    """

    def __init__(
        self,
        stages: Stages,
        folder: Path,
        chooser: Chooser,
        references: Mapping[str, Sequence[np.ndarray]],
        examples: Examples,
    ) -> None:
        self._folder, self._chooser, self._references = folder, chooser, references
        self._material, self._budget = chooser.material, chooser.budget
        self._numbers = range(1, self._budget.rounds + 1)
        self._examples, self._log = examples, SampleLossCallback()
        args, callbacks = stages.prepared.arguments(folder), [CheckpointAtEnd(), Supervisor(), self._log]
        self._curve = learning_rate_curve(args, len(self._examples))
        self.trainer: Any = stages.tuning.trainer(args, self._examples, callbacks, kind=RoundTrainer)
        begun = Plan.load(self._place(1)) or (self._place(1).is_dir() and (folder / DECISIONS_FILE).is_file())
        self._journal = Journal(folder, read_decisions(folder) if begun else ())

    def run(self, reference_s: float) -> tuple[list[Line], pd.DataFrame]:
        """The journal's lines, and the loss log, whose epochs are the passes of all rounds."""
        saved = on_main_process(lambda: [n for n in self._numbers if last_whole_checkpoint(self._place(n))])
        if saved:
            logger.info("Going on from round %d.", saved[-1])
        plan, diagnosis = self._chooser.start(), self._diagnose()
        for number in range(max(saved, default=1), self._numbers.stop):
            plan = on_main_process(partial(self._plan, number, plan, diagnosis))
            del diagnosis  # its encoder outputs would take memory from training
            started = time.monotonic()
            self._train(number, plan)
            trained, diagnosis = time.monotonic(), self._diagnose()
            errors = diagnosis.errors() if self._material.dev else None
            seconds = {"training": trained - started, "diagnosing": time.monotonic() - trained}
            seconds |= {"reference": reference_s} if number == 1 else {}
            on_main_process(partial(self._record, number, plan, errors, seconds))
        return on_main_process(lambda: (self._journal.lines, self._all_losses()))

    def _place(self, number: int) -> Path:
        return self._folder / run_folder.CHECKPOINTS_FOLDER / f"round-{number}"

    def _diagnose(self) -> Diagnosis:
        trainer = self.trainer
        return Diagnosis(self._material, trainer.recogniser, precision_of(trainer.args), trainer.optimizer)

    def _plan(self, number: int, last: Plan, diagnosis: Diagnosis) -> Plan:
        if saved := Plan.load(self._place(number)):
            return saved
        self._place(number).mkdir(parents=True, exist_ok=True)  # from now on, the journal is this run's
        plan = self._chooser.choose(number, last, diagnosis, self._references, self._journal)
        plan.save(self._place(number))
        return plan

    def _train(self, number: int, plan: Plan) -> None:
        hours = self._material.hours
        selected = float(plan.times_selected @ hours)
        start, end = self._budget.spent(selected - hours[plan.rows].sum()), self._budget.spent(selected)
        selection = Selection(self._examples, plan.rows, self._material.by_row(plan.kept), number)
        self.trainer.train_round(
            selection,
            self._budget.passes,
            lambda done: self._curve(max(0.0, float(start + done * (end - start)))),
            self._place(number),
        )

    def _record(self, number: int, plan: Plan, errors: Mapping[str, Any] | None, seconds: Mapping[str, float]) -> None:
        if not self._journal.find(number, RESULT):
            logged, passes = self._log.losses, self._budget.passes
            ids = self._material.train.index[plan.rows[logged[ID].astype(int)]]
            logged = logged.assign(id=ids, epoch=logged["epoch"] + (number - 1) * passes)
            losses = logged.groupby(["epoch", ID], as_index=False)["loss"].mean()[logged.columns]
            run_folder.write_table(self._place(number) / run_folder.LOSSES_FILE, losses)
            result = {
                "hours_heard": float(self._material.hours[plan.rows].sum() * passes),
                "steps": self.trainer.state.global_step,
                "train_losses": logged.groupby("epoch")["loss"].mean().tolist(),
                "validation": errors,
            }
            self._journal.write({"round": number, "stage": RESULT, **result, "seconds": seconds})
        logger.info("%s", describe_round([line for line in self._journal.lines if line["round"] == number]))
        if self.trainer.args.save_strategy == "no":
            for checkpoint in self._place(number - 1).glob("checkpoint-*"):
                shutil.rmtree(checkpoint)

    def _all_losses(self) -> pd.DataFrame:
        return pd.concat([run_folder.read_losses(self._place(number)) for number in self._numbers])
