"""The clips that a report can play, as MP3, which every browser decodes."""

import base64
import io

import numpy as np
import pandas as pd
import soundfile
from datasets import DatasetDict
from tqdm.auto import tqdm

from quasr_hf.audio import SAMPLE_RATE, load_audio

_MAX_CLIPS = 400
_BIT_RATES_KBPS = (40, 32, 24)  # below these, fricatives can no longer be told apart
_HIGHEST_KBPS, _LOWEST_KBPS = 160, 8  # libsndfile's compression levels 0 and 1 at this sample rate
_MARKUP_BYTES = 100
_PEAK = 0.9


def embedded_sounds(splits: DatasetDict, clips: pd.DataFrame, room_bytes: int) -> dict[str, str]:
    """Base64 by utterance key, for as many of the first clips as there is room for."""
    wanted = clips.head(_MAX_CLIPS)
    affordable_kbps = room_bytes * 6 / 1000 / wanted["duration"].sum()  # a byte of base64 holds 6 bits
    kbps = next((rate for rate in _BIT_RATES_KBPS if rate <= affordable_kbps), _BIT_RATES_KBPS[-1])
    audio = {name: split.select_columns("audio") for name, split in splits.items()}
    sounds = {}
    places = wanted[["split", "row"]].itertuples()
    for key, split, row in tqdm(places, "Embedding", len(wanted), leave=False, unit=" clips", disable=None):
        sound = base64.b64encode(_mp3(load_audio(audio[split][row]), kbps)).decode()
        room_bytes -= len(sound) + _MARKUP_BYTES
        if room_bytes < 0:
            break
        sounds[key] = sound
    return sounds


def _mp3(samples: np.ndarray, kbps: int) -> bytes:
    """At one loudness, so that a reviewer can leave the volume alone."""
    file = io.BytesIO()
    soundfile.write(
        file,
        samples * (_PEAK / max(np.abs(samples).max(), 1e-4)),
        SAMPLE_RATE,
        format="MP3",
        bitrate_mode="CONSTANT",
        compression_level=(_HIGHEST_KBPS - kbps) / (_HIGHEST_KBPS - _LOWEST_KBPS),
    )
    return file.getvalue()
