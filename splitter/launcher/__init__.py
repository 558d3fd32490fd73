"""`archsplit compile`: rewriting a compiler's command so that builds for different GPUs can be merged."""
