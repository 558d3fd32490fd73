"""Split ROCm and CUDA libraries into one package per GPU family."""

__version__ = "0.1.0"
