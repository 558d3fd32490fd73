"""How well each file and each set of data files serves a GPU. `check` reports it, and `prune` must not worsen it."""
