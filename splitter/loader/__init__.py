"""The C source of libarchsplit1, and the code that compiles it."""
