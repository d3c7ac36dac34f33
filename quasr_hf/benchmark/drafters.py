"""Ways to turn one long recording into text with one model: this package's, and the stock runtimes'."""

import math
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from transformers import pipeline

from quasr_hf.audio import MAX_DURATION_S, SAMPLE_RATE, load_audio
from quasr_hf.drafting.transcribe import transcribe
from quasr_hf.errors import needing_extra
from quasr_hf.whisper.hardware import compute_dtype

with needing_extra("ct2"):
    from faster_whisper import BatchedInferencePipeline, WhisperModel
    from faster_whisper.vad import get_speech_timestamps

_BATCH_SIZE = 8


@dataclass(frozen=True)
class DraftingJob:
    recording: Path
    run: Path
    merged: Path  # the run's exports
    ct2: Path
    language: str
    whisper_language: str | None  # None for an English-only model
    piece_s: float


def ours(job: DraftingJob, greedy: bool) -> str:
    with TemporaryDirectory() as out:
        [draft] = transcribe(job.run, job.recording, out, format="txt", language=job.language, greedy=greedy).written
        return draft.read_text(encoding="utf-8")


def stock_pipeline(job: DraftingJob, cut_at_pauses: bool) -> str:
    """Greedy and batched, in our precision: on the pieces of the export's card, or on its own overlapping chunks."""
    dtype, audio = compute_dtype(torch.device("cpu")), load_audio({"path": job.recording})
    recognise = pipeline("automatic-speech-recognition", str(job.merged), device="cpu", dtype=dtype)
    options = {"batch_size": _BATCH_SIZE, "num_beams": 1, "language": job.whisper_language}
    if not cut_at_pauses:
        return recognise(audio, chunk_length_s=job.piece_s, ignore_warning=True, **options)["text"]
    pieces = [audio[piece["start"] : piece["end"]] for piece in _speech(audio, job.piece_s)]
    return " ".join(result["text"] for result in recognise(pieces, **options))


def faster_whisper(job: DraftingJob, packing: float | None) -> str:
    """Greedy, batched and in int8: a window for each piece of the export's card, or else as much speech in each
    window as `packing` pieces hold. Fuller windows are faster, until the model drops words."""
    model = WhisperModel(str(job.ct2), device="cpu", compute_type="int8", cpu_threads=torch.get_num_threads())
    audio = load_audio({"path": job.recording})
    if packing:
        cutting: dict = {"chunk_length": math.ceil(min(packing * job.piece_s, MAX_DURATION_S))}
    else:
        pieces = [{edge: at / SAMPLE_RATE for edge, at in piece.items()} for piece in _speech(audio, job.piece_s)]
        cutting = {"clip_timestamps": pieces}
    segments, _ = BatchedInferencePipeline(model).transcribe(
        audio, job.whisper_language, beam_size=1, batch_size=_BATCH_SIZE, **cutting
    )
    return " ".join(segment.text for segment in segments)


def _speech(audio: np.ndarray, piece_s: float) -> list[dict[str, int]]:
    return get_speech_timestamps(
        audio, max_speech_duration_s=piece_s, min_speech_duration_ms=250, min_silence_duration_ms=300, speech_pad_ms=200
    )
