"""Container images: stacks of tar archives that read as one tree."""
