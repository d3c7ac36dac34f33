"""What an export needs to know of the program that will run it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from quasr_hf.whisper.loading import Recogniser

# A clip's samples and a Whisper language code, or None to leave the language to the folder.
Transcriber = Callable[[np.ndarray, str | None], str]


@dataclass(frozen=True)
class Runtime:
    name: str
    library_name: str  # as the Hub knows it
    most_tokens: int  # that it writes for one window
    save: Callable[[Recogniser, Path], None]  # a `plain_whisper`
    load: Callable[[Path], Transcriber]  # greedy and in float32, with all else left to the folder
    # For the card. The calls are templates of `model`, `language` (an argument, or nothing) and `piece_s`.
    needs: str
    greedy_argument: str
    clip_call: str
    recording_call: str
