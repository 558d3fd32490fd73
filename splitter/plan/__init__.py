"""Decides what goes where. Nothing here writes a file."""
