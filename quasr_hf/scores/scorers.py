"""Choosing scorers by name."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import torch

from quasr_hf.errors import QuasrError
from quasr_hf.processes import own_device
from quasr_hf.scores.acoustic import AcousticScorer, Squim, WhisperStoi
from quasr_hf.scores.alignment import Aligner
from quasr_hf.scores.clips import frozen_encoder
from quasr_hf.scores.pretrained import HubCtcAligner, MmsAligner
from quasr_hf.scores.torchaudio_models import load_torchaudio

WHISPER_STOI, SQUIM = "whisper-stoi", "squim"
FITTED, MMS, NO_ALIGNER = "fitted", "mms", "none"
PRESET_SCORERS = {"default": (WHISPER_STOI, FITTED), "paper": (SQUIM, MMS)}


@dataclass(frozen=True)
class Scorers:
    acoustic_name: str
    aligner_name: str
    acoustic: AcousticScorer
    pretrained_aligner: Aligner | None
    device: torch.device


@lru_cache(maxsize=1)  # a build checks its scorers first and uses them later
def load_scorers(preset: str, acoustic: str | None, aligner: str | None) -> Scorers:
    """The named scorers, or else the preset's. One that cannot load is an error, never replaced."""
    if preset not in PRESET_SCORERS:
        raise QuasrError(f'There is no preset "{preset}". Choose {" or ".join(PRESET_SCORERS)}.')
    acoustic, aligner = acoustic or PRESET_SCORERS[preset][0], aligner or PRESET_SCORERS[preset][1]
    if acoustic not in (WHISPER_STOI, SQUIM):
        raise QuasrError(f'There is no acoustic scorer "{acoustic}". Choose {WHISPER_STOI} or {SQUIM}.')
    device = own_device()
    if acoustic == WHISPER_STOI or aligner == FITTED:
        frozen_encoder(device)
    if aligner != NO_ALIGNER:
        load_torchaudio()
    scorer: AcousticScorer = Squim(device) if acoustic == SQUIM else WhisperStoi(device)
    pretrained: Aligner | None = None
    if aligner not in (FITTED, NO_ALIGNER):
        pretrained = MmsAligner(device) if aligner == MMS else HubCtcAligner(aligner, device)
        if Path(aligner).is_dir():
            aligner = Path(aligner).resolve().name  # the name is published, and a local path must not be
    return Scorers(acoustic, aligner, scorer, pretrained, device)
