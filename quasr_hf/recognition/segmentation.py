"""Cutting long recordings at their pauses, into pieces like the clips that a model was trained on."""

import logging
import math
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from quasr_hf.audio import MAX_DURATION_S, SAMPLE_RATE
from quasr_hf.corpus.source import Source, is_medium
from quasr_hf.errors import QuasrError
from quasr_hf.recognition.voice import FRAME_S, FRAME_SAMPLES, with_speech_probabilities
from quasr_hf.recording import MEDIA_SUFFIXES, Recording, open_recording

logger = logging.getLogger(__name__)

_BLOCK_S = 64  # whole frames
# Speech begins where the probability passes the first, and lasts while it stays over the second.
_SURE, _LIKELY = 0.5, 0.35
_SHORTEST_SOUND_S = 0.12  # less is a click
_SHORTEST_PAUSE_S = 0.1
_CLAUSE_PAUSE_S = 0.7  # ends a piece that has grown longer than usual
_UTTERANCE_PAUSE_S = 1.0  # always ends a piece
_MARGIN_S = 0.4  # of silence that a piece keeps on each side
_LEAD_S = 0.06  # for a weak first sound; the detector lingers about as long over the last
_SHORTEST_LIMIT_S = 3.0  # even for a model of single words
_CUT_SHORT_S = 1.0

Span = tuple[int, int]  # frames, without the last


@dataclass(frozen=True)
class Piece:
    """Speech with a margin of silence. Times are seconds in the recording, and pieces never overlap."""

    start_s: float
    end_s: float
    samples: np.ndarray  # 16 kHz mono float32, from start_s to end_s
    speech_start_s: float
    speech_end_s: float


def list_recordings(paths: Iterable[str | Path]) -> list[Path]:
    """The given files, and the sound and video under the given folders: there, one format of each recording."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise QuasrError(f"{path} does not exist. Give recordings, or folders that hold some.")
        media = _best_formats(filter(is_medium, Source(path).files)) if path.is_dir() else [path]
        if not media:
            raise QuasrError(f"{path} holds no recordings. Those end in {', '.join(MEDIA_SUFFIXES)}.")
        for medium in media:
            found.setdefault(medium.resolve(), medium)
    return list(found.values())


def _best_formats(media: Iterable[Path]) -> list[Path]:
    worst_first = sorted(media, key=lambda path: -MEDIA_SUFFIXES.index(path.suffix.lower()))
    return sorted({path.with_suffix(""): path for path in worst_first}.values())


def cut_file(path: Path, usual_s: float, longest_s: float) -> Generator[Piece, None, float]:
    """The speech of a sound or video file, in order, with a minute or two of it in memory. May raise UnreadableAudio.

    `usual_s` and `longest_s` are the lengths of a typical and a long training clip. Returns the sound's length.
    """
    with open_recording(path) as recording:
        read_s = yield from cut_recording(recording, usual_s, longest_s)
    if recording.promised_s and recording.promised_s > read_s + _CUT_SHORT_S:
        logger.warning("%s is cut short: it holds %.0f s of its %.0f s.", path.name, read_s, recording.promised_s)
    return read_s


def cut_recording(
    recording: Recording, usual_s: float, longest_s: float, start_s: float = 0, end_s: float = math.inf
) -> Generator[Piece, None, float]:
    """`cut_file` for a stretch of an open recording. Returns the time at which the stretch or the sound ends."""
    longest_s = min(max(longest_s, _SHORTEST_LIMIT_S), MAX_DURATION_S)
    # What has not been cut yet, from frame `passed` of the recording.
    samples, probabilities, passed = np.zeros(0, np.float32), np.zeros(0, np.float32), 0
    for block in chain(with_speech_probabilities(recording.blocks(_BLOCK_S, start_s, end_s)), [None]):
        if block:
            samples, probabilities = np.concatenate([samples, block[0]]), np.concatenate([probabilities, block[1]])
        speech = find_speech(probabilities, usual_s, longest_s)
        # What follows may change the last cuts, so they wait for the next block.
        settled = len(probabilities) - (_frames(longest_s + _UTTERANCE_PAUSE_S) if block else 0)
        done = max(0, settled)
        for spoken, heard in zip(speech, _with_margins(speech, len(probabilities)), strict=True):
            if heard[1] > settled:
                done = min(done, heard[0])
                break
            yield _piece(samples, start_s + passed * FRAME_S, spoken, heard)
        if block:
            samples, probabilities, passed = samples[done * FRAME_SAMPLES :], probabilities[done:], passed + done
    return start_s + passed * FRAME_S + len(samples) / SAMPLE_RATE


def find_speech(probabilities: np.ndarray, usual_s: float, longest_s: float) -> list[Span]:
    """The speech of each piece, from each frame's probability of speech. With margins, none exceeds `longest_s`."""
    usual, longest = _frames(usual_s), int(longest_s / FRAME_S) - 2 * _frames(_MARGIN_S)
    pieces, waiting = [], [sounds] if (sounds := _sounds(probabilities)) else []
    while waiting:
        group = waiting.pop()
        start, end = group[0][0], group[-1][1]
        pauses = [after[0] - before[1] for before, after in zip(group, group[1:], strict=False)]
        needed_s = 0 if end - start > longest else _CLAUSE_PAUSE_S if end - start > usual else _UTTERANCE_PAUSE_S
        if pauses and max(pauses) >= _frames(needed_s):
            cut = pauses.index(max(pauses)) + 1
            waiting += [group[cut:], group[:cut]]
        elif end - start > longest:
            earliest, latest = start + longest // 3, min(start + longest, end - longest // 3)
            weakest = earliest + int(probabilities[earliest:latest].argmin())
            waiting += [[(weakest, end)], [(start, weakest)]]
        else:
            pieces.append((start, end))
    return pieces


def _sounds(probabilities: np.ndarray) -> list[Span]:
    """Stretches of speech with no pause in them."""
    edges = np.flatnonzero(np.diff(probabilities > _LIKELY, prepend=False, append=False))
    sounds: list[Span] = []
    for start, end in edges.reshape(-1, 2).tolist():
        joins = sounds and start - sounds[-1][1] < _frames(_SHORTEST_PAUSE_S)
        sounds.append((sounds.pop()[0] if joins else start, end))
    return [span for span in sounds if (probabilities[slice(*span)] > _SURE).sum() >= _frames(_SHORTEST_SOUND_S)]


def _with_margins(speech: list[Span], length: int) -> list[Span]:
    """Neighbours share a short pause equally."""
    middles = [(before[1] + after[0]) // 2 for before, after in zip(speech, speech[1:], strict=False)]
    bounds, margin = [0, *middles, length], _frames(_MARGIN_S)
    return [(max(start - margin, bounds[n]), min(end + margin, bounds[n + 1])) for n, (start, end) in enumerate(speech)]


def _piece(samples: np.ndarray, offset_s: float, spoken: Span, heard: Span) -> Piece:
    own = samples[heard[0] * FRAME_SAMPLES : heard[1] * FRAME_SAMPLES].copy()
    start_s = round(offset_s + heard[0] * FRAME_S, 6)
    end_s = round(start_s + len(own) / SAMPLE_RATE, 6)
    speech_start_s = max(start_s, offset_s + spoken[0] * FRAME_S - _LEAD_S)
    speech_end_s = min(end_s, offset_s + spoken[1] * FRAME_S)
    return Piece(start_s, end_s, own, speech_start_s, speech_end_s)


def _frames(seconds: float) -> int:
    return round(seconds / FRAME_S)
