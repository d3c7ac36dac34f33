"""What an aligner's output says for and against one transcript, as a few figures."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from rapidfuzz.distance import Levenshtein

from quasr_hf.scores.alignment import BLANK, Pair, best_path, frames_needed, greedy_path, onsets

SHORTFALL = 0  # the feature that says most alone: how far the text falls short of the likeliest letters
_FLOOR = -7.0  # no one frame may count for more than this log-probability


@dataclass(frozen=True)
class Evidence:
    features: np.ndarray
    word_support: list[float]  # for each word: 0 at best, and lower the less the audio bears it out
    word_starts: list[int]  # the frame of each word after the first


def weigh(pair: Pair) -> Evidence | None:
    """None if the transcript has no letters, or more than its clip has room for."""
    labels = pair.labels
    if not 0 < frames_needed(labels) <= len(pair.emission):
        return None
    emission = np.maximum(pair.emission, _FLOOR)
    frames = np.arange(len(emission))
    path, greedy = best_path(emission, labels), greedy_path(emission)
    on_path, at_best = emission[frames, path], emission[frames, greedy]
    letter_starts, heard_starts = onsets(path), onsets(greedy)
    letters, heard = len(labels), len(heard_starts)
    size = max(letters, heard)

    support = np.maximum.reduceat(np.where(path == BLANK, _FLOOR, on_path), letter_starts)
    unexplained = np.where(path == BLANK, -emission[:, BLANK], 0)
    shortfall = np.maximum(at_best - on_path, 0)
    # The same letters backwards fit clear and muddy speech alike badly, so only a true transcript beats them.
    lead = on_path.sum() - emission[frames, best_path(emission, labels[::-1])].sum()
    sounding = 1 - np.exp(emission[:, BLANK])
    expected = np.maximum(np.diff(sounding, prepend=0), 0).sum()
    features = [
        shortfall.sum() / size,
        lead / size,
        lead / size**0.5,
        Levenshtein.distance(labels, greedy[heard_starts].tolist()) / size,
        np.log((letters + 2) / (heard + 2)),
        np.log((letters + 2) / (sounding.sum() + 2)),
        np.log((letters + 2) / (expected + 2)),
        np.log(letters / len(emission)),
        np.log(letters),
        at_best[heard_starts].mean() if heard else _FLOOR / 2,
        support.mean(),
        *(support[:count].mean() for count in (3, 8)),
        *(support[-count:].mean() for count in (3, 8)),
        *(_window_sums(support, count).min() / min(count, letters) for count in (6, 14)),
        _window_sums(support, 10).max() / min(10, letters),
        np.sqrt(unexplained.sum() / size),
        *(np.sqrt(_window_sums(unexplained, count).max()) for count in (20, 50)),
        np.sqrt(unexplained[: letter_starts[min(2, letters - 1)]].sum()),
        np.sqrt(unexplained[letter_starts[max(0, letters - 3)] :].sum()),
        np.sqrt(_window_sums(shortfall, 35).max()),
        np.log(_window_sums(np.diff(letter_starts, append=len(emission)), 8).min() / min(8, letters)),
    ]
    firsts = np.cumsum([0, *map(len, pair.words)])
    word_starts = letter_starts[firsts[(firsts > 0) & (firsts < letters)]]
    # Each word answers for its letters, and for speech that is left over before the next. A marker has only that.
    bounds = np.concatenate([[0], letter_starts[1:], [len(emission)]])
    word_support = [
        float(
            min(
                support[first:end].mean() if end > first else 0,
                -unexplained[bounds[max(0, min(first, end - 1))] : bounds[end]].sum() / 5,
            )
        )
        for first, end in pairwise(firsts)
    ]
    return Evidence(np.array(features, dtype=np.float32), word_support, word_starts.tolist())


def _window_sums(values: np.ndarray, width: int) -> np.ndarray:
    totals = np.concatenate([[0], values.cumsum()])
    width = min(width, len(values))
    return totals[width:] - totals[:-width]
