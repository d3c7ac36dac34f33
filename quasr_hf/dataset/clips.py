"""Reading the audio of any `datasets` table, and setting aside the clips that cannot be used."""

import logging
import pickle
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import soundfile
from datasets import Dataset

from quasr_hf.audio import load_audio
from quasr_hf.corpus.cutting import why_unusable
from quasr_hf.corpus.utterance import Reason
from quasr_hf.errors import QuasrError

logger = logging.getLogger(__name__)

_ROWS_AT_ONCE = 64
_MOST_MAPPED_BYTES = 100_000_000


def require_audio_and_text(split: Dataset, what: str) -> None:
    if missing := [name for name in ("audio", "text") if name not in split.column_names]:
        raise QuasrError(
            f'{what} has no "{missing[0]}" column. Its columns are {", ".join(split.column_names)}: '
            "rename the right one with rename_column."
        )


def mapped_afresh(rows: Dataset) -> Dataset:
    """A copy with its own map of the files on disk. What is read through it leaves memory when the copy goes."""
    return pickle.loads(pickle.dumps(rows)) if rows.cache_files else rows


class ClipReader:
    """Reads audio as it is stored, so neither FFmpeg nor torchcodec is needed."""

    def __init__(self, split: Dataset) -> None:
        self._stored = split.select_columns("audio").with_format("arrow")
        self._mapped, self._bytes_read = mapped_afresh(self._stored), 0

    def read(self, rows: Sequence[int]) -> Iterator[np.ndarray | Reason]:
        """Each row's samples, or why it has none to use."""
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            if self._bytes_read > _MOST_MAPPED_BYTES:
                self._mapped, self._bytes_read = mapped_afresh(self._stored), 0
            cells = self._mapped[list(rows[start : start + _ROWS_AT_ONCE])]["audio"]
            self._bytes_read += cells.nbytes
            yield from map(_samples, cells.to_pylist())


def _samples(cell: object) -> np.ndarray | Reason:
    if not cell or (isinstance(cell, dict) and not any(cell.values())):
        return Reason.MISSING_AUDIO
    try:
        samples = load_audio({"audio": cell})
    except soundfile.SoundFileError:
        return Reason.UNREADABLE_AUDIO
    return why_unusable(samples) or samples


def report_left_out(reasons: Mapping[object, Reason], total: int, what: str) -> None:
    """One line for all the rows, given by id, that were left out."""
    if not reasons:
        return
    examples = {reason: row_id for row_id, reason in reversed(list(reasons.items()))}
    counts = Counter(reasons.values()).most_common()
    listed = "; ".join(f"{count:,} {reason.value}, such as {examples[reason]}" for reason, count in counts)
    if Reason.UNREADABLE_AUDIO in examples:
        listed += "; formats other than WAV, FLAC, MP3 and Ogg need quasr build and FFmpeg"
    if len(reasons) == total:
        raise QuasrError(f"No row of {what} can be used ({listed}). Check its audio and text columns.")
    logger.warning("Kept %s of %s rows of %s (%s).", f"{total - len(reasons):,}", f"{total:,}", what, listed)
