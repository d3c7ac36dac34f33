"""Choosing scorers by name, and running them over one language's clips."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from quasr_hf.audio import SAMPLE_RATE
from quasr_hf.errors import QuasrError
from quasr_hf.processes import is_main_process, own_device, share_out
from quasr_hf.scores.acoustic import AcousticScorer, Squim, WhisperStoi
from quasr_hf.scores.alignment import Aligner, align
from quasr_hf.scores.clips import Clips, frozen_encoder
from quasr_hf.scores.fitted import MOST_FITTING_S, CannotFit, FittedAligner
from quasr_hf.scores.pretrained import HubCtcAligner, MmsAligner
from quasr_hf.scores.torchaudio_models import load_torchaudio

logger = logging.getLogger(__name__)

WHISPER_STOI, SQUIM = "whisper-stoi", "squim"
FITTED, MMS, NO_ALIGNER = "fitted", "mms", "none"
PRESET_SCORERS = {"default": (WHISPER_STOI, FITTED), "paper": (SQUIM, MMS)}
_CLIPS_AT_ONCE = 32

# Given row numbers: the samples of those that can be used, by row number.
ReadClips = Callable[[Sequence[int]], dict[int, np.ndarray]]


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
    name = Path(aligner).resolve().name if pretrained and Path(aligner).is_dir() else aligner  # it gets published
    return Scorers(acoustic, name, scorer, pretrained, device)


@dataclass(frozen=True)
class _Heard:
    rows: list[int]
    clips: Clips
    q_raw: list[float]


def score_language(
    scorers: Scorers,
    read: ReadClips,
    transcripts: dict[int, list[str]],
    train_rows: Sequence[int],
    language: str,
    seed: int,
) -> dict[int, dict[str, Any]]:
    """Raw Q and A by row, for the rows of `transcripts` whose audio can be used. Only `train_rows` are fitted on."""
    progress = tqdm(
        total=len(transcripts), desc=f"Scoring {language}".strip(), unit="clip", disable=not is_main_process()
    )

    def listen(rows: Sequence[int]) -> _Heard:
        samples = read(rows)
        clips = Clips(list(samples.values()), scorers.device)
        q_raw = scorers.acoustic(clips) if samples else []
        progress.update(len(rows))
        return _Heard(list(samples), clips, q_raw)

    def score(heard: _Heard) -> dict[int, dict[str, Any]]:
        scores = [{"q_raw": q_raw, "q_scorer": scorers.acoustic_name} for q_raw in heard.q_raw]
        if aligner and heard.rows:
            words = [transcripts[row] for row in heard.rows]
            for row_scores, *each in zip(scores, aligner.emissions(heard.clips, words), words, strict=True):
                found = align(aligner, *each)
                row_scores.update(a_word=found.a_word, a_ctc=found.a_ctc, a_raw=found.a_raw)
                row_scores.update(a_scorer=scorers.aligner_name, a_note=found.note)
        return dict(zip(heard.rows, scores, strict=True))

    with progress:
        aligner, fitted_on = scorers.pretrained_aligner, []
        if aligner is None and scorers.aligner_name == FITTED:
            fitted_on = _fitting_sample(listen, train_rows, seed)
            progress.set_postfix_str("fitting the aligner")
            aligner = _fit_aligner(fitted_on, transcripts, language, seed)
            progress.set_postfix_str("")
        rest = sorted(transcripts.keys() - {row for heard in fitted_on for row in heard.rows})
        parts = share_out(score, fitted_on) + share_out(lambda rows: score(listen(rows)), _chunks(rest))
    return {row: scores for part in parts for row, scores in part.items()}


def _chunks(rows: Sequence[int]) -> list[Sequence[int]]:
    return [rows[start : start + _CLIPS_AT_ONCE] for start in range(0, len(rows), _CLIPS_AT_ONCE)]


def _fitting_sample(
    listen: Callable[[Sequence[int]], _Heard], rows: Sequence[int], seed: int
) -> list[_Heard]:
    """Random train clips, up to the limit, of which only the encoder's states stay in memory."""
    sample, seconds = [], 0.0
    for chunk in _chunks(np.random.default_rng(seed).permutation(rows).tolist()):
        if seconds >= MOST_FITTING_S:
            break
        heard = listen(chunk)
        if heard.rows:
            seconds += sum(map(len, heard.clips.samples)) / SAMPLE_RATE
            heard.clips.keep_only_states()
            sample.append(heard)
    return sample


def _fit_aligner(
    sample: Sequence[_Heard], transcripts: dict[int, list[str]], language: str, seed: int
) -> FittedAligner | None:
    states = [each for heard in sample for each in heard.clips.states]
    try:
        return FittedAligner(states, [transcripts[row] for heard in sample for row in heard.rows], seed)
    except CannotFit as reason:
        logger.warning(
            "%s gets no alignment score (A): %s. Train with --variant TQ or C, which need none; or add speech; "
            "or score with a pretrained aligner (--aligner mms, or a Hugging Face CTC model).",
            language or "The corpus",
            reason,
        )
        return None
