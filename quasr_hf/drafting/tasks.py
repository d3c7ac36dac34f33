"""One file's way from sound to draft: the pieces that it gives, and what is written from their lines."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from statistics import fmean

from quasr_hf.audio import SAMPLE_RATE
from quasr_hf.corpus.cutting import MIN_DURATION_S, is_silent
from quasr_hf.drafting.draft import Draft, Line
from quasr_hf.drafting.elan import write_filled_elan, write_new_elan
from quasr_hf.drafting.jobs import Job
from quasr_hf.drafting.segmented import read_segmented
from quasr_hf.drafting.text_formats import TEXT_FORMATS
from quasr_hf.files import write_text
from quasr_hf.recognition.segmentation import Piece, cut_file, cut_recording
from quasr_hf.recording import Recording, open_recording, stated_duration_s

logger = logging.getLogger(__name__)


class WholeRecording:
    def __init__(self, job: Job, format: str) -> None:
        self.job, self._format = job, format
        self.duration_s = self._read_s = stated_duration_s(job.source)

    def pieces(self, usual_s: float, longest_s: float) -> Iterator[Piece]:
        self._read_s = yield from cut_file(self.job.source, usual_s, longest_s)

    def reached_s(self, latest: Piece) -> float:
        return latest.end_s

    def write(self, lines: Sequence[Line]) -> None:
        draft = Draft(tuple(line for line in lines if line.words), self._read_s)
        if not draft.lines:
            logger.warning("No speech was heard in %s, so its draft is empty.", self.job.source)
        if self._format in TEXT_FORMATS:
            write_text(self.job.output, TEXT_FORMATS[self._format](draft))
        else:
            write_new_elan(self.job.output, draft, self.job.source)


class SegmentedFile:
    def __init__(self, job: Job, tiers: Sequence[str]) -> None:
        self.job, self._segmented = job, read_segmented(job.source, tiers)
        self._segments = [Line(*span, (), 0.0, tier) for tier, spans in self._segmented.spans.items() for span in spans]
        self._owners: list[int] = []  # the segment of each piece
        self.duration_s = sum(segment.end_s - segment.start_s for segment in self._segments)
        self._reached_s = 0.0

    def pieces(self, usual_s: float, longest_s: float) -> Iterator[Piece]:
        with open_recording(self._segmented.medium) as recording:
            for number, segment in enumerate(self._segments):
                self._reached_s += segment.end_s - segment.start_s
                for piece in _pieces_of(recording, max(0, segment.start_s), segment.end_s, usual_s, longest_s):
                    self._owners.append(number)
                    yield piece

    def reached_s(self, latest: Piece) -> float:
        return self._reached_s

    def write(self, lines: Sequence[Line]) -> None:
        filled = list(self._segments)
        for number, pairs in groupby(zip(self._owners, lines, strict=True), key=lambda pair: pair[0]):
            own = [line for _, line in pairs]
            words = tuple(word for line in own for word in line.words)
            confidence = fmean([line.confidence for line in own], [line.end_s - line.start_s for line in own])
            filled[number] = replace(filled[number], words=words, confidence=confidence)
        if empty := sum(not line.words for line in filled):
            logger.warning(
                "%d of the %d segments of %s stay empty: they hold no speech, or lie past the end of %s.",
                *(empty, len(filled), self.job.source, self._segmented.medium.name),
            )
        write_filled_elan(self.job.output, Draft(tuple(filled), self.duration_s), self._segmented)


Task = WholeRecording | SegmentedFile


def _pieces_of(recording: Recording, start_s: float, end_s: float, usual_s: float, longest_s: float) -> Iterator[Piece]:
    """A segment is taken to hold speech. It is cut only if it is longer than the model is used to."""
    if end_s - start_s > longest_s:
        yield from cut_recording(recording, usual_s, longest_s, start_s, end_s)
        return
    samples = recording.read(start_s, end_s)
    if len(samples) >= MIN_DURATION_S * SAMPLE_RATE and not is_silent(samples):
        end_s = min(end_s, start_s + len(samples) / SAMPLE_RATE)
        yield Piece(start_s, end_s, samples, start_s, end_s)
