"""Raw Q: intelligibility (STOI), estimated without a clean reference."""

from importlib.resources import files
from typing import Protocol

import numpy as np
import torch

from quasr_hf.scores.clips import Clips
from quasr_hf.scores.torchaudio_models import load_bundled_model

ESTIMATOR_FILE = "stoi_estimator.npz"


class AcousticScorer(Protocol):
    def __call__(self, clips: Clips) -> list[float]:
        """One score for each clip, from 0 (unintelligible) to 1."""


class WhisperStoi:
    """A small fixed network over whisper-tiny's statistics, fitted by scripts/fit_stoi_estimator.py.

    It is never fitted on the user's recordings, whose noise it would learn as clean.
    """

    def __init__(self) -> None:
        with (files(__package__) / ESTIMATOR_FILE).open("rb") as file:
            self._weights = {name: torch.from_numpy(array).float() for name, array in np.load(file).items()}

    def __call__(self, clips: Clips) -> list[float]:
        return estimate_stoi(clips.encoded.statistics, self._weights).tolist()


def estimate_stoi(statistics: torch.Tensor, weights: dict[str, torch.Tensor]) -> torch.Tensor:
    standardised = (statistics - weights["mean"]) / weights["deviation"]
    hidden = torch.nn.functional.gelu(standardised @ weights["hidden"] + weights["hidden_bias"])
    return torch.sigmoid(hidden @ weights["output"] + weights["output_bias"])


class Squim:
    """The paper's scorer: torchaudio's SQUIM objective model."""

    def __init__(self, device: torch.device) -> None:
        self._model = load_bundled_model("SQUIM_OBJECTIVE", "--acoustic whisper-stoi").to(device)

    @torch.inference_mode()
    def __call__(self, clips: Clips) -> list[float]:
        # One at a time: the model takes no lengths, so padding would change the scores.
        stoi = [self._model(torch.from_numpy(each)[None].to(clips.device))[0] for each in clips.samples]
        return torch.cat(stoi).nan_to_num(0.0).clamp(0, 1).tolist()
