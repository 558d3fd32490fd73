"""Errors, limits and byte-level input and output. Nothing here knows about GPUs."""
