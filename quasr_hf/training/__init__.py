"""The weighted trainer, and one run from dataset to run folder."""
