"""`dh_archsplit` and `stanzas`: splitting inside a Debian package's own build."""
