"""Raw A (eq. 2 to 4): how well a transcript agrees with what a CTC model hears."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from quasr_hf.scores.clips import Clips
from quasr_hf.scores.torchaudio_models import load_torchaudio
from quasr_hf.text import Orthography, normalise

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


def spoken_words(text: str, orthography: Orthography) -> list[str]:
    """The normalised transcript, without its markers of incomplete transcription, which nobody said."""
    return normalise(orthography.remove_markers(text)[0].replace("\0", " "), orthography).split()


def align(aligner: Aligner, emission: Tensor, words: Sequence[str]) -> Alignment:
    """Both scores are 0, with a note, where no alignment exists."""
    spelt = [labels for labels in map(aligner.spell, words) if labels]
    labels = [label for word in spelt for label in word]
    transcript = "".join(aligner.symbols[label] for label in labels)
    if not transcript.strip(ANY_LETTER):
        return Alignment(note="no letter that the aligner knows")
    if len(emission) < frames_needed(labels):
        return Alignment(note="transcript too long for its clip")
    spans = iter(force_align(with_any_letter(emission, aligner.symbols), labels))
    words_spans = [
        [span for label, span in zip(word, spans, strict=False) if aligner.symbols[label] != ANY_LETTER]
        for word in spelt
    ]
    heard = greedy_text(emission, aligner.symbols)
    return Alignment(
        word_confidence([each for each in words_spans if each]), ctc_agreement(transcript, heard)
    )


def frames_needed(labels: Sequence[int]) -> int:
    """CTC needs a frame for each label, and a blank between two alike."""
    return len(labels) + sum(first == second for first, second in zip(labels, labels[1:], strict=False))


def with_any_letter(emission: Tensor, symbols: Sequence[str]) -> Tensor:
    """Where the last symbol is ANY_LETTER, add its column: the probability of any letter at all."""
    if symbols[-1] != ANY_LETTER:
        return emission
    return torch.cat([emission, emission[..., 1:].logsumexp(dim=-1, keepdim=True)], dim=-1)


def greedy_text(emission: Tensor, symbols: Sequence[str]) -> str:
    best = emission.argmax(dim=1).unique_consecutive().tolist()
    return "".join(symbols[label] for label in best if label != BLANK)


def force_align(emission: Tensor, labels: Sequence[int]) -> list[Span]:
    """Each label's span on the likeliest path that spells them all."""
    path, scores = load_torchaudio().functional.forced_align(
        emission[None], torch.tensor([labels]), blank=BLANK
    )
    path, probabilities = path[0].numpy(), scores[0].exp().numpy()
    starts = np.flatnonzero(np.diff(path, prepend=-1))
    ends = np.append(starts[1:], len(path))
    means = np.add.reduceat(probabilities, starts) / (ends - starts)
    spoken = path[starts] != BLANK
    return list(map(Span, starts[spoken].tolist(), ends[spoken].tolist(), means[spoken].tolist()))
