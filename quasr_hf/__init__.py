"""Fine-tune Whisper on imperfect transcripts, weighting each utterance by how far it can be trusted."""

import os
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# ONNX Runtime, the Hub client and `datasets` report their use unless told not to, and read these as they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")

# Behind a mirror this timeout may be set to years, and httpcore2 2.19 cannot connect with one of over 24 days.
_DAY_S = 86_400
if (_timeout := os.environ.get("HF_HUB_ETAG_TIMEOUT", "")).isdecimal() and int(_timeout) > _DAY_S:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(_DAY_S)

# Resolved on first use, so that importing the package loads no torch.
_HOMES = {
    "QuasrError": "errors",
    "load_audio": "audio",
    "Orthography": "text",
    "transcript_stability": "text",
    "add_scores": "dataset.scoring",
    "add_weights": "dataset.weights",
    "build_dataset": "dataset.build",
    "ErrorRates": "recognition.metrics",
    "train": "training.run",
    "transcribe": "drafting.transcribe",
    "export": "publishing.export",
    "run_study": "study.run",
    "train_in_rounds": "sampling.run",
    "register_sampler": "sampling.registry",
    "write_report": "publishing.report.page",
    "push": "publishing.push",
    "SampleLossCallback": "training.callback",
    "WeightedSeq2SeqTrainer": "training.trainer",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
