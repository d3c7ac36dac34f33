"""Training in rounds, on data that is chosen from the last round's errors (after arXiv 2610.36538)."""

from quasr_hf.sampling import domains, tokens, utterances  # noqa: F401 (importing them registers their samplers)
