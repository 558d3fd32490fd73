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
    """The package formats that the command line can be asked for by name."""

    DEB = "deb"
    TREE = "tree"
    WHEEL = "wheel"


class LayoutName(StrEnum):
    """Where a split of directories puts its packs."""

    DEBIAN = "debian"
    PREFIX = "prefix"


class Role(StrEnum):
    """What a package is to the split that it comes from."""

    COMMON = "common"
    FAMILY = "family"
    METAPACKAGE = "all"
    # Of the same source but with nothing to move, so that it only gets the new version. Or passed on as it is.
    SIBLING = "sibling"
    LOADER = "loader"
    # Holds the compressed bundles that cannot be made again. Nothing needs it but `join`.
    FOR_JOIN = "join"


class Verdict(StrEnum):
    """How well a GPU is served, from best to worst."""

    NATIVE = "native"
    COMPATIBLE = "compatible"
    JIT = "jit"
    UNCERTAIN = "uncertain"
    PARTIAL = "partial"
    DATA_MISSING = "data-missing"
    NOT_COVERED = "not-covered"

    @property
    def badness(self) -> int:
        return list(Verdict).index(self)


class Profile(StrEnum):
    """Which HIP runtime's rules apply."""

    STOCK = "stock"
    DEBIAN_5_7 = "debian-5.7"
