"""`check`: whether files and packages will run on the expected GPUs."""
