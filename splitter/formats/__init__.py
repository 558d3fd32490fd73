"""The kinds of package that archsplit reads and writes. A new one is a folder here, and an entry in registry.py."""
