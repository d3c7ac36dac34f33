"""The stages of a run: the baseline, what the method makes of it, the training itself, and its files."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from quasr_hf.corpus.utterance import TRAIN
from quasr_hf.dataset.weights import ID
from quasr_hf.files import surfacing_interruptions, write_json
from quasr_hf.processes import on_main_process
from quasr_hf.recognition.figures import NORMALISATION
from quasr_hf.training import run_folder
from quasr_hf.training.methods import BASELINE, Method
from quasr_hf.training.orders import Schedule, amount_heard
from quasr_hf.training.preparation import Preparation
from quasr_hf.training.supervision import last_whole_checkpoint
from quasr_hf.training.treatment import describe_method, even_weights, treat
from quasr_hf.training.tuning import Tuning
from quasr_hf.weighting import COMPONENTS
from quasr_hf.whisper.loading import Recogniser

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    folder: Path
    metrics: dict[str, Any]  # as in metrics.json
    weights: pd.DataFrame | None  # the train rows with their weights; None where the method gives none


def finished_run(folder: Path, prepared: Preparation) -> Run | None:
    """What a claimed folder holds, if this same command has finished there before."""

    def read() -> Run | None:
        if not run_folder.is_finished(folder):
            return None
        logger.info("This run is finished already, with the same data and settings, so nothing is trained.")
        rows = prepared.rows[TRAIN]
        weights = run_folder.read_weights(folder).set_index(ID)["weight"]
        weighted = rows.assign(weight=rows[ID].map(weights)).dropna(subset="weight")
        return Run(folder, run_folder.read_metrics(folder), weighted if weights.ne(1).any() else None)

    return on_main_process(read)


@dataclass(frozen=True)
class Stages:
    """The steps of a run, in a folder that is already claimed. One `Tuning` can serve many of these."""

    prepared: Preparation
    tuning: Tuning
    keep_model: bool = True  # without it, a folder holds results alone

    def run(self, folder: Path, method: Method, evaluate_untuned: bool = False) -> Run:
        compared = {"untuned": self.untuned(folder)} if evaluate_untuned else {}
        errors, losses = ({}, None) if method.variant == BASELINE else self.baseline(folder, method)
        return self._train_into(folder, method, compared | errors, losses)

    def find_baseline(self, folder: Path) -> Path | None:
        """A finished one with this data, settings and seed."""
        return on_main_process(lambda: run_folder.find_baseline(folder, self.prepared.record["baseline_key"]))

    def baseline(self, folder: Path, method: Method) -> tuple[dict[str, Any], pd.DataFrame | None]:
        """The baseline's errors, as `write` takes them, if there is one.

        Where the method needs its losses, they are given too, and it is trained if need be.
        """
        if found := self.find_baseline(folder):
            logger.info("Reusing the baseline in %s: it has the same data, settings and seed.", found)
        elif method.needs_baseline:
            found = self._train_into(folder / run_folder.BASELINE_FOLDER, Method(BASELINE), {}).folder
        else:
            return {}, None
        metrics = on_main_process(partial(run_folder.read_metrics, found))
        losses = on_main_process(partial(run_folder.read_losses, found)) if method.needs_baseline else None
        return {BASELINE: {split: metrics[split] for split in self.tuning.held_out}}, losses

    def untuned(self, folder: Path) -> dict[str, Any]:
        logger.info("Decoding with the untuned model.")
        evaluations = self.tuning.evaluate(self.tuning.untuned(), self.prepared.arguments(folder))
        return {split: each.metrics for split, each in evaluations.items()}

    def _train_into(
        self, folder: Path, method: Method, compared: Mapping[str, Any], baseline_losses: pd.DataFrame | None = None
    ) -> Run:
        logger.info("Training %s.", "the unweighted baseline" if method.variant == BASELINE else method.variant)
        args, rows = self.prepared.arguments(folder), self.tuning.train.rows
        durations_s = self.tuning.train.features.durations_s
        treatment = treat(method, rows.assign(duration=durations_s), baseline_losses, args.seed)
        weights = treatment.table["weight"]
        examples = self.tuning.examples(weights.tolist() if treatment.weighted else None)

        resumed, started = last_whole_checkpoint(Path(args.output_dir)), time.monotonic()
        recogniser, losses = self.tuning.tune(args, examples, weights.tolist(), **treatment.options)
        schedule = Schedule.of(args, len(rows))
        effort = {
            "steps": schedule.steps,
            "utterances_per_step": schedule.per_step,
            "hours_heard": amount_heard(treatment.options.get("order"), schedule, durations_s) / 3600,
            "seconds": None if resumed else time.monotonic() - started,
        }
        metrics = self.write(
            folder,
            method.variant,
            recogniser,
            baseline_losses if method.variant in COMPONENTS else losses,
            weights=treatment.table,
            compared=compared,
            details={"parameters": describe_method(method, rows), "training": effort},
        )
        return Run(folder, metrics, rows.assign(weight=weights) if method.scored_by or weights.ne(1).any() else None)

    def write(
        self,
        folder: Path,
        variant: str,
        recogniser: Recogniser,
        losses: pd.DataFrame,
        *,
        weights: pd.DataFrame | None = None,
        compared: Mapping[str, Any] | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Evaluate a trained model, finish its run folder, release the model, and give the metrics.

        `weights` are even by default. `compared` joins metrics.json, and `details` run.json.
        """
        args, rows, record = self.prepared.arguments(folder), self.tuning.train.rows, self.prepared.record
        evaluations = self.tuning.evaluate(recogniser, args)
        metrics = {
            **{split: each.metrics for split, each in evaluations.items()},
            "variant": variant,
            **(compared or {}),
            "datasets": [{key: each[key] for key in ("name", "synthetic")} for each in record["datasets"]],
            "normalisation": NORMALISATION,
        }
        trained_on = {
            "utterances": len(rows),
            "hours": self.tuning.train.features.hours,
            "languages": self.tuning.language_tokens,
        }

        @surfacing_interruptions()  # as an error that the other processes can be told of
        def write_files() -> None:
            if self.keep_model:
                recogniser.save(folder)
            write_json(folder / run_folder.METRICS_FILE, metrics)
            run_folder.write_predictions(folder / run_folder.PREDICTIONS_FILE, evaluations)
            run_folder.write_table(folder / run_folder.WEIGHTS_FILE, even_weights(rows) if weights is None else weights)
            run_folder.write_table(folder / run_folder.LOSSES_FILE, losses)
            run_folder.finish(folder, {"variant": variant, **record, "trained_on": trained_on, **(details or {})})
            run_folder.tidy(folder, args)

        on_main_process(write_files)
        self.tuning.release(recogniser)
        return metrics
