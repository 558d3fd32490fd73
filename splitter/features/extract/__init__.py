"""`extract`: each code object as a file of its own."""
