"""From each pair's evidence to its trust, the kind of fault that is suspected, and the doubtful words."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from quasr_hf.scores.calibration import RIGHT, Calibration, posterior
from quasr_hf.scores.evidence import Evidence
from quasr_hf.scores.verdicts import (
    DOUBTED,
    EXTRA_SPEECH,
    EXTRA_TEXT,
    OTHER_LANGUAGE,
    OTHER_TEXT,
    OVERLAP,
    SHIFTED,
    WHOLE_RECORDING,
)

_CORPUS_PRIOR = 10  # a recording's own mix of faults counts as much as the corpus's at this many utterances
_LEAST_IN_RECORDING, _MOSTLY = 5, 0.7
_OVERLAPPED = 0.1


@dataclass(frozen=True)
class Transcript:
    words: Sequence[str]  # normalised, one for each word of the text; empty where that is no speech
    recording: object = None
    overlap: float = 0.0
    reviewed: bool = False  # a person has marked it right, or corrected it

    @property
    def is_overlapped(self) -> bool:
        return self.overlap > _OVERLAPPED


@dataclass(frozen=True)
class Hearing:
    """What the aligner made of a transcript."""

    evidence: Evidence | None
    too_long: bool  # for its clip, if there is no evidence; or else it has no letters to align
    heard: str


def judge(
    calibration: Calibration,
    transcripts: Mapping[int, Transcript],
    hearings: Mapping[int, Hearing],
    train_rows: Sequence[int],
) -> dict[int, dict[str, Any]]:
    """The trust columns by row. Only train rows inform the judgement of others."""
    rows = list(hearings)
    reasons = np.array(calibration.reasons)
    likelihoods = np.ones((len(rows), len(reasons)))
    likelihoods[[hearings[row].too_long for row in rows]] = (reasons == EXTRA_TEXT) + 1e-9 * (reasons != "")
    weighed = {n: evidence for n, row in enumerate(rows) if (evidence := hearings[row].evidence)}
    likelihoods[list(weighed)] = calibration.likelihoods(np.stack([each.features for each in weighed.values()]))
    in_train = np.isin(rows, train_rows)
    chances = posterior(likelihoods, calibration.shares)

    out_of_step = np.zeros(len(rows), dtype=bool)
    for members in _recordings([transcripts[row] for row in rows]):
        informing = [n for n in members if in_train[n] and not transcripts[rows[n]].is_overlapped]
        if len(informing) >= _LEAST_IN_RECORDING:
            chances[members] = posterior(likelihoods[members], _own_shares(likelihoods[informing], calibration))
            out_of_step[members] = np.mean(chances[informing, RIGHT] < DOUBTED) >= _MOSTLY

    sure = [row for n, row in enumerate(rows) if in_train[n] and chances[n, RIGHT] >= DOUBTED]
    spelling = _Spelling([transcripts[row].words for row in sure])
    supports = [s for row in sure if (own := hearings[row].evidence) for s in own.word_support if s < 0]
    weak_support = float(np.quantile(supports, 0.1)) if supports else 0.0

    columns = {}
    for n, row in enumerate(rows):
        transcript, hearing = transcripts[row], hearings[row]
        by_reason = {str(reason): float(chances[n, reasons == reason].sum()) for reason in reasons}
        trust, reason = by_reason.pop(""), ""
        if transcript.is_overlapped:
            # A second voice explains speech that the transcript lacks, and much else in proportion.
            unexplained = (1 - trust - by_reason.get(EXTRA_SPEECH, 0)) * (1 - transcript.overlap)
            trust, reason = 1 - unexplained, OVERLAP * (trust < DOUBTED)
        if transcript.reviewed:
            trust, reason = 1.0, ""
        if trust < DOUBTED:
            reason = max(by_reason, key=by_reason.__getitem__)
            if reason in (OTHER_TEXT, SHIFTED) and spelling.is_foreign(transcript.words):
                reason = OTHER_LANGUAGE
            elif out_of_step[n]:
                reason = WHOLE_RECORDING
        word_support = hearing.evidence.word_support if hearing.evidence and trust < DOUBTED else []
        doubtful = [str(place) for place, support in enumerate(word_support) if support < weak_support]
        columns[row] = {
            "trust": min(max(trust, 0.0), 1.0),
            "trust_reason": reason,
            "trust_words": " ".join(doubtful),
            "trust_heard": hearing.heard,
        }
    return columns


def _recordings(transcripts: Sequence[Transcript]) -> list[list[int]]:
    members = defaultdict(list)
    for number, transcript in enumerate(transcripts):
        if transcript.recording is not None:
            members[transcript.recording].append(number)
    return list(members.values())


def _own_shares(likelihoods: np.ndarray, calibration: Calibration) -> np.ndarray:
    """Faults come in runs: a recording that is offset or mispaired is wrong throughout."""
    shares = calibration.shares
    for _ in range(10):
        found = posterior(likelihoods, shares).sum(axis=0)
        shares = (found + _CORPUS_PRIOR * calibration.shares) / (len(likelihoods) + _CORPUS_PRIOR)
    return shares


class _Spelling:
    """Which letter follows which in the trusted transcripts. It only names a fault, and never finds one."""

    def __init__(self, transcripts: Sequence[Sequence[str]]) -> None:
        self._pairs = Counter(pair for words in transcripts for pair in self._pairs_in(words))
        self._firsts = Counter(first for first, _ in self._pairs.elements())
        surprises = [self._surprise(words) for words in transcripts]
        self._limit = 1.15 * np.quantile(surprises, 0.99) if surprises else np.inf

    @staticmethod
    def _pairs_in(words: Sequence[str]) -> list[tuple[str, str]]:
        return list(pairwise(f" {' '.join(filter(None, words))} "))

    def _surprise(self, words: Sequence[str]) -> float:
        kinds = len(self._firsts) + 1
        chances = [(self._pairs[p] + 0.1) / (self._firsts[p[0]] + 0.1 * kinds) for p in self._pairs_in(words)]
        return float(-np.log(chances).mean())

    def is_foreign(self, words: Sequence[str]) -> bool:
        return bool(self._surprise(words) > self._limit)
