"""The names of kernels and files, less what changes from one build or release to the next."""

import posixpath
import re
from collections.abc import Iterable
from functools import lru_cache

from splitter.config.data_rules import series_of
from splitter.gpu import tables

# Compilers put a hash of the build into the names of kernels that are local to a file.
_BUILD_HASH = re.compile(
    r"(?<=\.intern\.)\w+|(?<=\.static\.)\w+|(?<=__intern__)\w+|(?<=_GLOBAL__N__)[0-9a-f]{8}|(?<=_INTERNAL_)[0-9a-f]{8}"
    r"|(?<=_cu_)[0-9a-f]{8}(?:_[0-9]+)?|(?<=[0-9]__)[0-9a-f]{8}(?=_[0-9]+_)"
)
# Looking for these first is much faster.
_SIGNS_OF_HASH = (".", "__", "_INTERNAL_", "_cu_")
# Each name comes up once for each GPU, and PyTorch's stack has 100,000.
_REMEMBERED = 1 << 18
_CHIP = re.compile(rf"(?i)(?<![a-z0-9])(?:{'|'.join(tables.CHIPS)})(?![a-z0-9])")
_CUDA_EXTENSION = re.compile(r"\.(?:ptx|fatbin)(?=$|\.)")
_MANGLED_START = re.compile(r"_Z(N)?L?")
_LENGTH = re.compile(r"L?([0-9]{1,4})")
# auditwheel's hash and Python's tag come before the extension, and a library's version before or after it.
_VERSIONED = re.compile(r"(.+?)((?:-[0-9a-f]{8}|-[0-9][0-9.]*|\.cpython-[\w-]+)*)\.so((?:\.[0-9]\w*)*)")


@lru_cache(_REMEMBERED)
def without_hashes(kernel: str) -> str:
    """The name with `*` for each hash, so that it is a pattern too."""
    return _BUILD_HASH.sub("*", kernel) if any(sign in kernel for sign in _SIGNS_OF_HASH) else kernel


@lru_cache(_REMEMBERED)
def function_prefix(kernel: str) -> str | None:
    """A C++ name up to the template's and the function's arguments. None for any other."""
    start = _MANGLED_START.match(kernel)
    if not start:
        return None
    end = start.end()
    while length := _LENGTH.match(kernel, end):
        end = length.end() + int(length[1])
        if not start[1]:
            break
    # The letter that follows keeps `scale` from matching what else begins so.
    return without_hashes(kernel[: end + 1]) if end > start.end() else None


def file_pattern(path: str) -> str:
    """What the file is called in any release: `libcublas.so.*` for libcublas.so.12.4.5."""
    name = posixpath.basename(path)
    found = _VERSIONED.fullmatch(name)
    return f"{found[1]}{'*' if found[2] else ''}.so{'.*' if found[3] else ''}" if found else name


def file_key(path: str) -> str:
    """Like `file_pattern`, but plain. A directory of data goes by its last two names that are no version."""
    if path.endswith("/"):
        names = [name for name in path.split("/") if not re.fullmatch(r"[0-9.]*|.*\.(?:whl|zip|tar\.\w+)", name)]
        return "/".join([*names[-2:], ""])
    found = _VERSIONED.fullmatch(posixpath.basename(path))
    return f"{found[1]}.so" if found else posixpath.basename(path)


def names_chip(path: str, processors: Iterable[str]) -> bool:
    """Whether the file is named after the chip of one of those processors, as ellesmere.bin is for gfx803."""
    found = _CHIP.search(posixpath.basename(path))
    return bool(found and tables.CHIPS[found[0].lower()] in processors)


def stand_in_series(path: str) -> str:
    """The same for loose code files that stand in for each other: PTX for a cubin, and a chip's name for a GPU's."""
    directory, name = posixpath.split(series_of(path))
    return posixpath.join(
        directory, _CUDA_EXTENSION.sub(".cubin", name if "{gpu}" in name else _CHIP.sub("{gpu}", name))
    )
