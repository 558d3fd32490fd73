"""Decides what goes where. Nothing here writes output."""
