"""What a run is asked to do: the recipe, the two presets, and the order in which flags override them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import torch
from transformers import Seq2SeqTrainingArguments

from quasr_hf.dataset.folder import OpenedDataset
from quasr_hf.errors import QuasrError
from quasr_hf.processes import own_device
from quasr_hf.whisper.hardware import compute_dtype

BATCH_SIZE = 16  # over all processes


def _option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class Recipe:
    """What `Seq2SeqTrainingArguments` has no field for. The defaults are the default preset's."""

    model: str = _option("openai/whisper-small", "a Whisper model on the Hub, or a folder")
    lora_rank: int = _option(64, "the adapter's rank, and its alpha")
    adapt_encoder_feed_forward: bool = _option(True, "put adapters on the encoder's fc1 and fc2 too")
    short_window: bool = _option(True, "do not pad clips to 30 s")
    character_targets: bool = _option(True, "spell targets one character at a time, where they fit")
    restricted_softmax: bool = _option(True, "keep only the train targets' tokens and the 256 bytes")
    augment: bool = _option(True, "stretch and mask the features afresh each epoch")
    beams: int = _option(8, "the width of the search, which a CTC head and the texts guide; 1 is greedy decoding")
    fast: bool = _option(True, "use the fast step, which computes the same as the plain one")
    cuda_graphs: bool = _option(True, "on a GPU, replay the fast step as CUDA graphs")
    stand_in: str = _option("", "the Whisper language that stands for each of ours, as in llp=mi,erk=sw")

    def __post_init__(self) -> None:
        if self.lora_rank < 1 or self.beams < 1:
            raise QuasrError("--lora_rank and --beams must be 1 or more.")
        if not all("=" in pair for pair in filter(None, self.stand_in.split(","))):
            raise QuasrError(f'Write --stand_in as pairs such as llp=mi,erk=sw, not "{self.stand_in}".')

    @property
    def is_guided(self) -> bool:
        """Over Whisper's own tokens, an hour of speech gives a CTC head and n-grams that do harm."""
        return self.beams > 1 and self.character_targets and self.restricted_softmax

    @property
    def stand_ins(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in filter(None, self.stand_in.split(",")))
        return {ours.strip(): theirs.strip() for ours, _, theirs in pairs}


_BOTH_PRESETS = {
    "num_train_epochs": 16,
    "lr_scheduler_type": "cosine",
    "warmup_steps": 0.05,
    "logging_strategy": "epoch",
    "logging_nan_inf_filter": False,  # it would hide a diverging run
    "save_strategy": "no",  # a run saves a checkpoint every few minutes by itself
    "save_total_limit": 2,
    "dataloader_pin_memory": False,
    "report_to": "none",
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {**_BOTH_PRESETS, "learning_rate": 1e-3, "label_smoothing_factor": 0.1},
    "paper": {
        **_BOTH_PRESETS,
        "learning_rate": 1e-4,
        "adapt_encoder_feed_forward": False,
        "short_window": False,
        "character_targets": False,
        "restricted_softmax": False,
        "augment": False,
        "beams": 1,
    },
}
# A flag such as --logging_steps would do nothing under the presets' strategies.
_IMPLIED = {"logging_steps": "logging_strategy", "save_steps": "save_strategy", "eval_steps": "eval_strategy"}
# A dataset may come from anyone, so it may set how to learn, but not where files, logs or data go.
_CORPUS_MAY_SET = {each.name for each in fields(Recipe)} | {
    *("num_train_epochs", "max_steps", "learning_rate", "lr_scheduler_type", "warmup_steps", "weight_decay"),
    *(
        "per_device_train_batch_size",
        "gradient_accumulation_steps",
        "label_smoothing_factor",
        "max_grad_norm",
    ),
    "seed",
}


