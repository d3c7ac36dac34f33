"""All that is settled before training: the data, the settings, the record of both, and the folder."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import pandas as pd

from quasr_hf import __version__
from quasr_hf.corpus.utterance import TRAIN, short_hash
from quasr_hf.dataset.demo import default_dataset
from quasr_hf.dataset.folder import OpenedDataset, open_dataset
from quasr_hf.errors import QuasrError
from quasr_hf.files import surfacing_interruptions
from quasr_hf.processes import on_main_process
from quasr_hf.recognition.evaluation import HELD_OUT_SPLITS
from quasr_hf.recognition.speech import read_rows
from quasr_hf.training import run_folder
from quasr_hf.training.fitted_defaults import epochs_for, fitted_defaults
from quasr_hf.training.further_text import read_further_text
from quasr_hf.training.settings import Recipe, check_request, resolve_settings, training_arguments
from quasr_hf.training.supervision import advising_on_memory
from quasr_hf.training.tuning import MODEL_LABELLED, Tuning

logger = logging.getLogger(__name__)

_LIBRARIES = ("torch", "transformers", "peft", "accelerate", "datasets")
# These change what is shown or where it is sent, and nothing that is learnt.
COSMETIC = ("logging_", "log_", "disable_tqdm", "report_to", "run_name", "hub_", "trackio_", "project")


@dataclass(frozen=True)
class Preparation:
    names: Sequence[str | Path]  # the datasets as the user gave them
    datasets: Sequence[OpenedDataset]
    rows: Mapping[str, pd.DataFrame]  # by split, without the empty ones
    preset: str
    recipe: Recipe
    settings: Mapping[str, Any]  # the stock arguments
    further_text: Mapping[str, Sequence[str]]  # by language

    @classmethod
    def of(cls, dataset: str | Path | Sequence[str | Path], preset: str, flags: Mapping[str, Any]) -> Self:
        """The flags are `text`, and the fields of `Recipe` and of `Seq2SeqTrainingArguments`."""
        flags = dict(flags)
        text = flags.pop("text", ())
        check_request(preset, flags)
        names = [dataset] if isinstance(dataset, str | Path) else list(dataset) or [default_dataset()]
        datasets = [open_dataset(name) for name in names]
        rows = read_splits(datasets)
        further_text = read_further_text(text, rows)
        fit = partial(fitted_defaults, datasets, rows[TRAIN]) if preset == "default" else None
        recipe, settings = resolve_settings(preset, datasets, flags, fit)
        if further_text and not recipe.is_guided:
            logger.warning("--text is not used: text guides only a beam search over character targets.")
        if Path(recipe.model).is_dir():
            recipe = replace(recipe, model=str(Path(recipe.model).resolve()))  # so the run loads from anywhere
        return cls(names, datasets, rows, preset, recipe, settings, further_text)

    def with_model_labels(self, added: Sequence[tuple[Path, OpenedDataset]]) -> Self:
        """With more train rows, from these folders. The default epochs fall as they do for a larger corpus."""
        datasets = [*self.datasets, *(dataset for _, dataset in added)]
        train = read_rows(datasets, TRAIN)
        train[MODEL_LABELLED] = train["dataset"] >= len(self.datasets)
        epochs = self.settings["num_train_epochs"]
        if epochs == epochs_for(len(self.rows[TRAIN])):
            epochs = epochs_for(len(train))
        return replace(
            self,
            names=[*self.names, *(folder for folder, _ in added)],
            datasets=datasets,
            rows={**self.rows, TRAIN: train},
            settings={**self.settings, "num_train_epochs": epochs},
        )

    def with_seed(self, seed: int) -> Self:
        return replace(self, settings={**self.settings, "seed": seed})

    def arguments(self, folder: Path) -> Any:
        """Fresh `Seq2SeqTrainingArguments`, which keep their checkpoints in this run folder."""
        return training_arguments(self.settings, str(folder / run_folder.CHECKPOINTS_FOLDER))

    @cached_property
    def args(self) -> Any:
        """For reading the seed, device, batch and so on. A trainer needs `arguments`."""
        return self.arguments(run_folder.RUNS)

    @property
    def label(self) -> str:
        return ", ".join(each.name + " (synthetic speech)" * each.synthetic for each in self.datasets)

    @property
    def _learning(self) -> dict[str, Any]:
        learning = {name: value for name, value in self.settings.items() if not name.startswith(COSMETIC)}
        if self.further_text:
            learning["text"] = short_hash(json.dumps(self.further_text))
        return learning | {**asdict(self.recipe), "seed": self.args.seed, "processes": self.args.world_size}

    @property
    def request(self) -> dict[str, Any]:
        """All that decides what an unweighted run learns."""
        return {**self._learning, "data": [each.content_hash for each in self.datasets], "version": __version__}

    @cached_property
    def record(self) -> dict[str, Any]:
        """What run.json says of the data and settings."""
        return {
            "preset": self.preset,
            "settings": self._learning,
            "baseline_key": short_hash(json.dumps(self.request, sort_keys=True)),
            "datasets": list(map(_describe, self.names, self.datasets, strict=True)),
            "versions": {"quasr_hf": __version__, **{library: version(library) for library in _LIBRARIES}},
        }

    @contextmanager
    def claim(self, output_dir: str | Path | None, name: str, details: Mapping[str, Any]) -> Iterator[Path]:
        """The run folder, locked for the block. Without `output_dir` it is runs/DATASET-NAME.

        `details` is what else decides the result, such as the variant: earlier work is taken up only if they match.
        The run in it may be finished already.
        """
        full_name = "-".join([*(Path(each.name).name for each in self.datasets), name])
        wanted = Path(output_dir) if output_dir else None
        with (
            surfacing_interruptions(),
            run_folder.claimed_folder(wanted, full_name, {**self.request, **details}) as folder,
            advising_on_memory(self.args),
        ):
            yield folder
            on_main_process(lambda: run_folder.tidy(folder, self.args))

    def tuning(self) -> Tuning:
        """Load the model and compute the features. They serve any seed and any method."""
        return Tuning(self.recipe, self.datasets, self.rows, self.args.device, self.further_text)


def read_splits(datasets: Sequence[OpenedDataset]) -> dict[str, pd.DataFrame]:
    for dataset in datasets:
        if not len(dataset.splits.get(TRAIN, ())):
            raise QuasrError(f"{dataset.name} has no train rows. Build it from a source that has some.")
    tables = {split: read_rows(datasets, split) for split in (TRAIN, *HELD_OUT_SPLITS)}
    return {split: table for split, table in tables.items() if len(table)}


def _describe(name: str | Path, dataset: OpenedDataset) -> dict[str, Any]:
    return {
        "name": dataset.name,
        "folder": str(Path(name).resolve()) if Path(name).is_dir() else None,  # never uploaded
        "synthetic": dataset.synthetic,
        "content_hash": dataset.content_hash,
        "scorers": dict(dataset.description.scorers),
        "access": dataset.access,
    }
