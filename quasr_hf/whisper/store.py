"""A split's log-mel features, computed once and kept on disk, so that memory does not grow with the corpus."""

import tempfile
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from quasr_hf.whisper.features import FRAMES_PER_S, log_mel


class FeatureStore:
    """Unpadded and in float16, features take 58 MB an hour: half as much as 16-bit audio."""

    def __init__(self, clips: Iterable[np.ndarray], mel_bins: int) -> None:
        self.frame_counts: list[int] = []
        with tempfile.TemporaryFile() as file:
            for samples in clips:
                features = log_mel(samples, mel_bins).half()
                file.write(features.numpy().tobytes())
                self.frame_counts.append(len(features))
            file.flush()
            self._starts = np.cumsum([0, *self.frame_counts]).tolist()
            self._frames = np.asarray(np.memmap(file, np.float16, "c", shape=(self._starts[-1], mel_bins)))

    @property
    def hours(self) -> float:
        return self._starts[-1] / FRAMES_PER_S / 3600

    @property
    def durations_s(self) -> np.ndarray:
        return np.array(self.frame_counts) / FRAMES_PER_S

    def __len__(self) -> int:
        return len(self.frame_counts)

    def __getitem__(self, index: int) -> Tensor:
        return torch.from_numpy(self._frames[self._starts[index] : self._starts[index + 1]])
