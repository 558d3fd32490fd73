"""`prune`: a file, tree or package that stands alone, with the code for chosen GPUs only."""
