"""Raw Q: intelligibility (STOI), estimated without a clean reference."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Protocol

import torch
from safetensors.torch import load
from torch import Tensor

from quasr_hf.scores.clips import STATE_WIDTH, Clips
from quasr_hf.scores.torchaudio_models import load_bundled_model
from quasr_hf.whisper.heads import Heads

ESTIMATOR_FILE = "stoi_estimator.safetensors"
STOI_BANDS = 15


class AcousticScorer(Protocol):
    def __call__(self, clips: Clips) -> list[float]:
        """One score for each clip, from 0 (unintelligible) to 1."""


class WhisperStoi:
    """A small fixed network over whisper-tiny's states, fitted by scripts/fit_stoi_estimator.py.

    It is never fitted on the user's recordings, whose noise it would learn as clean.
    """

    def __init__(self, device: torch.device) -> None:
        self._network = stoi_network()
        self._network.load_state_dict(load((files(__package__) / ESTIMATOR_FILE).read_bytes()))
        self._network.to(device).eval()

    @torch.no_grad()
    def __call__(self, clips: Clips) -> list[float]:
        return pool_stoi(self._network(clips.states), clips.states).tolist()


def stoi_network() -> Heads:
    """For each frame, the logits of there being speech, and of STOI's correlation in each band."""
    return Heads(1, STATE_WIDTH, 1 + STOI_BANDS)


def pool_stoi(logits: Tensor, states: Sequence[Tensor]) -> Tensor:
    """As STOI is defined: the mean over bands, and over the frames that hold speech."""
    inside = torch.arange(logits.shape[1]) < torch.tensor([len(each) for each in states])[:, None]
    speech = (logits[..., 0].sigmoid() + 1e-6) * inside.to(logits.device)
    return (logits[..., 1:].sigmoid().mean(dim=2) * speech).sum(dim=1) / speech.sum(dim=1)


class Squim:
    """The paper's scorer: torchaudio's SQUIM objective model."""

    def __init__(self, device: torch.device) -> None:
        self._model = load_bundled_model("SQUIM_OBJECTIVE", "--acoustic whisper-stoi").to(device)

    @torch.inference_mode()
    def __call__(self, clips: Clips) -> list[float]:
        # One at a time: the model takes no lengths, so padding would change the scores.
        stoi = [self._model(torch.from_numpy(each)[None].to(clips.device))[0] for each in clips.samples]
        return torch.cat(stoi).nan_to_num(0.0).clamp(0, 1).tolist()
