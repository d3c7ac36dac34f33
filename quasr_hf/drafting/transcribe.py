"""Drafting any number of recordings into a folder."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tqdm.auto import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from quasr_hf.drafting.draft import Line
from quasr_hf.drafting.drafter import Drafter, load_run
from quasr_hf.drafting.jobs import Record, drafting_alone, plan_jobs
from quasr_hf.drafting.tasks import SegmentedFile, Task, WholeRecording
from quasr_hf.durations import in_words
from quasr_hf.errors import QuasrError
from quasr_hf.files import DiskFull, surfacing_interruptions
from quasr_hf.recognition.segmentation import Piece
from quasr_hf.whisper.loading import Recogniser

logger = logging.getLogger(__name__)

_GROUP_S = 600  # of short recordings, whose pieces share batches
# Of speech that is decoded together: a little at first, to learn the pace, and then enough to sort by length.
_FIRST_PART_S, _PART_S = 60, 900


@dataclass
class Outcome:
    written: list[Path] = field(default_factory=list)
    existing: list[Path] = field(default_factory=list)  # outputs that were there already, and are untouched
    failed: dict[Path, str] = field(default_factory=dict)  # inputs that gave no draft, and why


def transcribe(
    run: str | Path | Recogniser,
    audio: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    format: str = "eaf",
    language: str | None = None,
    tiers: Sequence[str] = (),
    greedy: bool = False,
) -> Outcome:
    """Draft recordings, folders of them or segmented ELAN files into the folder `out`.

    `run` is a run folder, a Hub id or a loaded model. `format` is eaf, textgrid, srt or txt. `tiers` names the
    tiers of ELAN files whose segments are to be filled. A file that cannot be drafted is listed in the outcome.
    """
    paths = [Path(audio)] if isinstance(audio, str | Path) else list(map(Path, audio))
    out, tiers = Path(out), [tiers] if isinstance(tiers, str) else list(tiers)
    jobs = plan_jobs(paths, out, format)
    if tiers and not any(job.fills_elan for job in jobs):
        raise QuasrError("--tier names the segments of an ELAN file, and none is given. Give the .eaf file itself.")
    recogniser = run if isinstance(run, Recogniser) else load_run(run)
    drafter = Drafter(recogniser, language, greedy, times_words=format in ("eaf", "textgrid"))

    with surfacing_interruptions(), drafting_alone(out):
        record = Record(out, drafter.settings(), tiers)
        existing = [job for job in jobs if job.output.exists()]
        for job in existing:
            record.require_unchanged(job)
        outcome = Outcome(existing=[job.output for job in existing])
        if existing:
            logger.info("Already there, and left as is: %s.", _some(outcome.existing))
        tasks: list[Task] = []
        for job in jobs:
            try:
                tasks.append(SegmentedFile(job, tiers) if job.fills_elan else WholeRecording(job, format))
            except (QuasrError, OSError) as error:
                if not job.output.exists():
                    _fail(outcome, job.source, error)
        # A group is decoded whole, so that its batches, and so its words, are those of an unbroken command.
        groups = [group for group in _grouped(tasks) if not all(task.job.output.exists() for task in group)]
        if groups:
            _draft_groups(groups, drafter, record, outcome)
    return outcome


def _grouped(tasks: Iterable[Task]) -> list[list[Task]]:
    groups: list[list[Task]] = []
    room_s = 0.0
    for task in tasks:
        if not groups or task.duration_s > room_s:
            groups.append([])
            room_s = _GROUP_S
        groups[-1].append(task)
        room_s -= task.duration_s
    return groups


def _draft_groups(groups: Sequence[Sequence[Task]], drafter: Drafter, record: Record, outcome: Outcome) -> None:
    progress = _Progress([task for group in groups for task in group])
    with progress.bar, logging_redirect_tqdm([logging.getLogger("quasr_hf")]):
        for group in groups:
            lines = _draft_group(group, drafter, progress, outcome)
            wanted = [task for task in lines if not task.job.output.exists()]
            record.note([task.job for task in wanted])
            for task in wanted:
                task.write(lines[task])
                outcome.written.append(task.job.output)
    if outcome.written:
        logger.info("Wrote %s in %s.", _some(outcome.written), in_words(progress.elapsed_s))


def _draft_group(
    group: Sequence[Task], drafter: Drafter, progress: _Progress, outcome: Outcome
) -> dict[Task, list[Line]]:
    """The lines of each task that could be read to its end."""
    lines: dict[Task, list[Line]] = {}
    owners: deque[list[Line]] = deque()  # where the line of each piece goes

    def all_pieces() -> Iterator[Piece]:
        for task in group:
            own: list[Line] = []
            try:
                with surfacing_interruptions():
                    for piece in task.pieces(drafter.vocabulary.usual_clip_s, drafter.vocabulary.longest_clip_s):
                        owners.append(own)
                        progress.read(task, piece)
                        yield piece
                lines[task] = own
            except DiskFull:  # no fault of this file
                raise
            except (QuasrError, OSError) as error:
                if not task.job.output.exists():
                    _fail(outcome, task.job.source, error)
            progress.read_all(task)

    pieces, part_s = all_pieces(), _FIRST_PART_S
    for first in pieces:
        for line in drafter.draft(_part(first, pieces, part_s), progress.decoded):
            owners.popleft().append(line)
        progress.end_part()
        part_s = _PART_S
    return lines


def _part(first: Piece, rest: Iterator[Piece], length_s: float) -> Iterator[Piece]:
    piece: Piece | None = first
    while piece:
        yield piece
        length_s -= piece.end_s - piece.start_s
        piece = next(rest, None) if length_s > 0 else None


class _Progress:
    """In seconds of sound. Reading runs a part ahead of decoding."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._total_s = sum(task.duration_s for task in tasks)
        logger.info("Drafting %s of sound from %s.", in_words(self._total_s), _some([t.job.source for t in tasks]))
        self.bar = tqdm(
            total=self._total_s, bar_format="{l_bar}{bar}| {elapsed}<{remaining}", leave=False, disable=None
        )
        self._began, self._has_estimated = time.monotonic(), False
        self._finished_s = self._read_s = self._decoded_s = 0.0

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._began

    def read(self, task: Task, piece: Piece) -> None:
        self._read_s = self._finished_s + min(task.reached_s(piece), task.duration_s)

    def read_all(self, task: Task) -> None:
        self._read_s = self._finished_s = self._finished_s + task.duration_s

    def decoded(self, share: float) -> None:
        self.bar.update(min(share * (self._read_s - self._decoded_s), self._total_s - self.bar.n))

    def end_part(self) -> None:
        self._decoded_s = self._read_s
        if self._read_s and not self._has_estimated:
            logger.info("Estimated time: about %s.", in_words(self.elapsed_s * self._total_s / self._read_s))
            self._has_estimated = True


def _fail(outcome: Outcome, source: Path, error: Exception) -> None:
    outcome.failed[source] = str(error)
    logger.warning("Skipped %s: %s", source, error)


def _some(paths: Sequence[Path]) -> str:
    return f"{paths[0]}" + f" and {len(paths) - 1:,} more" * (len(paths) > 1)
