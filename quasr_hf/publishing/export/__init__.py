"""Writing a run as a model that transformers or faster-whisper loads without this package."""

from quasr_hf.publishing.export.writing import export

__all__ = ["export"]
