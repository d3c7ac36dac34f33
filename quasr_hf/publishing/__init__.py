"""Sharing datasets and runs."""
