"""Raw A (eq. 2 to 4): how well a transcript agrees with what a CTC model hears."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from quasr_hf.scores.clips import Clips
from quasr_hf.scores.torchaudio_models import load_torchaudio

BLANK = 0
ANY_LETTER = "\ufffd"  # stands for a letter that the aligner could not learn, and matches any sound


class Aligner(Protocol):
    symbols: Sequence[str]  # what each label spells; label 0 is the blank

    def spell(self, word: str) -> list[int]:
        """The labels of a normalised word; none if nothing in it can be aligned."""

    def emissions(self, clips: Clips, transcripts: Sequence[Sequence[str]]) -> list[Tensor]:
        """For each clip, [frames, labels] log-probabilities on the CPU, from a model that never saw its text."""


@dataclass(frozen=True)
class Alignment:
    a_word: float = 0.0
    a_ctc: float = 0.0
    note: str = ""  # why it could not be aligned

    @property
    def a_raw(self) -> float:
        """Eq. 4."""
        return (self.a_word + self.a_ctc) / 2


class Pair(NamedTuple):
    """A clip as the aligner hears it, and a transcript in the aligner's labels."""

    emission: np.ndarray  # [frames, labels] log-probabilities, from `with_any_letter`
    words: Sequence[Sequence[int]]

    @property
    def labels(self) -> list[int]:
        return [label for word in self.words for label in word]


def pair_up(aligner: Aligner, clips: Clips, transcripts: Sequence[Sequence[str]]) -> list[Pair]:
    return [
        Pair(with_any_letter(emission), [aligner.spell(word) for word in words])
        for emission, words in zip(aligner.emissions(clips, transcripts), transcripts, strict=True)
    ]


class Span(NamedTuple):
    """The frames of one token in a forced alignment, and their mean probability."""

    start: int
    end: int
    score: float


def word_confidence(words: Sequence[Sequence[Span]]) -> float:
    """a_word (eq. 2): the plain mean of each word's span scores, then the duration-weighted mean over words."""
    confidences = [sum(span.score for span in spans) / len(spans) for spans in words]
    return float(np.average(confidences, weights=[spans[-1].end - spans[0].start for spans in words]))


def ctc_agreement(transcript: str, heard: str) -> float:
    """a_ctc (eq. 3): max(0, 1 - CER). Whatever becomes of an ANY_LETTER is no error."""
    edits = Levenshtein.editops(transcript, heard)
    errors = sum(edit.tag == "insert" or transcript[edit.src_pos] != ANY_LETTER for edit in edits)
    return max(0.0, 1 - errors / len(transcript))


def align(pair: Pair, symbols: Sequence[str]) -> Alignment:
    """Both scores are 0, with a note, where no alignment exists."""
    transcript = "".join(symbols[label] for label in pair.labels)
    if not transcript.strip(ANY_LETTER):
        return Alignment(note="no letter that the aligner knows")
    if len(pair.emission) < frames_needed(pair.labels):
        return Alignment(note="transcript too long for its clip")
    spans = iter(force_align(pair.emission, pair.labels))
    words = [
        [span for label, span in zip(word, spans, strict=False) if symbols[label] != ANY_LETTER] for word in pair.words
    ]
    heard = greedy_text(pair.emission, symbols)
    return Alignment(word_confidence([word for word in words if word]), ctc_agreement(transcript, heard))


def frames_needed(labels: Sequence[int]) -> int:
    """CTC needs a frame for each label, and a blank between two alike."""
    return len(labels) + sum(first == second for first, second in zip(labels, labels[1:], strict=False))


def with_any_letter(emission: Tensor) -> np.ndarray:
    """With a last column for ANY_LETTER, if the aligner uses one: the probability of any letter at all."""
    return torch.cat([emission, emission[:, 1:].logsumexp(dim=1, keepdim=True)], dim=1).numpy()


def greedy_path(emission: np.ndarray) -> np.ndarray:
    return emission[:, :-1].argmax(axis=1)


def onsets(path: np.ndarray) -> np.ndarray:
    """The frames at which a letter begins."""
    return np.flatnonzero((np.diff(path, prepend=BLANK) != 0) & (path != BLANK))


def greedy_text(emission: np.ndarray, symbols: Sequence[str], word_starts: Sequence[int] = ()) -> str:
    """The likeliest letters. An aligner hears no spaces, so there are none but at the frames given."""
    path = greedy_path(emission)
    starts = onsets(path)
    letters = [symbols[label] for label in path[starts]]
    for place in np.searchsorted(starts, np.array(word_starts) - 1):
        if 0 < place < len(letters) and letters[place][0] != " ":
            letters[place] = " " * (not unicodedata.combining(letters[place][0])) + letters[place]
    return "".join(letters)


def best_path(emission: np.ndarray, labels: Sequence[int]) -> np.ndarray:
    """Each frame's label on the likeliest path that spells these labels."""
    align_one = load_torchaudio().functional.forced_align
    return align_one(torch.from_numpy(emission)[None], torch.tensor([labels]), blank=BLANK)[0][0].numpy()


def force_align(emission: np.ndarray, labels: Sequence[int]) -> list[Span]:
    """Each label's span on that path."""
    path = best_path(emission, labels)
    probabilities = np.exp(emission[np.arange(len(path)), path])
    starts = np.flatnonzero(np.diff(path, prepend=-1))
    ends = np.append(starts[1:], len(path))
    means = np.add.reduceat(probabilities, starts) / (ends - starts)
    spoken = path[starts] != BLANK
    return list(map(Span, starts[spoken].tolist(), ends[spoken].tolist(), means[spoken].tolist(), strict=True))
