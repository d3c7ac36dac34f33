"""Reading sound as 16 kHz mono samples."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import soundfile
import soxr

from quasr_hf.errors import QuasrError

SAMPLE_RATE = 16_000
MAX_DURATION_S = 30.0  # Whisper's window


def load_audio(row: Mapping[str, Any]) -> np.ndarray:
    """The 16 kHz mono float32 samples of a dataset row, or of its audio cell. Needs no FFmpeg."""
    cell = row.get("audio", row)
    if isinstance(cell, str):
        cell = {"path": cell}
    if isinstance(cell, list | np.ndarray):
        raise QuasrError('These samples have no rate. Store audio as {"array": samples, "sampling_rate": rate}.')
    if not isinstance(cell, Mapping) or cell.get("array") is not None:  # decoded already
        samples, rate = np.asarray(cell["array"], dtype=np.float32).T, cell["sampling_rate"]
    else:
        source = io.BytesIO(cell["bytes"]) if cell.get("bytes") else cell["path"]
        samples, rate = soundfile.read(source, dtype="float32")
    if samples.ndim > 1:
        samples = samples.mean(axis=1)
    return samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)
