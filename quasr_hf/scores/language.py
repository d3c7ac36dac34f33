"""Scoring one language's clips: fit on a sample of its train split, then let everything stream through."""

import logging
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from quasr_hf.audio import SAMPLE_RATE
from quasr_hf.processes import is_main_process, on_main_process, share_out
from quasr_hf.scores.alignment import Aligner, Pair, align, greedy_text, pair_up
from quasr_hf.scores.calibration import RIGHT, Calibration, calibrate
from quasr_hf.scores.clips import Clips
from quasr_hf.scores.decoys import DECOYS, Decoy, made_hard
from quasr_hf.scores.evidence import weigh
from quasr_hf.scores.fitted import MOST_FITTING_S, CannotFit, FittedAligner
from quasr_hf.scores.scorers import FITTED, Scorers
from quasr_hf.scores.trust import Hearing, Transcript, judge
from quasr_hf.scores.verdicts import DOUBTED

logger = logging.getLogger(__name__)

# Given row numbers: the samples of those that can be used, by row number.
ReadClips = Callable[[Sequence[int]], dict[int, np.ndarray]]

_CLIPS_AT_ONCE = 32
_DECOY_SOURCES, _HARD_SOURCES, _MOST_CALIBRATING = 640, 224, 3000
_LEAST_CALIBRATING = 100
_LEAST_RIGHT = 0.4  # in a corpus that seems worse, right pairs cannot be told from the rest


@dataclass(frozen=True)
class _Batch:
    rows: list[int]
    clips: Clips
    q_raw: list[float]


class _Scored(NamedTuple):
    columns: dict[str, Any]
    hearing: Hearing | None = None
    pair: Pair | None = None  # kept only for the few rows that decoys are made from


