"""A language model that chooses each stage's sampler. Its replies are data: validated, and never executed."""
