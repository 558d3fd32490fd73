"""Small inputs that need no compiler and no download, made from the original that release 0.1.0 was pinned with."""

import tarfile
from functools import cache

from tests.support.packages import make_tree
from tests.support.shell import LIBDIR, ROOT

LIBRARY = f"{LIBDIR}/libmade.so.1"
DATA = f"{LIBDIR}/rocblas/library/TensileLibrary_a_gfx900.dat"
FAMILIES = ("gfx9", "gfx10", "sm80", "sm90")


@cache
def library():
    """It has code for gfx900, gfx1030, sm_80 and sm_90, in a container of each shape."""
    with tarfile.open(ROOT / "tests/released/0.1.0.tar.xz") as archive:
        return archive.extractfile(f"original/{LIBRARY}").read()


def package(root, files=None, name="libmade1", **fields):
    """A package's tree with that library, one data file, and any other files."""
    return make_tree(root, {LIBRARY: library(), DATA: b"nine", **(files or {})}, name, **fields)


def data_package(root, name="libdata1", gpus=("gfx900", "gfx1030"), size=1, **fields):
    """One with per-GPU data and no host code, so that it can be of any architecture."""
    architecture = fields.get("Architecture", "amd64")
    directory = f"usr/lib/{architecture}/{name}/rocblas/library"
    files = {f"{directory}/TensileLibrary_lazy_{gpu}.dat": f"{architecture} {gpu}".encode() * size for gpu in gpus}
    return make_tree(root, files, name, **fields)
