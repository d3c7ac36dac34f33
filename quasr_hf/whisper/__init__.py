"""Whisper for short clips: features, the short window, the vocabulary, loading and saving."""
