"""Clips to be scored, with the one encoder pass that both of our scorers read."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from quasr_hf.whisper.features import FRAMES_PER_POSITION, log_mel, short_window
from quasr_hf.whisper.hardware import compute_dtype
from quasr_hf.whisper.loading import load_whisper
from quasr_hf.whisper.network import Encoder
from quasr_hf.whisper.packing import pack_windows

ENCODER_MODEL = "openai/whisper-tiny"
STATE_WIDTH = 384
_MEL_BINS = 80
_LAYERS = 2  # deeper ones cost more and score no better
_LEVEL = 0.05  # every clip is brought to this RMS, so that recording gain changes no score


@cache
def frozen_encoder(device: torch.device) -> Encoder:
    return Encoder(load_whisper(ENCODER_MODEL).get_encoder().to(device), compute_dtype(device))


class Clips:
    def __init__(self, samples: Sequence[np.ndarray], device: torch.device) -> None:
        self.samples, self.device = samples, device

    @cached_property
    @torch.no_grad()
    def states(self) -> list[Tensor]:
        """For each clip, the encoder's [positions, width] states, 50 to the second."""
        features = [log_mel(_levelled(samples), _MEL_BINS) for samples in self.samples]
        order = sorted(range(len(features)), key=lambda number: len(features[number]))
        ordered = [features[number] for number in order]
        frames, layout = pack_windows(ordered, [short_window(len(each)) for each in ordered], self.device)
        encoder = frozen_encoder(self.device)
        hidden = encoder.apply_layers(slice(_LAYERS), encoder.embed(frames, layout), layout)
        by_clip = dict(zip(order, hidden.split(layout.lengths), strict=True))
        return [by_clip[n][: -(-len(each) // FRAMES_PER_POSITION)] for n, each in enumerate(features)]

    def keep_only_states(self) -> None:
        self.states, self.samples = self.states, ()


def _levelled(samples: np.ndarray) -> np.ndarray:
    centred = samples - samples.mean()
    return centred * np.float32(_LEVEL / max(float(centred.std()), 1e-7))
