"""The values of options. They live here so that `--help` needs none of the modules that act on them."""

from enum import StrEnum


class By(StrEnum):
    FAMILY = "family"
    TARGET = "target"


class Compression(StrEnum):
    XZ = "xz"
    ZSTD = "zstd"
    NONE = "none"


class OutputFormat(StrEnum):
    DEB = "deb"
    TREE = "tree"
