"""torchaudio and its pretrained models, or an error that says what to do without them."""

from http.client import HTTPException
from pickle import UnpicklingError
from typing import Any

import torch

from quasr_hf.errors import QuasrError


def load_torchaudio() -> Any:
    try:
        import torchaudio
    except (ImportError, OSError, RuntimeError) as error:  # beside a CPU-only torch, or one for another CUDA
        raise QuasrError(
            f"torchaudio cannot be loaded ({error}). Install torch and torchaudio together from one index, "
            "or score without alignment (--aligner none)."
        ) from error
    return torchaudio


def load_bundled_model(bundle: str, alternative: str, **options: Any) -> Any:
    pipeline = getattr(load_torchaudio().pipelines, bundle)
    try:
        return pipeline.get_model(**options).eval()
    except (OSError, HTTPException, RuntimeError, EOFError, UnpicklingError) as error:
        # torch's own words for a file that is no checkpoint advise loading it unsafely.
        cause = "the file is damaged" if isinstance(error, EOFError | UnpicklingError) else error
        raise QuasrError(
            f"torchaudio's {bundle} weights could not be downloaded or read ({cause}). Connect and try again, "
            f"after deleting any damaged copy under {torch.hub.get_dir()}, or choose another scorer: {alternative}."
        ) from error
