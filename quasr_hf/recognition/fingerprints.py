"""Recognising known audio under another name, format, level or cut (after Haitsma and Kalker, 2002)."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_BANDS, _SMOOTHED_FRAMES, _LAG_FRAMES = 20, 8, 6
_COMMONEST = 200  # a fingerprint that occurs more often is of silence
_CANDIDATES = 3
# A copy has this many frames in a row of which few bits differ. Unrelated speech differs in half of them.
_SHARED_FRAMES, _MOST_DIFFERENT = 60, 0.2


def _fingerprints(features: Tensor) -> np.ndarray:
    """For each frame, a bit for each pair of neighbouring bands: whether the contrast between them is rising."""
    if len(features) < _SHARED_FRAMES + _SMOOTHED_FRAMES + _LAG_FRAMES:
        return np.zeros(0, np.int32)
    bands = functional.adaptive_avg_pool1d(features.float(), _BANDS).unfold(0, _SMOOTHED_FRAMES, 1).mean(dim=2)
    contrast = bands.diff(dim=1)
    rising = contrast[_LAG_FRAMES:] > contrast[:-_LAG_FRAMES]
    return (rising * 2 ** torch.arange(_BANDS - 1)).sum(dim=1).int().numpy()


class KnownAudio:
    def __init__(self, clips: Iterable[Tensor]) -> None:
        """Clips are log-mel features, [frames, mel_bins]."""
        self._known = np.concatenate([np.zeros(1, np.int32), *map(_fingerprints, clips)])
        self._places = np.argsort(self._known)
        self._sorted = self._known[self._places]

    def is_heard_in(self, features: Tensor) -> bool:
        """Whether 0.6 s or more of this clip is a copy of known audio."""
        own = _fingerprints(features)
        firsts, lasts = self._sorted.searchsorted(own), self._sorted.searchsorted(own, "right")
        hits = np.flatnonzero((lasts > firsts) & (lasts - firsts <= _COMMONEST))
        if not len(hits):
            return False
        shifts = np.concatenate([self._places[firsts[frame] : lasts[frame]] - frame for frame in hits])
        values, votes = np.unique(shifts, return_counts=True)
        for shift in values[np.argsort(-votes)[:_CANDIDATES]]:
            theirs = self._known.take(np.arange(len(own)) + shift, mode="clip")
            different = np.where(own == 0, 0.5, np.bitwise_count(own ^ theirs) / (_BANDS - 1))
            if np.convolve(different, np.ones(_SHARED_FRAMES), "valid").min() < _MOST_DIFFERENT * _SHARED_FRAMES:
                return True
        return False
