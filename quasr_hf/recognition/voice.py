"""How likely each moment of a recording is to be speech, by Silero's voice detector."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
import onnxruntime
import torch

from quasr_hf.audio import SAMPLE_RATE

FRAME_SAMPLES = 512
FRAME_S = FRAME_SAMPLES / SAMPLE_RATE
_CONTEXT_SAMPLES = 64  # the model sees each frame after the end of the one before
_STATE_SHAPE = (1, 1, 128)
_FRAMES_PER_CALL = 500


def with_speech_probabilities(blocks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each block with a probability for each of its frames. Every block but the last holds whole frames."""
    context = np.zeros(_CONTEXT_SAMPLES, np.float32)
    hidden = cell = np.zeros(_STATE_SHAPE, np.float32)
    for block in blocks:
        padded = np.concatenate([context, block, np.zeros(-len(block) % FRAME_SAMPLES, np.float32)])
        context = padded[-_CONTEXT_SAMPLES:]
        frames = np.lib.stride_tricks.sliding_window_view(padded, _CONTEXT_SAMPLES + FRAME_SAMPLES)[::FRAME_SAMPLES]
        parts = []
        for first in range(0, len(frames), _FRAMES_PER_CALL):
            inputs = {"input": frames[first : first + _FRAMES_PER_CALL].copy(), "h": hidden, "c": cell}
            probabilities, hidden, cell = _detector().run(["speech_probs", "hn", "cn"], inputs)
            parts.append(probabilities.ravel())
        yield block, np.concatenate(parts)


@cache
def _detector() -> Any:
    # The file is found without importing silero_vad, which would limit torch to one thread.
    model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # torch needs the cores between calls
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
