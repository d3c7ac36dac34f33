"""Speech from espeak-ng, and small files to keep it in."""

import subprocess
from pathlib import Path

import numpy as np
import soundfile

from quasr_hf.audio import SAMPLE_RATE, load_audio


def synthesise(text: str, voice: str, words_per_minute: int, random: np.random.Generator) -> np.ndarray:
    """Pace and pitch vary a little from one call to the next."""
    pace, pitch = words_per_minute + random.integers(-12, 13), random.integers(40, 60)
    command = ["espeak-ng", "--stdout", "-v", voice, "-s", str(pace), "-p", str(pitch), text]
    wav = subprocess.run(command, capture_output=True, check=True).stdout
    return np.pad(np.trim_zeros(load_audio({"bytes": wav})), SAMPLE_RATE // 8)


def write_opus(path: Path, sound: np.ndarray) -> None:
    """At about 17 kbit/s."""
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "OPUS", format="OGG", compression_level=0.955) as file:
        for block in np.array_split(sound, 100):
            file.write(block)
