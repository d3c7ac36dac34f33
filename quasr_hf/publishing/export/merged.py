"""The folder for transformers."""

import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from transformers import pipeline
from transformers.utils import CONFIG_NAME, logging

from quasr_hf.publishing.export.plain_whisper import save_processor
from quasr_hf.publishing.export.runtime import Runtime, Transcriber
from quasr_hf.whisper.cache import passing_bars
from quasr_hf.whisper.loading import Recogniser

_CLIP_CALL = """\
from transformers import pipeline

recognise = pipeline("automatic-speech-recognition", {model!r})
print(recognise("clip.wav"{language})["text"])"""

_RECORDING_CALL = """\
import os
from pathlib import Path

import torch
from silero_vad import get_speech_timestamps, load_silero_vad
from transformers import pipeline
from transformers.pipelines.audio_utils import ffmpeg_read

torch.set_num_threads(os.cpu_count())  # importing silero_vad sets it to 1
recognise = pipeline("automatic-speech-recognition", {model!r})
audio = ffmpeg_read(Path("recording.wav").read_bytes(), 16000).copy()
detector = load_silero_vad(onnx=True)
pieces = get_speech_timestamps(
    audio, detector, max_speech_duration_s={piece_s}, min_silence_duration_ms=300, speech_pad_ms=200
)
results = recognise((audio[piece["start"] : piece["end"]] for piece in pieces), batch_size=8{language})
for piece, result in zip(pieces, results):
    print(piece["start"] / 16000, piece["end"] / 16000, result["text"])"""


@passing_bars()
def _save(recogniser: Recogniser, folder: Path) -> None:
    recogniser.model.save_pretrained(folder)
    save_processor(recogniser, folder)
    for weights in folder.glob("*.safetensors"):  # saved for their owner alone
        shutil.copymode(folder / CONFIG_NAME, weights)


@passing_bars()
def _load(folder: Path) -> Transcriber:
    recognise = pipeline("automatic-speech-recognition", str(folder), device="cpu", dtype=torch.float32)

    def transcribe(samples: np.ndarray, code: str | None) -> str:
        with ExitStack() as restoring:
            restoring.callback(logging.set_verbosity, logging.get_verbosity())
            logging.set_verbosity_error()  # it warns of the way that its own Whisper calls `generate`
            return recognise(samples, num_beams=1, **({"language": code} if code else {}))["text"]

    return transcribe


RUNTIME = Runtime(
    name="transformers",
    library_name="transformers",
    most_tokens=444,
    save=_save,
    load=_load,
    needs="`pip install transformers torch silero-vad onnxruntime`, and FFmpeg to read files",
    greedy_argument="num_beams=1",
    clip_call=_CLIP_CALL,
    recording_call=_RECORDING_CALL,
)
