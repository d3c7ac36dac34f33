"""One run, from datasets to a run folder: the baseline, its learnability, the weights, and the weighted run."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from datasets import Dataset

from quasr_hf import __version__
from quasr_hf.corpus.utterance import TRAIN, short_hash
from quasr_hf.dataset.demo import default_dataset
from quasr_hf.dataset.folder import OpenedDataset, open_dataset
from quasr_hf.dataset.weights import ID, reliability_table, weight_table
from quasr_hf.errors import QuasrError
from quasr_hf.files import write_json
from quasr_hf.processes import on_main_process
from quasr_hf.recognition.evaluation import HELD_OUT_SPLITS
from quasr_hf.recognition.metrics import NORMALISATION
from quasr_hf.recognition.speech import read_rows
from quasr_hf.scores.scorers import PRESET_SCORERS
from quasr_hf.training import run_folder
from quasr_hf.training.callback import learnability_by_id
from quasr_hf.training.methods import BASELINE, DEFAULT_VARIANT, check_variant
from quasr_hf.training.settings import check_request, resolve_settings, training_arguments
from quasr_hf.training.supervision import advising_on_memory
from quasr_hf.training.trainer import require_weights_to_matter, utterances_per_step
from quasr_hf.training.tuning import Tuning
from quasr_hf.weighting import AUTO, components_of

logger = logging.getLogger(__name__)

_LIBRARIES = ("torch", "transformers", "peft", "accelerate", "datasets")
# These change what is shown or where it is sent, and nothing that is learnt.
_COSMETIC = ("logging_", "log_", "disable_tqdm", "report_to", "run_name", "hub_", "trackio_", "project")


@dataclass(frozen=True)
class Run:
    folder: Path
    metrics: dict[str, Any]  # as in metrics.json
    weights: pd.DataFrame | None  # the train rows with their weights; None for a baseline


def train(
    dataset: str | Path | Sequence[str | Path] = (),
    *,
    variant: str = DEFAULT_VARIANT,
    preset: str = "default",
    output_dir: str | Path | None = None,
    accept_scores: bool = False,
    evaluate_untuned: bool = False,
    **flags: Any,
) -> Run:
    """`quasr train`. The flags are the fields of `Recipe` and of `Seq2SeqTrainingArguments`."""
    check_variant(variant)
    check_request(preset, flags)
    names = [dataset] if isinstance(dataset, str | Path) else list(dataset) or [default_dataset()]
    datasets = [open_dataset(name) for name in names]
    recipe, settings = resolve_settings(preset, datasets, flags)
    if Path(recipe.model).is_dir():
        recipe = replace(recipe, model=str(Path(recipe.model).resolve()))  # so the run loads from anywhere
    args = training_arguments(settings, str(run_folder.RUNS))
    rows = _read_splits(datasets)
    if variant != BASELINE:
        _check_weighting(rows[TRAIN], variant, args, paper_scorers_only=preset == "paper" and not accept_scores)

    learning = {name: value for name, value in settings.items() if not name.startswith(_COSMETIC)}
    learning |= {**asdict(recipe), "seed": args.seed, "processes": args.world_size}
    request = {**learning, "data": [each.content_hash for each in datasets], "version": __version__}
    record = {
        "preset": preset,
        "settings": learning,
        "baseline_key": short_hash(json.dumps(request, sort_keys=True)),
        "datasets": list(map(_describe, names, datasets)),
        "versions": {"quasr_hf": __version__, **{library: version(library) for library in _LIBRARIES}},
    }
    name = "-".join([*(Path(each.name).name for each in datasets), variant])
    wanted = Path(output_dir) if output_dir else None
    with (
        run_folder.claimed_folder(wanted, name, {**request, "variant": variant}) as folder,
        advising_on_memory(args),
    ):
        logger.info("Training %s on %s, into %s.", recipe.model, ", ".join(map(_label, datasets)), folder)
        stages = _Stages(Tuning(recipe, datasets, rows, args.device), settings, record)
        return stages.run(folder, variant, evaluate_untuned)


def _read_splits(datasets: Sequence[OpenedDataset]) -> dict[str, pd.DataFrame]:
    for dataset in datasets:
        if not len(dataset.splits.get(TRAIN, ())):
            raise QuasrError(f"{dataset.name} has no train rows. Build it from a source that has some.")
    tables = {split: read_rows(datasets, split) for split in (TRAIN, *HELD_OUT_SPLITS)}
    return {split: table for split, table in tables.items() if len(table)}


def _scores_of(rows: pd.DataFrame) -> Dataset:
    return Dataset.from_pandas(rows.filter(regex=r"^(id|language|trust|[qta]_(raw|word|ctc))$"), preserve_index=False)


def _check_weighting(rows: pd.DataFrame, variant: str, args: Any, paper_scorers_only: bool) -> None:
    """All that would otherwise stop the run after its baseline."""
    reliability_table(_scores_of(rows), variant)
    require_weights_to_matter(args)
    epochs = args.max_steps * utterances_per_step(args) / len(rows) if args.max_steps > 0 else args.num_train_epochs
    if (epochs < 1 or args.dataloader_drop_last) and variant != AUTO:
        raise QuasrError(
            f"Learnability needs a loss for each of the {len(rows):,} train utterances, so the baseline must "
            "last an epoch and drop none. Raise --max_steps or --num_train_epochs, "
            "and leave out --dataloader_drop_last."
        )
    for component, expected in zip("QA", PRESET_SCORERS["paper"], strict=True):
        if paper_scorers_only and component in ("A" if variant == AUTO else components_of(variant)):
            used = set(rows.get(f"{component.lower()}_scorer", ["an unknown scorer"]))
            if used != {expected}:
                raise QuasrError(
                    f"The paper preset expects {component} from {expected}, and this data has it from "
                    f"{', '.join(sorted(map(str, used)))}. Build with --preset paper, or pass --accept-scores."
                )


def _describe(name: str | Path, dataset: OpenedDataset) -> dict[str, Any]:
    return {
        "name": dataset.name,
        "folder": str(Path(name).resolve()) if Path(name).is_dir() else None,  # never uploaded
        "synthetic": dataset.synthetic,
        "content_hash": dataset.content_hash,
        "scorers": dict(dataset.description.scorers),
        "access": dataset.access,
    }


def _label(dataset: OpenedDataset) -> str:
    return f"{dataset.name} (synthetic speech)" if dataset.synthetic else dataset.name


@dataclass(frozen=True)
class _Stages:
    tuning: Tuning
    settings: Mapping[str, Any]
    record: Mapping[str, Any]

    def run(self, folder: Path, variant: str, evaluate_untuned: bool) -> Run:
        compared = {"untuned": self._untuned(folder)} if evaluate_untuned else {}
        if variant == BASELINE:
            return Run(folder, self._train_into(folder, BASELINE, compared), None)

        # auto needs no baseline, and is compared with one only if it is there already.
        baseline = on_main_process(lambda: run_folder.find_baseline(folder, self.record["baseline_key"]))
        if baseline:
            logger.info("Reusing the baseline in %s: it has the same data, settings and seed.", baseline)
        elif variant != AUTO:
            self._train_into(baseline := folder / run_folder.BASELINE_FOLDER, BASELINE, {})
        rows, losses = self.tuning.train.rows, None
        if found := baseline:
            baseline_metrics = on_main_process(lambda: run_folder.read_metrics(found))
            compared[BASELINE] = {split: baseline_metrics[split] for split in self.tuning.held_out}
            if variant != AUTO:
                losses = on_main_process(lambda: run_folder.read_losses(found, rows[ID]))
        weights = weight_table(_scores_of(rows), variant, None if losses is None else learnability_by_id(losses))
        metrics = self._train_into(folder, variant, compared, weights, losses)
        return Run(folder, metrics, rows.assign(weight=weights["weight"]))

    def _untuned(self, folder: Path) -> dict[str, Any]:
        logger.info("Decoding with the untuned model.")
        args = training_arguments(self.settings, str(folder))
        return {split: each.metrics for split, each in self.tuning.evaluate(self.tuning.untuned(), args).items()}

    def _train_into(
        self,
        folder: Path,
        variant: str,
        compared: Mapping[str, Any],
        weights: pd.DataFrame | None = None,
        baseline_losses: pd.DataFrame | None = None,
    ) -> dict[str, Any]:
        logger.info("Training %s.", "the unweighted baseline" if weights is None else f"with {variant} weights")
        args = training_arguments(self.settings, str(folder / run_folder.CHECKPOINTS_FOLDER))
        examples = self.tuning.examples(None if weights is None else weights["weight"].tolist())
        recogniser, losses = self.tuning.tune(args, examples)
        evaluations = self.tuning.evaluate(recogniser, args)
        rows, features = self.tuning.train.rows, self.tuning.train.features
        metrics = {
            **{split: each.metrics for split, each in evaluations.items()},
            "variant": variant,
            **compared,
            "datasets": [{key: each[key] for key in ("name", "synthetic")} for each in self.record["datasets"]],
            "normalisation": NORMALISATION,
        }
        trained_on = {
            "utterances": len(rows),
            "hours": features.hours,
            "languages": self.tuning.language_tokens,
        }

        def write() -> None:
            recogniser.save(folder)
            write_json(folder / run_folder.METRICS_FILE, metrics)
            run_folder.write_predictions(folder / run_folder.PREDICTIONS_FILE, evaluations)
            even = rows[[ID]].assign(reliability=1.0, learnability=1.0, utility=1.0, weight=1.0)
            run_folder.write_table(folder / run_folder.WEIGHTS_FILE, even if weights is None else weights)
            logged = losses if baseline_losses is None else baseline_losses
            run_folder.write_table(folder / run_folder.LOSSES_FILE, logged)
            run_folder.finish(folder, {"variant": variant, **self.record, "trained_on": trained_on})
            if args.save_strategy == "no":
                run_folder.remove_checkpoints(folder)

        on_main_process(write)
        self.tuning.release(recogniser)
        return metrics
