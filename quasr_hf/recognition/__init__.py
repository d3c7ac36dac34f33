"""Decoding speech and measuring the errors."""
