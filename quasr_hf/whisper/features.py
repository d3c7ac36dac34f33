"""Whisper's log-mel features for a clip alone, without the padding to 30 s."""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from transformers.audio_utils import mel_filter_bank

from quasr_hf.audio import MAX_DURATION_S, SAMPLE_RATE

FFT_SAMPLES = 400
HOP_SAMPLES = 160
FRAMES_PER_S = SAMPLE_RATE // HOP_SAMPLES
FULL_WINDOW_FRAMES = round(MAX_DURATION_S * FRAMES_PER_S)
FRAMES_PER_POSITION = 2  # the stride of the encoder's second convolution
# Coarse enough that the clips of a batch fall into a few groups of equal windows.
WINDOW_STEP_FRAMES = 64
_EDGE_FRAMES, _SYLLABLE_FRAMES = 3, 12
_STEADY_DB = 5


def log_mel(samples: np.ndarray, mel_bins: int) -> Tensor:
    """[frames, mel_bins], up to the first frame of pure padding: repeating that frame gives the stock features."""
    frames = min(-(-(len(samples) + FFT_SAMPLES // 2) // HOP_SAMPLES) + 1, FULL_WINDOW_FRAMES)
    padded = torch.zeros(min((frames + 1) * HOP_SAMPLES, FULL_WINDOW_FRAMES * HOP_SAMPLES))
    padded[: len(samples)] = torch.from_numpy(samples)
    window = torch.hann_window(FFT_SAMPLES)
    spectrum = torch.stft(padded, FFT_SAMPLES, HOP_SAMPLES, window=window, return_complex=True).T[:frames]
    power = spectrum.real.square() + spectrum.imag.square()
    levels = (power @ _mel_filters(mel_bins)).clamp_min(1e-10).log10()
    return (levels.maximum(levels.max() - 8) + 4) / 4


@cache
def _mel_filters(mel_bins: int) -> Tensor:
    filters = mel_filter_bank(
        FFT_SAMPLES // 2 + 1, mel_bins, 0.0, SAMPLE_RATE / 2, SAMPLE_RATE, norm="slaney", mel_scale="slaney"
    )
    return torch.from_numpy(filters).float()


def short_window(frames: int, full_window: int = FULL_WINDOW_FRAMES) -> int:
    """The frames that the encoder sees of a clip: its own, and a little silence. No other clip affects it."""
    return min(-(-frames // WINDOW_STEP_FRAMES) * WINDOW_STEP_FRAMES, full_window)


def fill_window(features: Tensor, window: int) -> Tensor:
    """[window, mel_bins]: the features, cut short or continued with their last frame."""
    return torch.cat([features[:window], features[-1:].expand(max(0, window - len(features)), -1)])


def is_steady(features: Tensor) -> bool:
    """Silence, hum or hiss: no band of the spectrum rises or falls, as some do with every syllable."""
    inner = features[_EDGE_FRAMES : -2 * _EDGE_FRAMES]
    if len(inner) < 3 * _SYLLABLE_FRAMES:
        return False
    bands = torch.nn.functional.avg_pool2d(inner[None].float(), (_SYLLABLE_FRAMES, features.shape[1] // 5))[0]
    return float((bands.amax(dim=0) - bands.amin(dim=0)).max()) < _STEADY_DB / 40  # a unit of the features is 40 dB


def trim_padding(features: Tensor) -> Tensor:
    """Stock [frames, mel_bins] features with one frame left of the identical frames that pad them."""
    sounding = (features != features[-1]).any(dim=1).nonzero()
    return features[: int(sounding[-1]) + 2 if len(sounding) else 1]
