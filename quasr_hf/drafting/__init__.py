"""Drafting transcripts of new recordings with a tuned model."""
