"""`compile`: running a compiler for chosen GPUs only, so that the builds can be merged."""
