"""SuperLoss (Castells et al., 2020): weights from how each utterance's loss stands to a running mean.

A CUDA graph replays this, so it is tensor code alone, with its state updated in place.
"""

import json
import math
from pathlib import Path

import torch
from torch import Tensor

from quasr_hf.files import write_json

_MOMENTUM = 0.9
_STATE_FILE = "superloss.json"


def lambert_w(x: Tensor) -> Tensor:
    """The principal branch of the inverse of w * exp(w). Below -1/e, where it has no value, it gives -1."""
    from_branch = (2 * (math.e * x + 1)).clamp_min(0).sqrt()
    series = -1 + from_branch * (1 + from_branch * (-1 / 3 + from_branch * 11 / 72))
    logarithm = x.clamp_min(0).log1p()
    w = torch.where(x < 0, series, logarithm * (1 - logarithm.log1p() / (2 + logarithm)))
    for _ in range(3):  # Halley's method
        error = w - x * (-w).exp()
        w = w - error / (w + 1 - (w + 2) * error / (2 * w + 2))
    return torch.where(from_branch < 0.05, series, w)  # the iteration divides by 0 at the branch point


def confidences(losses: Tensor, threshold: Tensor | float, regularisation: float) -> Tensor:
    """Sigma, in (0, e]: 1 for a loss at the threshold tau, and more for a lower one."""
    return (-lambert_w((losses - threshold) / (2 * regularisation))).exp()


class SuperLoss:
    def __init__(self, regularisation: float, device: torch.device) -> None:
        self.regularisation = regularisation
        self.threshold = torch.full((), math.nan, device=device)  # until the first step

    def step(self, losses: Tensor, counted: Tensor) -> Tensor:
        """Move the threshold towards the mean loss of an optimiser step's counted utterances, and give sigma."""
        mean = torch.where(counted, losses, 0).sum() / counted.sum()
        moved = torch.where(self.threshold.isnan(), mean, _MOMENTUM * self.threshold + (1 - _MOMENTUM) * mean)
        self.threshold.copy_(torch.where(mean.isfinite(), moved, self.threshold))  # fp16 may overflow in a step
        return confidences(losses, self.threshold, self.regularisation)

    def save(self, checkpoint: Path) -> None:
        write_json(checkpoint / _STATE_FILE, {"tau": self.threshold.item()})

    def load(self, checkpoint: Path) -> None:
        self.threshold.fill_(json.loads((checkpoint / _STATE_FILE).read_bytes())["tau"])
