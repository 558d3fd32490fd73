"""Splitting inside a package build that installs everything into one root."""