def check_request(preset: str, flags: Mapping[str, Any]) -> None:
    if preset not in PRESETS:
        raise QuasrError(f'There is no preset "{preset}". Choose {" or ".join(PRESETS)}.')
    if flags.get("push_to_hub"):
        raise QuasrError(
            "--push_to_hub would skip the checks on access and privacy. Train, then run: quasr push RUN REPO_ID"
        )
    if flags.get("resume_from_checkpoint"):
        raise QuasrError("--resume_from_checkpoint is not needed: repeat the command, and the run goes on.")
    if flags.get("train_sampling_strategy", "random") not in ("random", "sequential"):
        raise QuasrError("Clips are packed without padding, so grouping by length gains nothing. Leave that flag out.")
    known = {each.name for kind in (Recipe, Seq2SeqTrainingArguments) for each in fields(kind)}
    if unknown := sorted(flags.keys() - known):
        raise QuasrError(f'There is no training option "{unknown[0]}". See quasr train --help.')


def resolve_settings(
    preset: str,
    datasets: Sequence[OpenedDataset],
    flags: Mapping[str, Any],
    fit: Callable[[Recipe, Mapping[str, Any]], Mapping[str, Any]] | None = None,
) -> tuple[Recipe, dict[str, Any]]:
    """The recipe and the stock arguments. Flags override corpus.yaml, which overrides the preset.

    `fit` gives the preset's settings that depend on the data, from the recipe and what was chosen.
    """
    chosen = {**_corpus_defaults(preset, datasets), **flags}
    implied: dict[str, Any] = {strategy: "steps" for flag, strategy in _IMPLIED.items() if flag in chosen}
    if chosen.get("load_best_model_at_end"):
        implied = {"eval_strategy": "epoch", "save_strategy": "epoch", **implied}
        implied |= {"metric_for_best_model": "cer", "greater_is_better": False}
    settings = {**PRESETS[preset], **_hardware_defaults(chosen), **implied, **chosen}
    if fit:
        settings |= {**fit(_split(settings)[0], chosen), **chosen}
    return _split(settings)


def _split(settings: Mapping[str, Any]) -> tuple[Recipe, dict[str, Any]]:
    stock = dict(settings)
    return Recipe(**{each.name: stock.pop(each.name) for each in fields(Recipe) if each.name in stock}), stock


def _corpus_defaults(preset: str, datasets: Sequence[OpenedDataset]) -> dict[str, Any]:
    """The training defaults that all the datasets share."""
    defaults = [dataset.training_defaults(preset) for dataset in datasets]
    for dataset, own in zip(datasets, defaults, strict=True):
        if refused := sorted(own.keys() - _CORPUS_MAY_SET):
            raise QuasrError(
                f'The corpus.yaml of {dataset.name} sets "{refused[0]}" under training. '
                f"It may set: {', '.join(sorted(_CORPUS_MAY_SET))}."
            )
    return {name: value for name, value in defaults[0].items() if all(own.get(name) == value for own in defaults)}


def _hardware_defaults(chosen: Mapping[str, Any]) -> dict[str, Any]:
    device = torch.device("cpu") if chosen.get("use_cpu") else own_device()
    processes = int(os.environ.get("WORLD_SIZE", "1"))
    defaults = {
        "use_cpu": device.type == "cpu",
        "per_device_train_batch_size": max(1, BATCH_SIZE // processes),
    }
    if "bf16" not in chosen and "fp16" not in chosen:
        dtype = compute_dtype(device)
        defaults |= {"bf16": dtype == torch.bfloat16, "fp16": dtype == torch.float16}
    return defaults


def training_arguments(settings: Mapping[str, Any], output_dir: str) -> Any:
    try:
        arguments = Seq2SeqTrainingArguments(output_dir=output_dir, **settings)
    except (ValueError, TypeError) as error:
        raise QuasrError(f"The training options do not work together: {error}") from error
    if arguments.n_gpu > 1:
        arguments._n_gpu = 1  # DataParallel is slower than one card; accelerate launch uses them all
    return arguments
