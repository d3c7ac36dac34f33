"""Teacher-forced passes of a model as it now is, over packed clips, without augmentation."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from quasr_hf.training.batches import PackedBatch
from quasr_hf.training.examples import Examples
from quasr_hf.training.loss import IGNORED, token_losses
from quasr_hf.whisper.features import FRAMES_PER_POSITION, FULL_WINDOW_FRAMES, short_window
from quasr_hf.whisper.loading import Recogniser
from quasr_hf.whisper.network import Decoder, Encoder

logger = logging.getLogger(__name__)

# A batch's audio positions times the decoder's layers and width. A CPU does best with what fits its caches;
# a GPU's time goes on launching kernels, however much each one does.
_BATCH_STATES = {"cpu": 3 << 20, "cuda": 72 << 20}
_BATCH_LOGITS = {"cpu": 1 << 24, "cuda": 1 << 27}
_SHORTEST_COUNTED = 128  # positions: an utterance's gradient is no smaller for its being short
_KEPT_BYTES = 512 << 20  # of one split's encoder outputs


def text_lengths(examples: Examples) -> np.ndarray:
    """Each row's tokens, without the prefix and the end token, which are never ranked or masked."""
    return np.array([len(target) - examples.prefix_length - 1 for target in examples.targets])


class Snapshot:
    """The adapter merged into the packed network. It is out of date once training goes on."""

    def __init__(self, recogniser: Recogniser, dtype: torch.dtype) -> None:
        self.model, self.dtype, self.short_window = recogniser.model, dtype, recogniser.short_window
        self.device: torch.device = self.model.device
        size, kept = self.model.config.vocab_size, recogniser.vocabulary.token_ids
        self.token_ids = None if kept is None else torch.tensor(kept, device=self.device)
        # A held-out text may have a token that the restricted softmax lacks, and which therefore has no loss.
        self.places = torch.full((size,), IGNORED)
        self.places[kept or slice(None)] = torch.arange(len(kept or range(size)))
        kind, config = "cuda" if self.device.type == "cuda" else "cpu", self.model.config
        self.batch_positions = _BATCH_STATES[kind] // (config.decoder_layers * config.d_model)
        self.batch_tokens = _BATCH_LOGITS[kind] // len(kept or range(size))

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.model.get_encoder(), self.dtype)

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.model, self.dtype, self.token_ids)


@dataclass(frozen=True)
class Heard:
    """A batch on the model's device, with the encoder's output."""

    rows: list[int]  # of the examples, in packed order
    batch: PackedBatch  # its labels are places in the softmax
    encoded: Tensor
    label_counts: np.ndarray

    def logits(self, decoder: Decoder) -> Tensor:
        return decoder.teacher_forced(self.batch.tokens, self.batch.texts, self.encoded, self.batch.clips)