class LanguageScoring:
    def __init__(
        self,
        scorers: Scorers,
        read: ReadClips,
        transcripts: Mapping[int, Transcript],
        train_rows: Sequence[int],
        language: str,
        seed: int,
    ) -> None:
        self._scorers, self._read, self._transcripts, self._seed = scorers, read, transcripts, seed
        self._name = language if language not in ("", "und") else "the corpus"
        self._train_rows = np.random.default_rng(seed).permutation(train_rows).tolist()
        self._calibrating = [row for row in self._train_rows if not transcripts[row].is_overlapped]
        self._decoy_sources = set(self._calibrating[:_DECOY_SOURCES])
        self._aligner = scorers.pretrained_aligner
        self._decoys: Sequence[Decoy] = DECOYS
        self._progress = tqdm(
            total=len(transcripts),
            desc=f"Scoring {self._name}",
            unit="clip",
            disable=None if is_main_process() else True,
        )

    def run(self) -> dict[int, dict[str, Any]]:
        """The raw score and trust columns by row, for the rows whose audio can be used."""
        with self._progress:
            sample = self._fit_aligner() if not self._aligner and self._scorers.aligner_name == FITTED else []
            rest = sorted(self._transcripts.keys() - {row for batch in sample for row in batch.rows})
            parts = share_out(self._score, sample)
            del sample
            parts += share_out(lambda rows: self._score(self._listen(rows)), _chunks(rest))
        scored = {row: each for part in parts for row, each in part.items()}
        trust = self._trust(self._aligner, scored) if self._aligner else {}
        return {row: each.columns | trust.get(row, {}) for row, each in scored.items()}

    def _listen(self, rows: Sequence[int]) -> _Batch:
        samples = self._read(rows)
        clips = Clips(list(samples.values()), self._scorers.device)
        q_raw = self._scorers.acoustic(clips) if samples else []
        self._progress.update(len(rows))
        return _Batch(list(samples), clips, q_raw)

    def _fit_aligner(self) -> list[_Batch]:
        """Returns the random train clips that it was fitted on, of which only the encoder's states are kept."""
        sample, seconds = [], 0.0
        for rows in _chunks(self._train_rows):
            if seconds < MOST_FITTING_S and (batch := self._listen(rows)).rows:
                seconds += sum(map(len, batch.clips.samples)) / SAMPLE_RATE
                batch.clips.keep_only_states()
                sample.append(batch)
        self._progress.set_postfix_str("fitting the aligner")
        states = [each for batch in sample for each in batch.clips.states]
        words = [self._transcripts[row].words for batch in sample for row in batch.rows]
        try:
            self._aligner = FittedAligner(states, words, self._seed)
        except CannotFit as reason:
            logger.warning(
                "No alignment score (A) or trust for %s: %s. Train with --variant TQ or C, which need neither; "
                "or add speech; or score with a pretrained aligner (--aligner mms, or a Hugging Face CTC model).",
                self._name,
                reason,
            )
        self._progress.set_postfix_str("")
        return sample

    def _score(self, batch: _Batch) -> dict[int, _Scored]:
        acoustic = [{"q_raw": q_raw, "q_scorer": self._scorers.acoustic_name} for q_raw in batch.q_raw]
        if not (aligner := self._aligner) or not batch.rows:
            return dict(zip(batch.rows, map(_Scored, acoustic), strict=True))
        scored = {}
        for row, columns, pair in zip(batch.rows, acoustic, self._pairs(aligner, batch.rows, batch.clips), strict=True):
            found, evidence = align(pair, aligner.symbols), weigh(pair)
            columns |= {"a_word": found.a_word, "a_ctc": found.a_ctc, "a_raw": found.a_raw}
            columns |= {"a_scorer": self._scorers.aligner_name, "a_note": found.note}
            heard = greedy_text(pair.emission, aligner.symbols, evidence.word_starts if evidence else ())
            hearing = Hearing(evidence, bool(pair.labels) and not evidence, unicodedata.normalize("NFC", heard))
            scored[row] = _Scored(columns, hearing, pair if row in self._decoy_sources else None)
        return scored

    def _pairs(self, aligner: Aligner, rows: Sequence[int], clips: Clips) -> list[Pair]:
        return pair_up(aligner, clips, [self._transcripts[row].words for row in rows])

    def _trust(self, aligner: Aligner, scored: Mapping[int, _Scored]) -> dict[int, dict[str, Any]]:
        hearings = {row: each.hearing for row, each in scored.items() if each.hearing}
        calibration = self._calibrate(aligner, scored, hearings)
        if isinstance(calibration, str):
            logger.warning("No trust for %s: %s. --variant auto will weight it evenly.", self._name, calibration)
            return {}
        columns = judge(calibration, self._transcripts, hearings, self._train_rows)
        doubted = sum(each["trust"] < DOUBTED for each in columns.values())
        logger.info("Probably wrong in %s: %s of %s transcripts.", self._name, f"{doubted:,}", f"{len(columns):,}")
        return columns

    def _calibrate(
        self, aligner: Aligner, scored: Mapping[int, _Scored], hearings: Mapping[int, Hearing]
    ) -> Calibration | str:
        """The calibration, or why there can be none."""
        features = {
            row: evidence.features
            for row in self._calibrating[:_MOST_CALIBRATING]
            if row in hearings and (evidence := hearings[row].evidence)
        }
        pairs = [pair for row in features if (pair := scored[row].pair)]
        if len(pairs) < _LEAST_CALIBRATING:
            return f"{len(pairs)} train utterances are too few to calibrate on ({_LEAST_CALIBRATING} are needed)"

        def hear_made_hard(rows: Sequence[int]) -> list[Pair]:
            clips = self._read(rows)
            hard = [made_hard(clips[row], np.random.default_rng([self._seed, row])) for row in rows]
            return self._pairs(aligner, rows, Clips(hard, self._scorers.device))

        hard = [pair for part in share_out(hear_made_hard, _chunks(list(features)[:_HARD_SOURCES])) for pair in part]
        real = np.stack(list(features.values()))
        calibration = on_main_process(lambda: calibrate(real, pairs, hard, self._decoys, self._seed))
        if calibration.shares[RIGHT] < _LEAST_RIGHT:
            return "most of its transcripts fit their audio no better than decoys do, so check tiers and pairing"
        return calibration


def _chunks(rows: Sequence[int]) -> list[Sequence[int]]:
    return [rows[start : start + _CLIPS_AT_ONCE] for start in range(0, len(rows), _CLIPS_AT_ONCE)]
