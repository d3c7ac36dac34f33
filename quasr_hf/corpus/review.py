"""Applying review decisions to the clips of a build."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from quasr_hf.corpus.cleaning import Cleaner
from quasr_hf.corpus.decisions import (
    CORRECTED,
    DROPPED,
    RIGHT,
    UNDECIDED,
    Decision,
    by_key,
    decisions_in,
    in_order,
    read_decisions,
    standing,
)
from quasr_hf.corpus.splits import Clip
from quasr_hf.corpus.summary import shortened
from quasr_hf.corpus.utterance import Reason, Skip, Utterance
from quasr_hf.errors import QuasrError

log = logging.getLogger(__name__)


class Review:
    """The decisions that a dataset folder keeps, with those of the files given to this build."""

    def __init__(self, folder: Path, files: Sequence[Path], cleaner: Cleaner) -> None:
        self._given = {path: read_decisions(path) for path in files}
        self.decisions = in_order([*decisions_in(folder), *(d for each in self._given.values() for d in each)])
        self._histories, self._cleaner = by_key(self.decisions), cleaner
        self.source_texts: dict[str, str] = {}  # by key, what the source says where a decision was applied

    def apply(self, clips: Sequence[Clip], earlier_keys: Collection[str]) -> list[Utterance | Skip]:
        """What becomes of each clip. A decision never overrides a later edit of the source."""
        present = {clip.utterance.key for clip in clips}
        for path, decisions in self._given.items():
            if decisions and not any(d.key in present or d.key in earlier_keys for d in decisions):
                raise QuasrError(
                    f"{path} is about none of this corpus's clips. Give it to the build of the dataset whose "
                    "report saved it."
                )
        standings = [
            standing(self._histories[utterance.key], utterance.raw_text, utterance.recording, start, end)
            for utterance, start, end, _ in clips
            if utterance.key in self._histories
        ]
        applied = {d.key: d for d, _ in standings if d and d.verdict != UNDECIDED}
        if self.decisions:
            self._log(applied, [d for _, d in standings if d], present)
        return [self._decided(clip.utterance, applied.get(clip.utterance.key)) for clip in clips]

    def _decided(self, utterance: Utterance, decision: Decision | None) -> Utterance | Skip:
        if decision is None:
            return utterance
        self.source_texts[utterance.key] = utterance.raw_text
        if decision.verdict == DROPPED:
            return utterance.skipped(Reason.DROPPED, f"by {decision.reviewer}" * bool(decision.reviewer))
        if decision.verdict == CORRECTED:
            text, marks = self._cleaner.clean(decision.correction)
            if not self._cleaner.has_words(text):
                return utterance.skipped(Reason.NO_WORDS, f'corrected in review to "{decision.correction}"')
            utterance = replace(utterance, raw_text=decision.correction, text=text, marks=marks)
        return replace(utterance, reviewed=True)

    def _log(self, applied: dict[str, Decision], outdated: Sequence[Decision], present: set[str]) -> None:
        counts = Counter(decision.verdict for decision in applied.values())
        log.info("Review: %s.", ", ".join(f"{counts[v]:,} {v}" for v in (RIGHT, CORRECTED, DROPPED)))
        edited = [f"Not applied, as the source has been edited since the review: {d}" for d in outdated]
        by_reviewer = {(decision.key, decision.reviewer): decision for decision in self.decisions}
        overruled = [
            f"Reviewers disagree, and the later decision holds: {last} over "
            f"{d.reviewer or 'an unnamed reviewer'} ({d.verdict})"
            for d in by_reviewer.values()
            if (last := applied.get(d.key))
            and d.verdict != UNDECIDED
            and d.source_text == last.source_text
            and (d.verdict, d.correction) != (last.verdict, last.correction)
        ]
        for line in (*shortened(edited), *shortened(overruled)):
            log.warning("%s", line)
        if absent := self._histories.keys() - present:
            log.warning("Decisions kept for clips that are no longer in the corpus: %s.", f"{len(absent):,}")