class Probe:
    """A snapshot's view of one split. A round's stages share its encoder outputs and token losses."""

    def __init__(self, snapshot: Snapshot, examples: Examples) -> None:
        self.snapshot, self.examples = snapshot, examples
        self._encoded: dict[int, Tensor] = {}
        self._kept_bytes = 0
        self._losses: dict[int, np.ndarray] = {}  # of the text tokens and the end token

    def losses(self, rows: Sequence[int]) -> list[np.ndarray]:
        """Of each row's text tokens."""
        return [each[:-1] for each in self._whole_losses(rows)]

    def mean_loss(self, rows: Sequence[int]) -> float:
        """Over the rows' tokens, the end token included."""
        losses = np.concatenate(self._whole_losses(rows))
        finite = losses[np.isfinite(losses)]
        return float(finite.mean()) if len(finite) else np.nan

    def entropies(self, rows: Sequence[int]) -> list[np.ndarray]:
        found = self._measured(rows, lambda logits, _: torch.special.entr(logits.softmax(1, torch.float32)).sum(1))
        return [found[row][:-1] for row in rows]

    def _whole_losses(self, rows: Sequence[int]) -> list[np.ndarray]:
        missing = [row for row in rows if row not in self._losses]
        self._losses |= self._measured(missing, lambda logits, labels: token_losses(logits, labels)[0])
        return [self._losses[row] for row in rows]

    @torch.no_grad()
    def _measured(self, rows: Sequence[int], measure: Callable[[Tensor, Tensor], Tensor]) -> dict[int, np.ndarray]:
        tally = TokenTally(self.examples)
        for heard in self.hear(rows):
            tally.add(heard, measure(heard.logits(self.snapshot.decoder), heard.batch.labels))
        return tally.by_row()

    def remember_losses(self, tally: TokenTally) -> None:
        self._losses |= tally.by_row()

    def hear(self, rows: Sequence[int]) -> Iterator[Heard]:
        known = [row for row in rows if row in self._encoded]
        for numbers in (*self._batches(known), *self._batches(list(set(rows) - set(known)))):
            collated = self.examples.collate([self.examples[row] for row in numbers])
            windows = list(map(self._window, numbers))
            batch = PackedBatch.of(
                collated["input_features"], windows, collated["decoder_input_ids"], collated["labels"]
            )
            labels = torch.where(batch.labels == IGNORED, IGNORED, self.snapshot.places[batch.labels.clamp_min(0)])
            counts = np.bincount(batch.rows.numpy(), (labels != IGNORED).numpy())
            batch = replace(batch, labels=labels).sent_to(self.snapshot.device)
            yield Heard(numbers, batch, self._encode(numbers, batch), counts)

    @torch.no_grad()
    def _encode(self, rows: Sequence[int], batch: PackedBatch) -> Tensor:
        if rows[0] in self._encoded:
            return torch.cat([self._encoded[row] for row in rows])
        encoded = self.snapshot.encoder(batch.frames, batch.clips)
        if self._kept_bytes + encoded.nbytes <= _KEPT_BYTES:
            self._kept_bytes += encoded.nbytes
            self._encoded.update(zip(rows, encoded.split(list(batch.clips.lengths)), strict=True))
        return encoded

    def _window(self, row: int) -> int:
        return (
            short_window(self.examples.features.frame_counts[row]) if self.snapshot.short_window else FULL_WINDOW_FRAMES
        )

    def _batches(self, rows: Sequence[int]) -> Iterator[list[int]]:
        """In order of window, which packing keeps. Sizes are counted as if padded to the longest."""
        batch: list[int] = []
        longest_text = 0
        for window, text, row in sorted((self._window(row), len(self.examples.targets[row]), row) for row in rows):
            positions = (len(batch) + 1) * max(window // FRAMES_PER_POSITION, _SHORTEST_COUNTED)
            tokens = (len(batch) + 1) * max(longest_text, text)
            if batch and (positions > self.snapshot.batch_positions or tokens > self.snapshot.batch_tokens):
                yield batch
                batch, longest_text = [], 0
            batch.append(row)
            longest_text = max(longest_text, text)
        if batch:
            yield batch


class TokenTally:
    """A number for each token of many batches, left on the device until all are done."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        self._values: list[Tensor] = []
        self._lengths: dict[int, int] = {}  # by row, as packed

    def add(self, heard: Heard, values: Tensor) -> None:
        self._values.append(values.detach())
        self._lengths.update(zip(heard.rows, heard.batch.texts.lengths, strict=True))

    def by_row(self) -> dict[int, np.ndarray]:
        """Of the text tokens and the end token."""
        if not self._values:
            return {}
        values = torch.cat(self._values).cpu().numpy()
        if unusable := int((~np.isfinite(values)).sum()):
            logger.warning("%d tokens have a score that is not a number. They rank last.", unusable)
        packed = np.split(values, np.cumsum(list(self._lengths.values()))[:-1])
        first, targets = self._examples.prefix_length - 1, self._examples.targets
        return {row: own[first : len(targets[row]) - 1] for row, own in zip(self._lengths, packed, strict=True)}
