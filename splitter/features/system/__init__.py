"""`detect` and `select`: this machine's GPUs, and the packages that apt should have for them."""
