"""The peers: stock transformers + PEFT at 30 s, the same with an unpadded encoder, and a wav2vec2 alignment."""

from collections.abc import Sequence
from typing import Any

import torch
from datasets import concatenate_datasets
from peft import get_peft_model
from torch.nn.utils.rnn import pad_sequence
from transformers import Seq2SeqTrainer, WhisperProcessor

from quasr_hf.audio import SAMPLE_RATE, load_audio
from quasr_hf.benchmark.measuring import Job, Stopwatch, now, peak_memory
from quasr_hf.corpus.utterance import TRAIN
from quasr_hf.dataset.folder import open_dataset
from quasr_hf.processes import own_device
from quasr_hf.scores.alignment import align, pair_up
from quasr_hf.scores.clips import Clips
from quasr_hf.scores.pretrained import HubCtcAligner
from quasr_hf.text import spoken_words
from quasr_hf.training.loss import IGNORED
from quasr_hf.training.settings import training_arguments
from quasr_hf.training.trainer import utterances_per_step
from quasr_hf.training.tuning import lora_config
from quasr_hf.whisper.features import FRAMES_PER_POSITION, HOP_SAMPLES
from quasr_hf.whisper.hardware import compute_dtype, precision_of
from quasr_hf.whisper.loading import load_whisper
from quasr_hf.whisper.window import limited_to_windows

_DECODING_BATCH = {"cpu": 16, "cuda": 128}
_PREFIX_TOKENS = 4
_WARM_UP_CLIPS = 3


class _UnpaddedTrainer(Seq2SeqTrainer):
    """The encoder stops at the batch's longest clip."""

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None) -> Any:
        with limited_to_windows(self.model, [inputs["input_features"].shape[2]]):
            return super().training_step(model, inputs, num_items_in_batch)


def train_and_decode(job: Job, unpadded: bool) -> dict[str, float]:
    """As a careful user would: features in memory beforehand, and a merged half-precision model to decode."""
    splits = open_dataset(job.dataset).splits
    # Stock transformers has its own defaults for these, and smoothing would only slow it.
    ours_alone = ("label_smoothing_factor", "dataloader_pin_memory")
    args = training_arguments({k: v for k, v in job.settings.items() if k not in ours_alone}, job.scratch)
    processor = WhisperProcessor.from_pretrained(job.recipe.model, language="sw", task="transcribe")
    examples = {name: [_example(row, processor) for row in split] for name, split in splits.items()}

    def collate(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
        frames = max(row["frames"] for row in rows) if unpadded else None
        return {
            "input_features": torch.stack([row["input_features"][:, :frames] for row in rows]),
            "labels": pad_sequence([row["labels"] for row in rows], batch_first=True, padding_value=IGNORED),
        }

    args.remove_unused_columns = False
    base = load_whisper(job.recipe.model).to(args.device)
    figures: dict[str, float] = {}
    stopwatch = Stopwatch(job.seconds)
    with peak_memory(figures, args.device):
        model = get_peft_model(base, lora_config(job.recipe))
        kind = _UnpaddedTrainer if unpadded else Seq2SeqTrainer
        kind(model, args, collate, examples[TRAIN], callbacks=[stopwatch]).train()
    figures |= stopwatch.figures(speech_per_step(splits[TRAIN]["duration"][:], args))
    model.save_pretrained(job.scratch)
    if not unpadded:
        merged = model.merge_and_unload().to(precision_of(args)).eval()
        for name in sorted(examples.keys() - {TRAIN}, reverse=True):
            started = now()
            _generate(merged, examples[name])
            figures[f"{name}_decoding_s"] = now() - started
    return figures


def _example(row: dict[str, Any], processor: Any) -> dict[str, Any]:
    samples = load_audio(row)
    extracted = processor.feature_extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
    return {
        "input_features": extracted.input_features[0],
        "frames": -(-len(samples) // (HOP_SAMPLES * FRAMES_PER_POSITION)) * FRAMES_PER_POSITION,
        "labels": torch.tensor(processor.tokenizer(row["text"]).input_ids[1:]),
    }


def _generate(model: Any, examples: list[dict[str, Any]]) -> None:
    """As many tokens as the references have, so that the time does not depend on how well the model is trained."""
    ordered, size = sorted(examples, key=lambda row: row["frames"]), _DECODING_BATCH[model.device.type]
    for start in range(0, len(ordered), size):
        batch = ordered[start : start + size]
        tokens = max(len(row["labels"]) for row in batch) - (_PREFIX_TOKENS - 1)
        model.generate(
            torch.stack([row["input_features"] for row in batch]).to(model.device, model.dtype),
            language="sw",
            min_new_tokens=tokens,
            max_new_tokens=tokens,
            force_unique_generate_call=True,
        )


def speech_per_step(durations_s: Sequence[float], args: Any) -> float:
    return sum(durations_s) / -(-len(durations_s) // utterances_per_step(args))


def align_all(job: Job) -> dict[str, float]:
    """Forced alignment with a pretrained CTC model, and no acoustic score. A time limit is scaled up by duration."""
    dataset, device = open_dataset(job.dataset), own_device()
    aligner = HubCtcAligner(job.aligner, device)
    rows = concatenate_datasets(list(dataset.splits.values())).shuffle(seed=0, keep_in_memory=True)
    dtype, done_s, started = compute_dtype(device), 0.0, 0.0
    for number, row in enumerate(rows):
        words = spoken_words(row["text"], dataset.orthography)
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            [pair] = pair_up(aligner, Clips([load_audio(row)], device), [words])
        align(pair, aligner.symbols)
        if number < _WARM_UP_CLIPS:
            started = now()
            continue
        done_s += row["duration"]
        if job.seconds is not None and now() - started > job.seconds:
            break
    return {"scoring_s": (now() - started) * sum(rows["duration"][:]) / done_s}
