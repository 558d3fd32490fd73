"""Proving that two builds have the same host code."""
