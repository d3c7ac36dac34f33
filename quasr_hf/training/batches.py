"""From a collator's padded batch to each clip's own window, and to a packed batch for the fast step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import TrainerCallback
from transformers.models.whisper.modeling_whisper import shift_tokens_right

from quasr_hf.errors import QuasrError
from quasr_hf.training.loss import IGNORED
from quasr_hf.whisper.features import FRAMES_PER_POSITION, short_window, trim_padding
from quasr_hf.whisper.packing import Layout, pack_windows, send
from quasr_hf.whisper.window import pad_windows

PACKED, WINDOWS = "packed", "windows"  # keys of a finished batch
# Other runtimes decode at 30 s, so now and then a clip is heard that way in training too.
FULL_WINDOW_SHARE = 0.01
_TEXT_STEP = 8


class EpochRandom(TrainerCallback):
    """Random numbers that depend on the seed, the epoch and the row alone.

    So they are the same with any batch size, worker or number of processes, and after resuming.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._epoch = torch.zeros((), dtype=torch.long).share_memory_()  # data workers see it change

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._epoch.fill_(int(state.epoch or 0))

    def for_row(self, number: int, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self._seed, int(self._epoch), number, *purpose.encode()])


@dataclass(frozen=True)
class PackedBatch:
    """Clips and their texts end to end, in order of window."""

    frames: Tensor  # [frames, mel_bins]
    clips: Layout
    tokens: Tensor  # the decoder's inputs
    labels: Tensor
    rows: Tensor  # each token's place in the collator's batch
    texts: Layout

    @classmethod
    def of(cls, clips: Sequence[Tensor], windows: Sequence[int], tokens: Tensor, labels: Tensor) -> Self:
        order = sorted(range(len(windows)), key=windows.__getitem__)
        ends = ((labels.numpy() != IGNORED) * np.arange(1, labels.shape[1] + 1)).max(axis=1, initial=1)
        # Texts that share a window are padded alike, so that one product serves their attention.
        alike = np.equal.outer(windows, windows)
        lengths = np.minimum(-(-(alike * ends).max(axis=1) // _TEXT_STEP) * _TEXT_STEP, labels.shape[1])[order]
        texts = Layout.of(lengths.tolist())
        rows = torch.from_numpy(np.repeat(order, lengths))
        return cls(
            *pack_windows([clips[row] for row in order], [windows[row] for row in order], torch.device("cpu")),
            tokens[rows, texts.positions],
            labels[rows, texts.positions],
            rows,
            texts,
        )

    def filled_to(self, audio_rows: int, text_rows: int) -> Self:
        """With one more clip, which has no labels, to make up exactly these sizes."""
        audio, text = audio_rows - len(self.clips.positions), text_rows - len(self.tokens)
        return type(self)(
            functional.pad(self.frames, (0, 0, 0, audio * FRAMES_PER_POSITION)),
            self.clips.with_filler(audio),
            functional.pad(self.tokens, (0, text)),
            functional.pad(self.labels, (0, text), value=IGNORED),
            functional.pad(self.rows, (0, text)),
            self.texts.with_filler(text),
        )

    def tensors(self) -> list[Tensor]:
        layouts = [self.clips.offsets, self.clips.positions, self.texts.offsets, self.texts.positions]
        return [self.frames, self.tokens, self.labels, self.rows, *layouts]

    # Not named `to`, which accelerate's loader would call with a copy that blocks.
    def sent_to(self, device: torch.device) -> Self:
        moved = {name: send(getattr(self, name), device) for name in ("frames", "tokens", "labels", "rows")}
        return replace(self, clips=self.clips.to(device), texts=self.texts.to(device), **moved)


@dataclass(frozen=True)
class BatchFinisher:
    """`input_features` may be padded to 30 s, as Whisper's extractor gives them, or be a list of unpadded clips."""

    config: Any
    short_window: bool
    packed: bool
    random: EpochRandom
    token_ids: Sequence[int] | None

    def __call__(self, batch: dict[str, Any], numbers: Sequence[int]) -> dict[str, Any]:
        if self.token_ids is not None and not {*self.token_ids, IGNORED}.issuperset(batch["labels"].flatten().tolist()):
            raise QuasrError("A label is not among token_ids. List every token of the train labels.")
        features = batch.get("input_features")
        if features is None or (isinstance(features, Tensor) and not self.short_window and not self.packed):
            return batch
        clips = [trim_padding(each.T) for each in features] if isinstance(features, Tensor) else features
        windows = [self._window(len(clip), number) for clip, number in zip(clips, numbers, strict=True)]
        labels, tokens = batch["labels"], batch.get("decoder_input_ids")
        if tokens is None:
            tokens = shift_tokens_right(labels, self.config.pad_token_id, self.config.decoder_start_token_id)
        if self.packed:
            return {PACKED: PackedBatch.of(clips, windows, tokens, labels)}
        features = pad_windows(clips, windows)
        return {"input_features": features, "decoder_input_ids": tokens, "labels": labels, WINDOWS: windows}

    def _window(self, frames: int, number: int) -> int:
        full = self.config.max_source_positions * FRAMES_PER_POSITION
        if not self.short_window or self.random.for_row(number, "window").random() < FULL_WINDOW_SHARE:
            return full
        return short_window(frames, full)
