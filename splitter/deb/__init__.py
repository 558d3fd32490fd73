"""Debian packages, as .deb files and as trees."""
