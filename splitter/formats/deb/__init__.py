"""Debian packages. Outside this folder, only debhelper and the apt-facing commands know a control field."""
