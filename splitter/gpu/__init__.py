"""Targets, GPUs, and which GPU runs which target."""
