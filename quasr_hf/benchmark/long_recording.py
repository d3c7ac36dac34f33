"""Join a table's clips into one long recording whose utterances lie at known times."""

import csv
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile

from quasr_hf.audio import SAMPLE_RATE, load_audio

PAUSE_RANGE_S = (0.3, 2.0)


@dataclass(frozen=True)
class JoinedClip:
    start_s: float
    end_s: float
    text: str


def join_clips(table: Path, wav: Path, minutes: float = 30, noise_db: float = -60, seed: int = 0) -> list[JoinedClip]:
    """Write the clips of a TSV with `path` and `text` in order, starting over if they run out before `minutes`.

    A pause comes before each clip and after the last. It holds white noise at `noise_db` below full scale.
    """
    with table.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    random, clips = np.random.default_rng(seed), []

    def pause() -> np.ndarray:
        return random.normal(0, 10 ** (noise_db / 20), round(random.uniform(*PAUSE_RANGE_S) * SAMPLE_RATE))

    with soundfile.SoundFile(wav, "w", SAMPLE_RATE, 1, "PCM_16") as sound:
        sound.write(pause())
        for row in cycle(rows):
            start_s = sound.frames / SAMPLE_RATE
            if start_s >= 60 * minutes:
                break
            sound.write(load_audio({"path": str(table.parent / row["path"])}).clip(-1, 1))
            clips.append(JoinedClip(start_s, sound.frames / SAMPLE_RATE, row["text"]))
            sound.write(pause())
    return clips
