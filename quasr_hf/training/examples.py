"""The train split as a run's trainer reads it: features, augmented afresh each epoch, and target tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from quasr_hf.dataset.weights import ID, WEIGHT
from quasr_hf.recognition.speech import Speech
from quasr_hf.training.batches import EpochRandom
from quasr_hf.training.loss import IGNORED
from quasr_hf.whisper.features import FULL_WINDOW_FRAMES
from quasr_hf.whisper.store import FeatureStore
from quasr_hf.whisper.vocabulary import Speller, Vocabulary

_STRETCH = 0.12
_MASKS = 2  # of mel bins, and as many of frames
_MASK_WIDTH = 10  # exclusive


@dataclass
class Examples(torch.utils.data.Dataset):
    ids: Sequence[str]
    features: FeatureStore
    targets: Sequence[Sequence[int]]  # the forced prefix, the text and the end token
    prefix_length: int
    weights: Sequence[float] | None = None
    augmenting: EpochRandom | None = None

    @classmethod
    def of(cls, speech: Speech, speller: Speller, vocabulary: Vocabulary) -> Self:
        """Text that overruns the decoder, as only held-out text can, is cut."""
        prefixes = {language: speller.prefix(code) for language, code in vocabulary.language_tokens.items()}
        targets = [
            [*prefixes[language], *speller.spell(text, vocabulary.by_character)[: speller.room], speller.end_id]
            for language, text in zip(speech.rows["language"], speech.rows["text"], strict=True)
        ]
        return cls(speech.rows[ID].tolist(), speech.features, targets, len(speller.prefix("en")))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, number: int) -> dict[str, Any]:
        features = self.features[number]
        if self.augmenting:
            features = augment(features, self.augmenting.for_row(number, "augment"))
        labels = np.array(self.targets[number][1:])
        labels[: self.prefix_length - 1] = IGNORED  # the prefix is forced, and never predicted
        return {"input_features": features, "decoder_input_ids": self.targets[number][:-1], "labels": labels}

    @property
    def columns(self) -> dict[str, list[Any]]:
        return {ID: list(self.ids)} | ({} if self.weights is None else {WEIGHT: list(self.weights)})

    def collate(self, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """Features stay an unpadded list."""
        labels = np.full((len(rows), max(len(row["labels"]) for row in rows)), IGNORED)
        tokens = np.zeros_like(labels)
        for number, row in enumerate(rows):
            length = len(row["labels"])
            tokens[number, :length], labels[number, :length] = row["decoder_input_ids"], row["labels"]
        return {
            "input_features": [row["input_features"] for row in rows],
            "decoder_input_ids": torch.from_numpy(tokens),
            "labels": torch.from_numpy(labels),
        }


def augment(features: Tensor, random: np.random.Generator) -> Tensor:
    """Stretch [frames, mel_bins] features in time, and mask a few bins and frames. The padding frame is kept."""
    frames, mel_bins = features.shape
    stretched = min(max(2, round(frames * random.uniform(1 - _STRETCH, 1 + _STRETCH))), FULL_WINDOW_FRAMES)
    image = torch.nn.functional.interpolate(
        features[None, :, None].permute(0, 3, 1, 2), (stretched, 1), mode="bilinear", align_corners=True
    )
    result = image[0, :, :, 0].T
    speech = result.numpy()[:-1]
    level = float(result.mean())
    for bins, span, bin_place, frame_place in random.random((_MASKS, 4)):
        first_bin, first_frame = int(bin_place * mel_bins), int(frame_place * stretched)
        speech[:, first_bin : first_bin + int(bins * _MASK_WIDTH)] = level
        speech[first_frame : first_frame + int(span * _MASK_WIDTH)] = level
    return result
