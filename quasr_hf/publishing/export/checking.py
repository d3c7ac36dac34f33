"""Checking that a stock runtime writes with an export what the run writes."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein

from quasr_hf.audio import MAX_DURATION_S, SAMPLE_RATE, load_audio
from quasr_hf.dataset.clips import ClipReader
from quasr_hf.dataset.demo import DEMO_CORPUS
from quasr_hf.dataset.folder import OpenedDataset
from quasr_hf.errors import QuasrError
from quasr_hf.publishing.export.runtime import Transcriber
from quasr_hf.recognition.decoding import decode
from quasr_hf.recognition.speech import read_rows
from quasr_hf.whisper.loading import Recogniser
from quasr_hf.whisper.store import FeatureStore

logger = logging.getLogger(__name__)

# Rounding can tip one close choice, and so change a clip's text. A faulty export changes nearly every clip.
CLIPS_PER_LANGUAGE, _LEAST_AGREEING = 5, 3
_COMPARED_CHARACTERS = 40  # few enough for any runtime's token limit, in any script
_DEMO_CLIP_S = 4
_MOST_WINDOW_CHANGE = 0.3


@dataclass(frozen=True)
class Probe:
    """A few clips of one language, and the run's greedy transcripts of them at the 30 s window."""

    language: str
    clips: Sequence[np.ndarray]
    texts: Sequence[str]
    looped: Sequence[bool]


def take_probes(recogniser: Recogniser, datasets: Sequence[OpenedDataset]) -> list[Probe]:
    probes = []
    for language in recogniser.vocabulary.language_tokens:
        own = list(islice(_dataset_clips(datasets, language), CLIPS_PER_LANGUAGE))
        clips = own + _demo_clips()[len(own) :]
        features, languages = FeatureStore(clips, recogniser.model.config.num_mel_bins), [language] * len(clips)
        heard = decode(replace(recogniser, short_window=False), features, languages, torch.float32, greedy=True)
        probe = Probe(language, clips, [each.text for each in heard], [each.looped for each in heard])
        if not any(probe.texts):
            raise QuasrError(
                f"At the 30 s window of stock runtimes, this run writes nothing for {len(clips)} clips in {language}, "
                "so an export cannot be checked. Train for longer, or with --short_window false."
            )
        if own and recogniser.short_window:
            usual = decode(recogniser, features, languages, torch.float32, greedy=True)
            _warn_of_window(language, [each.text for each in usual[: len(own)]], probe.texts[: len(own)])
        probes.append(probe)
    return probes


def count_agreeing(probe: Probe, transcribe: Transcriber, code: str | None) -> int:
    """How many of the clips the export transcribes as the run does. Too few is an error."""
    differing = []
    for clip, expected, looped in zip(probe.clips, probe.texts, probe.looped, strict=True):
        # Padded here, since faster-whisper would fill the window with zeros in place of the features of silence.
        found = transcribe(np.pad(clip, (0, round(MAX_DURATION_S * SAMPLE_RATE) - len(clip))), code).strip()
        # The run cuts a loop short, perhaps within a character.
        length = min(len(expected) - 1, _COMPARED_CHARACTERS) if looped else _COMPARED_CHARACTERS
        if found[:length] != expected[:length]:
            differing.append((found[:_COMPARED_CHARACTERS], expected[:_COMPARED_CHARACTERS]))
    if (agreeing := len(probe.clips) - len(differing)) < _LEAST_AGREEING:
        raise QuasrError(
            f"The export differs from the run on {len(differing)} of {len(probe.clips)} clips in {probe.language}, "
            f"so it was not kept. It wrote {differing[0][0]!r} for the run's {differing[0][1]!r}. If the run's files "
            "are as training left them, try another version of the runtime."
        )
    return agreeing


def _dataset_clips(datasets: Sequence[OpenedDataset], language: str) -> Iterator[np.ndarray]:
    for split in ("validation", "train"):
        if len(rows := read_rows(datasets, split)):
            for number, own in rows[rows["language"] == language].groupby("dataset"):
                clips = ClipReader(datasets[number].splits[split]).read(own["row"].tolist())
                yield from (clip for clip in clips if isinstance(clip, np.ndarray))


def _demo_clips() -> list[np.ndarray]:
    recordings = sorted(DEMO_CORPUS.glob("*.ogg"))[:CLIPS_PER_LANGUAGE]
    return [load_audio({"path": path})[: _DEMO_CLIP_S * SAMPLE_RATE] for path in recordings]


def _warn_of_window(language: str, usual: Sequence[str], at_30_s: Sequence[str]) -> None:
    change = sum(map(Levenshtein.distance, usual, at_30_s, strict=True)) / max(1, sum(map(len, usual)))
    if change > _MOST_WINDOW_CHANGE:
        logger.warning(
            "Stock runtimes pad each clip to 30 s, which changes %.0f%% of the characters that this run writes for "
            "%d clips in %s. Expect more errors than in the run, or train with --short_window false.",
            *(100 * change, len(usual), language),
        )
