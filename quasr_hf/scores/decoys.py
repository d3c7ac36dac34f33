"""Pairs that are known to be wrong, made from the corpus's own, and clips made hard to hear."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import soxr

from quasr_hf.audio import MAX_DURATION_S, SAMPLE_RATE
from quasr_hf.scores.alignment import BLANK, Pair
from quasr_hf.scores.verdicts import EXTRA_SPEECH, EXTRA_TEXT, OTHER_TEXT, SHIFTED

Random = np.random.Generator


def _some(words: Sequence[Sequence[int]], random: Random) -> int:
    """How many of a transcript's words a fault takes: enough to be a fault, and not a slip."""
    return max(1, round(len(words) * random.uniform(0.25, 0.7)))


def _speech_point(emission: np.ndarray, share: float) -> int:
    """The frame by which this share of the clip's letters has been heard."""
    heard = np.cumsum(1 - np.exp(emission[:, BLANK]))
    return int(np.searchsorted(heard, share * heard[-1]))


def other_text(own: Pair, other: Pair, random: Random) -> Pair:
    return Pair(own.emission, other.words)


def words_added(own: Pair, other: Pair, random: Random) -> Pair:
    added = other.words[: max(2, _some(own.words, random))]
    return Pair(own.emission, [*own.words, *added] if random.random() < 0.6 else [*added, *own.words])


def audio_cut_short(own: Pair, other: Pair, random: Random) -> Pair:
    kept = random.uniform(0.4, 0.75)
    if random.random() < 0.6:
        return Pair(own.emission[: _speech_point(own.emission, kept)], own.words)
    return Pair(own.emission[_speech_point(own.emission, 1 - kept) :], own.words)


def words_missing(own: Pair, other: Pair, random: Random) -> Pair:
    count = _some(own.words, random)
    first = int(random.choice([0, len(own.words) - count, random.integers(len(own.words) - count + 1)]))
    return Pair(own.emission, [*own.words[:first], *own.words[first + count :]])


def speech_added(own: Pair, other: Pair, random: Random) -> Pair:
    frames = max(40, round(len(own.emission) * random.uniform(0.25, 0.8)))
    start = _speech_point(other.emission, 0.05)
    parts = [own.emission, other.emission[start : start + frames]]
    return Pair(np.concatenate(parts[:: random.choice([1, -1])]), own.words)


def boundaries_shifted(own: Pair, other: Pair, random: Random) -> Pair:
    lost = random.uniform(0.2, 0.6)
    if random.random() < 0.5:
        frames = _speech_point(own.emission, lost)
        return Pair(np.concatenate([own.emission[frames:], other.emission[:frames]]), own.words)
    kept = _speech_point(own.emission, 1 - lost)
    return Pair(np.concatenate([other.emission[kept - len(own.emission) :], own.emission[:kept]]), own.words)


class Decoy(NamedTuple):
    make: Callable[[Pair, Pair, Random], Pair]  # from a pair and another
    reason: str  # given for a real pair that looks like it


DECOYS = (
    Decoy(other_text, OTHER_TEXT),
    Decoy(words_added, EXTRA_TEXT),
    Decoy(audio_cut_short, EXTRA_TEXT),
    Decoy(words_missing, EXTRA_SPEECH),
    Decoy(speech_added, EXTRA_SPEECH),
    Decoy(boundaries_shifted, SHIFTED),
)


def made_hard(samples: np.ndarray, random: Random) -> np.ndarray:
    """The same words from an unfamiliar voice, or in noise, or both. Its transcript is as right as it was."""
    kind = random.integers(3)
    if kind != 0:
        slowest = min(1.25, MAX_DURATION_S * SAMPLE_RATE / (len(samples) + 2))
        samples = soxr.resample(samples, SAMPLE_RATE, SAMPLE_RATE * random.uniform(0.78, slowest))
    if kind != 1:
        spectrum = np.fft.rfft(random.normal(size=len(samples)))
        noise = np.fft.irfft(spectrum / np.arange(20, len(spectrum) + 20) ** random.uniform(0, 0.8), len(samples))
        samples = samples + noise * samples.std() / noise.std() * 10 ** (-random.uniform(0, 18) / 20)
    return samples.astype(np.float32)
