"""A `Seq2SeqTrainer` whose loss is eq. 11."""

import copy
import inspect
import logging
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast, gather_object
from torch import Tensor, nn
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments

from quasr_hf.dataset.weights import ID, WEIGHT
from quasr_hf.errors import QuasrError
from quasr_hf.training.batches import PACKED, WINDOWS, BatchFinisher, EpochRandom, PackedBatch
from quasr_hf.training.callback import SampleLossCallback
from quasr_hf.training.fast import FastWhisper, obstacle_to_fast_step
from quasr_hf.training.graphs import GraphedStep, Step
from quasr_hf.training.loss import IGNORED, focal_factors, token_counts, token_losses, utterance_losses, weighted_loss
from quasr_hf.training.orders import Order, OrderSampler, Schedule, utterances_per_step
from quasr_hf.training.rows import ROWS, NumberedCollator, NumberedRows, read_ids_and_weights
from quasr_hf.training.superloss import SuperLoss
from quasr_hf.whisper.hardware import precision_of
from quasr_hf.whisper.packing import send
from quasr_hf.whisper.window import limited_to_windows

logger = logging.getLogger(__name__)


class WeightedSeq2SeqTrainer(Seq2SeqTrainer):
    """Takes `Seq2SeqTrainer`'s arguments, and weights each train row by its `sample_weight` column.

    unweighted: train with equal weights. Without it, or a SampleLossCallback, a missing column is an error.
    fast: use the fast step where it applies, and the short window.
    cuda_graphs: on a GPU, replay the fast step as CUDA graphs.
    short_window: let the encoder hear each clip without its padding to 30 s. By default, as `fast`.
    token_ids: restrict the softmax to these tokens in training. They must cover every label.
    focal_gamma: above 0, train with focal loss.
    superloss_lambda: multiply the weights by SuperLoss's confidences, with this regularisation.
    order: which rows each epoch holds, such as a `Curriculum`. By default, as the stock trainer's.
    """

    loss_is_scaled_for_ga = True

    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        *stock_arguments: Any,
        unweighted: bool = False,
        fast: bool = False,
        cuda_graphs: bool = True,
        short_window: bool | None = None,
        token_ids: Sequence[int] | None = None,
        focal_gamma: float = 0.0,
        superloss_lambda: float | None = None,
        order: Order | None = None,
        **stock_keywords: Any,
    ) -> None:
        super().__init__(model, _as_seq2seq_arguments(args, fast), *stock_arguments, **stock_keywords)
        if self.compute_loss_func is not None:
            raise QuasrError("This trainer's loss is eq. 11, so it takes no compute_loss_func. Remove it.")
        self.unweighted, self.cuda_graphs = unweighted, cuda_graphs
        self.fast = fast and self._fast_step_applies()
        self.short_window = (fast if short_window is None else short_window) and self._window_can_be_cut()
        self.token_ids = token_ids
        self._kept_tokens = None if token_ids is None else torch.tensor(sorted(token_ids), device=self.args.device)
        self.focal_gamma, self.order = focal_gamma, order
        self.superloss = None if superloss_lambda is None else SuperLoss(superloss_lambda, self.args.device)
        if self.superloss:
            require_weights_to_matter(self.args)
        self._step_is_one_pass = self.fast and self.args.gradient_accumulation_steps == self.args.world_size == 1
        self.random = EpochRandom(self.args.seed)
        self._fast_model: FastWhisper | None = None
        self._fast_step: Step
        self._utterance_losses = torch.empty(0)  # left by compute_loss for training_step
        self.add_callback(self.random)

    def _fast_step_applies(self) -> bool:
        obstacle = obstacle_to_fast_step(self.model, self.args)
        if self.optimizer is not None or self.optimizer_cls_and_kwargs is not None:
            obstacle = "the optimiser was made outside the trainer"
        if obstacle:
            logger.warning("Using the plain training step, not the fast one: %s.", obstacle)
        return obstacle is None

    def _graphs_apply(self) -> bool:
        if not self.cuda_graphs or self.args.device.type != "cuda":
            return False
        if type(self).compute_loss is not WeightedSeq2SeqTrainer.compute_loss:
            logger.warning("Not using CUDA graphs: a replay would skip the Python of an overridden compute_loss.")
            return False
        return True

    def _window_can_be_cut(self) -> bool:
        config = self.model.config
        possible = config.model_type == "whisper" and not config.apply_spec_augment and self.args.n_gpu <= 1
        if not possible:
            logger.warning(
                "Keeping the full window: the short one needs Whisper, no SpecAugment and one GPU a process."
            )
        return possible

    @property
    def _has_own_method(self) -> bool:
        return bool(self.focal_gamma or self.superloss or self.order)

    def _loss_logs(self) -> list[SampleLossCallback]:
        return [each for each in self.callback_handler.callbacks if isinstance(each, SampleLossCallback)]

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        for log in self._loss_logs():
            named = isinstance(resume_from_checkpoint, str | Path)
            log.resume_folder = Path(resume_from_checkpoint).parent if named else None
        try:
            return super().train(resume_from_checkpoint, *args, **kwargs)
        finally:
            if self.fast:
                self.model_wrapped = self.model

    def _get_dataloader(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        """The stock loader over numbered rows, so that ids and weights need not pass through the collator."""
        finish = None
        if kwargs.get("is_training"):
            self._ids, self._weights = self._checked_ids_and_weights(dataset)
            finish = BatchFinisher(self.model.config, self.short_window, self.fast, self.random, self.token_ids)
        elif isinstance(dataset, torch.utils.data.IterableDataset):
            return super()._get_dataloader(dataset, *args, **kwargs)
        sampler = kwargs["sampler_fn"]
        kwargs["sampler_fn"] = lambda _: sampler(dataset)
        base = self.model.get_base_model() if hasattr(self.model, "get_base_model") else self.model
        inputs = {*inspect.signature(base.forward).parameters, "label", "label_ids", *self.label_names}
        rows = NumberedRows(dataset, inputs if self.args.remove_unused_columns else None)
        collator: Any = self.data_collator  # type: ignore[has-type]
        self.data_collator = NumberedCollator(collator, finish)
        try:
            return super()._get_dataloader(rows, *args, **kwargs)
        finally:
            self.data_collator = collator

    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        if self.order is None:
            return super()._get_train_sampler(train_dataset)
        return OrderSampler(self.order, Schedule.of(self.args, len(self._ids)), lambda: int(self.state.epoch or 0))

    def _checked_ids_and_weights(self, dataset: Any) -> tuple[list[Any], np.ndarray]:
        ids, weights = read_ids_and_weights(dataset)
        if weights is None and not (self.unweighted or self._loss_logs() or self._has_own_method):
            raise QuasrError(
                f"The train dataset has no {WEIGHT} column; a map with remove_columns drops it. Call "
                "add_weights after the map, or attach a SampleLossCallback or pass unweighted=True "
                "to train with equal weights."
            )
        if weights is None or self.unweighted:
            return ids, np.ones(len(ids), dtype=np.float32)
        require_weights_to_matter(self.args)
        return ids, weights.astype(np.float32)

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> tuple[list[dict[str, Any]], Tensor]:
        """An optimiser step's batches, and eq. 11's denominator over all of them on all processes."""
        batches = [batch for _, batch in zip(range(num_batches), epoch_iterator, strict=False)]
        for batch in batches:
            rows = batch[ROWS]
            weights = self._weights[rows.numbers]
            if batch is batches[-1] and (genuine := self._genuine_rows_in_last_batch()) is not None:
                weights[genuine:] = 0
                batch[ROWS] = replace(rows, numbers=rows.numbers[:genuine])
            batch[WEIGHT] = torch.from_numpy(weights)
        if self.superloss and batches and not self._step_is_one_pass:
            self._apply_superloss_ahead(self.superloss, batches)
        weighted_tokens = sum(float(batch[WEIGHT].numpy() @ batch[ROWS].token_counts) for batch in batches)
        return batches, self.accelerator.reduce(send(torch.tensor(float(weighted_tokens)), device), "sum")

    def _apply_superloss_ahead(self, superloss: SuperLoss, batches: list[dict[str, Any]]) -> None:
        """Its threshold and eq. 11's denominator cover the whole step, so a step in parts needs its losses first."""
        own = [
            (loss, tokens > 0 and number < len(batch[ROWS].numbers))
            for batch in batches
            for number, (loss, tokens) in enumerate(zip(self._losses_of(batch), batch[ROWS].token_counts, strict=True))
        ]
        by_process = gather_object([own])
        losses, counted = zip(*(row for rows in by_process for row in rows), strict=True)
        confidences = superloss.step(*(torch.tensor(each, device=self.args.device) for each in (losses, counted))).cpu()
        first = sum(map(len, by_process[: self.args.process_index]))
        for batch in batches:
            batch[WEIGHT] *= confidences[first : first + len(batch[WEIGHT])]
            first += len(batch[WEIGHT])

    @torch.no_grad()
    def _losses_of(self, batch: dict[str, Any]) -> list[float]:
        """Each utterance's loss, as its training pass will find it."""
        inputs = {key: value for key, value in batch.items() if key not in (ROWS, WINDOWS)}
        if PACKED in inputs:
            inputs[PACKED] = inputs[PACKED].sent_to(self.args.device)
        model = self.model_wrapped if self.fast else self.model
        with limited_to_windows(self.model, batch[WINDOWS]) if WINDOWS in batch else nullcontext():
            WeightedSeq2SeqTrainer.compute_loss(self, model.train(), self._prepare_inputs(inputs))
        return self._utterance_losses.tolist()

    def _genuine_rows_in_last_batch(self) -> int | None:
        """Accelerate evens out the processes' last batches of an epoch with repeats, which must not count."""
        state = self.accelerator.gradient_state
        if self.args.world_size == 1 or not state.end_of_dataloader or state.remainder <= 0:
            return None
        share = self._train_batch_size // (self.args.world_size if self.accelerator.split_batches else 1)
        return max(0, state.remainder - self.args.process_index * share)

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        """Eq. 11. In training `num_items_in_batch` is its denominator; without one, this batch's is used."""
        if WEIGHT not in inputs and ROWS in inputs:  # a batch straight from the train loader
            inputs = {**inputs, WEIGHT: torch.from_numpy(self._weights[inputs[ROWS].numbers]).to(self.args.device)}
        if PACKED in inputs:
            batch = inputs[PACKED]
            outputs = logits = model(batch)
            labels, rows, weights = batch.labels, batch.rows, inputs[WEIGHT]
        else:
            outputs = model(**_model_inputs(inputs))
            logits, labels = outputs["logits"].flatten(0, 1), inputs["labels"].flatten()
            utterances, length = inputs["labels"].shape
            rows = torch.arange(utterances, device=labels.device).repeat_interleave(length)
            weights = inputs.get(WEIGHT, torch.ones(utterances, device=labels.device))
            if model.training and self._kept_tokens is not None:
                logits = logits[:, self._kept_tokens]
        if model.training and self._kept_tokens is not None:
            labels = torch.where(labels == IGNORED, IGNORED, torch.searchsorted(self._kept_tokens, labels))

        plain, smoothed = token_losses(logits, labels, self.args.label_smoothing_factor)
        self._utterance_losses = utterance_losses(plain.detach(), labels, rows, len(weights))
        if model.training and self.focal_gamma:
            smoothed = smoothed * focal_factors(plain, self.focal_gamma)
        if model.training and self.superloss and self._step_is_one_pass:
            counted = token_counts(labels, rows, len(weights)) > 0
            weights, num_items_in_batch = weights * self.superloss.step(self._utterance_losses, counted), None
        token_weights = weights[rows]
        if model.training and num_items_in_batch is not None:
            # The processes' gradients are averaged, and eq. 11 needs their sum.
            loss = weighted_loss(smoothed, token_weights, num_items_in_batch) * self.args.world_size
        else:
            loss = weighted_loss(smoothed, token_weights, (token_weights * (labels != IGNORED)).sum())
        return (loss, outputs) if return_outputs else loss

    def training_step(self, model: nn.Module, inputs: dict[str, Any], num_items_in_batch: Any = None) -> Tensor:
        inputs = dict(inputs)
        rows, windows = inputs.pop(ROWS, None), inputs.pop(WINDOWS, None)
        if isinstance(model, FastWhisper):
            loss, losses = self._fast_step(inputs[PACKED], inputs[WEIGHT], num_items_in_batch)
            if self.args.world_size > 1 and self.accelerator.sync_gradients:
                for gradient in model.gradients():
                    gradient.copy_(self.accelerator.reduce(gradient, "mean"))
        elif windows:
            loss, losses = self._windowed_step(model, inputs, windows, num_items_in_batch)
        else:
            loss, losses = super().training_step(model, inputs, num_items_in_batch), self._utterance_losses
        for log in self._loss_logs() if rows else ():
            ids = [self._ids[number] for number in rows.numbers]
            log.record(ids, self.state.global_step + 1, losses[: len(ids)])
        return loss

    def _windowed_step(
        self, model: nn.Module, inputs: dict[str, Tensor], windows: list[int], weighted_tokens: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The plain step. Clips far longer than the rest go apart, or the whole batch would be padded to them."""
        is_long = np.array(windows) > 3 * np.median(windows)
        parts = [np.flatnonzero(part).tolist() for part in (is_long, ~is_long) if part.any()]
        loss, losses = torch.zeros((), device=self.args.device), torch.zeros(len(windows), device=self.args.device)
        for rows in parts:
            own_windows = [windows[row] for row in rows]
            own = {key: value[rows] for key, value in inputs.items()}
            own["input_features"] = own["input_features"][..., : max(own_windows)]
            syncing = nullcontext() if rows is parts[-1] else self.accelerator.no_sync(model)
            # Around the backward pass too, in which activation checkpointing repeats the forward one.
            with syncing, limited_to_windows(self.model, own_windows):
                loss += super().training_step(model, own, weighted_tokens)
            losses[rows] = self._utterance_losses
        return loss, losses

    def _packed_step(
        self, model: FastWhisper, batch: PackedBatch, weights: Tensor, weighted_tokens: Tensor
    ) -> tuple[Tensor, Tensor]:
        inputs = {PACKED: batch.sent_to(self.args.device), WEIGHT: send(weights, self.args.device)}
        loss = super().training_step(model, inputs, weighted_tokens)
        return loss, self._utterance_losses

    def create_optimizer(self, model: Any = None) -> Any:
        """The training loop steps `model_wrapped`, so this is where the fast model takes the stock one's place."""
        if not self.fast:
            return super().create_optimizer(model)
        if self._fast_model is None or self.optimizer is None:  # type: ignore[has-type]
            self._fast_model = FastWhisper(self.model, precision_of(self.args), self._kept_tokens)
            broadcast([parameter.data for parameter in self._fast_model.parameters()])
            self._fast_step = partial(self._packed_step, self._fast_model)
            if self._graphs_apply():
                self._fast_step = GraphedStep(self._fast_step, self.args.device)
        self.model_wrapped = self._fast_model
        return super().create_optimizer(self._fast_model)

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self.superloss and self.args.should_save:
            self.superloss.save(Path(output_dir))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if self.superloss and checkpoint:
            self.superloss.load(Path(checkpoint))

    def prediction_step(self, model: nn.Module, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Evaluation is unweighted, and `generate` refuses keys that it does not know."""
        return super().prediction_step(model, _model_inputs(inputs), *args, **kwargs)


def require_weights_to_matter(args: Any) -> None:
    if utterances_per_step(args) == 1:
        raise QuasrError(
            "With one utterance in each optimiser step, eq. 11 cancels its weight. "
            "Raise per_device_train_batch_size or gradient_accumulation_steps."
        )


def _model_inputs(inputs: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in inputs.items() if key not in (ID, WEIGHT, ROWS)}


def _as_seq2seq_arguments(args: Any, fast: bool) -> Any:
    """The user's arguments, which may be plain `TrainingArguments`, as `Seq2SeqTrainer` needs them."""
    args = args or Seq2SeqTrainingArguments()
    if isinstance(args, Seq2SeqTrainingArguments) and not fast:
        return args
    args = copy.copy(args)
    for field in fields(Seq2SeqTrainingArguments):
        if not hasattr(args, field.name):
            setattr(args, field.name, field.default)
    if fast:
        args.logging_nan_inf_filter = False  # it waits for the GPU at every step
    return args
