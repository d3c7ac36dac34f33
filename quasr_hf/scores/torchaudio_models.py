"""torchaudio and its pretrained models, or an error that says what to do without them."""

from typing import Any

from quasr_hf.errors import QuasrError


def load_torchaudio() -> Any:
    try:
        import torchaudio
    except (ImportError, OSError) as error:  # OSError: its default wheel beside a CPU-only torch
        raise QuasrError(
            f"torchaudio cannot be loaded ({error}). Install torch and torchaudio together from one index, "
            "or score without alignment (--aligner none)."
        ) from error
    return torchaudio


def load_bundled_model(bundle: str, alternative: str, **options: Any) -> Any:
    pipeline = getattr(load_torchaudio().pipelines, bundle)
    try:
        return pipeline.get_model(**options).eval()
    except (OSError, RuntimeError) as error:
        raise QuasrError(
            f"torchaudio's {bundle} weights could not be downloaded or read ({error}). "
            f"Connect and try again, or choose another scorer: {alternative}."
        ) from error
