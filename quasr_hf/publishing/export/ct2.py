"""The CTranslate2 folder for faster-whisper, which takes few of its settings from a folder."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, normalizers

from quasr_hf.errors import needing_extra
from quasr_hf.publishing.export.plain_whisper import LAST_RESORT, NEVER, save_processor
from quasr_hf.publishing.export.runtime import Runtime, Transcriber
from quasr_hf.whisper.loading import Recogniser

with needing_extra("ct2"):
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import WhisperModel

_TOKENIZER_FILE, _FEATURES_FILE = "tokenizer.json", "preprocessor_config.json"

_CLIP_CALL = """\
from faster_whisper import WhisperModel

model = WhisperModel({model!r}, compute_type="int8")
segments, _ = model.transcribe("clip.wav", temperature=0{language})
print("".join(segment.text for segment in segments))"""

_RECORDING_CALL = """\
from faster_whisper import BatchedInferencePipeline, WhisperModel, decode_audio
from faster_whisper.vad import get_speech_timestamps

model = BatchedInferencePipeline(WhisperModel({model!r}, compute_type="int8"))
audio = decode_audio("recording.wav")
speech = get_speech_timestamps(
    audio, max_speech_duration_s={piece_s}, min_speech_duration_ms=250, min_silence_duration_ms=300, speech_pad_ms=200
)
pieces = [{{edge: sample / 16000 for edge, sample in piece.items()}} for piece in speech]
segments, _ = model.transcribe(audio, clip_timestamps=pieces{language})
for segment in segments:
    print(segment.start, segment.end, segment.text)"""


def _save(recogniser: Recogniser, folder: Path) -> None:
    model = recogniser.model
    model.proj_out.bias = _restricting_bias(model)

    class Converter(TransformersConverter):
        def load_model(self, *args: Any, **kwargs: Any) -> Any:
            return model

    with TemporaryDirectory() as scratch:
        model.config.save_pretrained(scratch)
        save_processor(recogniser, Path(scratch))
        Converter(scratch, copy_files=[_TOKENIZER_FILE, _FEATURES_FILE]).convert(str(folder), force=True)
    _lift_default_ban(folder / _TOKENIZER_FILE)


def _restricting_bias(model: Any) -> torch.nn.Parameter:
    """faster-whisper ignores a folder's suppressed tokens, so they go in the output layer."""
    config, bias = model.generation_config, torch.zeros(model.config.vocab_size)
    bias[config.suppress_tokens] = NEVER
    [[opening_timestamp, _]] = config.sequence_bias
    bias[opening_timestamp] = LAST_RESORT
    return torch.nn.Parameter(bias, requires_grad=False)


def _lift_default_ban(tokenizer_file: Path) -> None:
    """By default faster-whisper bans each of : " ( @ and the like that encodes as one token, though many
    orthographies use them. After a line break none does. Decoding is not affected."""
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.normalizer = normalizers.Prepend("\n")
    tokenizer.save(str(tokenizer_file))


def _load(folder: Path) -> Transcriber:
    model = WhisperModel(str(folder), device="cpu", compute_type="float32")

    def transcribe(samples: np.ndarray, code: str | None) -> str:
        segments, _ = model.transcribe(samples, language=code, beam_size=1, temperature=0)
        return "".join(segment.text for segment in segments)

    return transcribe


RUNTIME = Runtime(
    name="faster-whisper",
    library_name="ctranslate2",
    most_tokens=224,
    save=_save,
    load=_load,
    needs='`pip install faster-whisper "av<19"`',
    greedy_argument="beam_size=1",
    clip_call=_CLIP_CALL,
    recording_call=_RECORDING_CALL,
)
