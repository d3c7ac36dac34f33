"""The reference models. Each is trained once, scores the train split, and is let go."""

import copy
import logging
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load, save
from safetensors.torch import load_file, save_file
from transformers import TrainerCallback

from quasr_hf.corpus.utterance import short_hash
from quasr_hf.files import written_whole
from quasr_hf.processes import on_main_process
from quasr_hf.sampling.diagnosis import Diagnosis
from quasr_hf.sampling.material import Material
from quasr_hf.sampling.ranking import best_first
from quasr_hf.sampling.trainer import Selection
from quasr_hf.training import run_folder
from quasr_hf.training.callback import SampleLossCallback
from quasr_hf.training.methods import BASELINE
from quasr_hf.training.stages import Stages
from quasr_hf.training.supervision import Supervisor, last_whole_checkpoint
from quasr_hf.weighting import count_up
from quasr_hf.whisper.hardware import precision_of
from quasr_hf.whisper.loading import Recogniser

logger = logging.getLogger(__name__)

_CONTRAST_SHARE, _CONTRAST_RANK, _CONTRAST_EPOCHS = 0.3, 16, 2
_FEWEST_CONTRASTED = 50  # utterances in each subset
_BEST_FILE = "best.safetensors"


def can_contrast(material: Material) -> bool:
    subset = sum(count_up(_CONTRAST_SHARE * len(ids)) for ids in material.domains.values())
    return material.reliability is not None and subset >= _FEWEST_CONTRASTED


def reference_losses(stages: Stages, material: Material, folder: Path) -> list[np.ndarray]:
    """Those of the unweighted baseline, at its epoch of lowest validation loss: later ones memorise wrong labels."""
    key = short_hash(stages.prepared.record["baseline_key"], *(material.dev.rows["id"] if material.dev else ()))
    return material.by_row(_saved(folder, f"reference-{key}", lambda: _train_reference(stages, material, folder)))


def contrast_losses(stages: Stages, material: Material, folder: Path) -> list[np.ndarray]:
    """Those of an adapter trained on each domain's most reliable utterances, less those of one on the least."""

    def contrast() -> np.ndarray:
        logger.info("Training two small adapters for toss, on the most and the least reliable transcripts.")
        return _train_on_end(stages, material, folder, 1) - _train_on_end(stages, material, folder, -1)

    key = short_hash(stages.prepared.record["baseline_key"], *material.train["domain"])
    return material.by_row(_saved(folder, f"contrast-{key}", contrast))


def _saved(folder: Path, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """From this run's folder or one beside it, if it has been computed there."""
    path = folder / f"{name}.safetensors"

    def find() -> np.ndarray | None:
        for found in filter(Path.is_file, [path, *sorted(folder.resolve().parent.glob(f"*/{path.name}"))]):
            logger.info("Reusing the token losses in %s: they are of the same data, settings and seed.", found)
            return load(found.read_bytes())["losses"]
        return None

    def write() -> None:
        with written_whole(path) as partial:
            partial.write_bytes(save({"losses": losses}))

    if (known := on_main_process(find)) is not None:
        return known
    losses = compute()
    on_main_process(write)
    return losses


def _train_losses(material: Material, recogniser: Recogniser, args: Any) -> np.ndarray:
    probe = Diagnosis(material, recogniser, precision_of(args)).train
    return on_main_process(lambda: np.concatenate(probe.losses(range(len(material.train)))))


def _train_reference(stages: Stages, material: Material, folder: Path) -> np.ndarray:
    logger.info("Training the reference model: the unweighted baseline.")
    tuning, args = stages.tuning, stages.prepared.arguments(folder)
    args.output_dir = str(folder / run_folder.CHECKPOINTS_FOLDER / "reference")
    log, best = SampleLossCallback(), _BestEpoch(material)
    trainer = tuning.trainer(args, tuning.examples(), [best, Supervisor(), log])
    best.recogniser = trainer.recogniser
    trainer.train(last_whole_checkpoint(Path(args.output_dir)))
    best.swap()
    losses = _train_losses(material, trainer.recogniser, args)
    best.swap()
    if stages.find_baseline(folder):
        tuning.release(trainer.recogniser)
    else:  # it is paid for, and shows whether sampling has helped
        stages.write(folder / run_folder.BASELINE_FOLDER, BASELINE, tuning.finish(trainer), log.losses)
    return losses


class _BestEpoch(TrainerCallback):
    """Keeps a copy of the adapter from the epoch of lowest validation loss."""

    recogniser: Recogniser

    def __init__(self, material: Material) -> None:
        self._material, self._lowest = material, math.inf
        self._copy: dict[str, torch.Tensor] = {}

    @property
    def _adapter(self) -> dict[str, torch.Tensor]:
        return {name: each.data for name, each in self.recogniser.model.named_parameters() if each.requires_grad}

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if state.global_step and (path := Path(args.output_dir) / _BEST_FILE).is_file():
            self._copy = {name: tensor.clone() for name, tensor in load_file(path).items()}
            self._lowest = float(self._copy.pop("loss"))
        if state.global_step and state.epoch % 1 == 0:  # saved at an epoch's last step, before its loss was taken
            self.on_epoch_end(args, state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if not self._material.dev:
            return
        dev = Diagnosis(self._material, self.recogniser, precision_of(args)).dev
        if (loss := dev.mean_loss(range(len(dev.examples)))) < self._lowest:
            self._lowest, self._copy = loss, {name: each.clone() for name, each in self._adapter.items()}

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._copy and args.should_save:
            with written_whole(Path(args.output_dir) / _BEST_FILE) as partial:
                save_file(self._copy | {"loss": torch.tensor(self._lowest, dtype=torch.float64)}, partial)

    def swap(self) -> None:
        """Exchange the model's adapter with the copy."""
        adapter = self._adapter
        for name, other in self._copy.items():
            self._copy[name] = adapter[name].clone()
            adapter[name].copy_(other)


def _train_on_end(stages: Stages, material: Material, folder: Path, sign: int) -> np.ndarray:
    """Train on each domain's most reliable utterances, or with a sign of -1 on its least."""
    assert material.reliability is not None
    ids = [
        own[place]
        for own in material.domains.values()
        for place in best_first(sign * material.reliability[own])[: count_up(_CONTRAST_SHARE * len(own))]
    ]
    tuning, args = copy.copy(stages.tuning), stages.prepared.arguments(folder)
    tuning.recipe = replace(tuning.recipe, lora_rank=_CONTRAST_RANK)
    args.num_train_epochs, args.save_strategy = _CONTRAST_EPOCHS, "no"
    examples = tuning.examples()
    trainer = tuning.trainer(args, examples)
    trainer.train_dataset = Selection(examples, material.rows_of(ids))
    trainer.train()
    losses = _train_losses(material, trainer.recogniser, args)
    tuning.release(trainer.recogniser)
    return losses
