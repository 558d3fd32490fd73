"""How the loader is made from its sources. hatch_build.py runs this file alone, so it imports no other of ours."""

import hashlib
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).resolve().parent
# The directory, beside `splitter`, in which a wheel carries loaders that are built already.
CARRIER = "archsplit_loaders"
LIBRARY_FLAGS = ("-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-soname,libarchsplit.so.1")
# The loader mostly waits for the kernel, so -O2 would only make `split` wait longer for the compiler.
RELEASE_FLAGS = (
    *("-std=gnu11", "-O1", "-pipe", "-s", "-fstack-protector-strong", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2"),
    "-Wl,-z,relro,-z,now,-z,defs,-z,noexecstack,--build-id=sha1",
)


def sources() -> list[Path]:
    """The loader's C files."""
    return sorted(SOURCE_DIRECTORY.glob("*.c"))


def as_one_unit() -> bytes:
    """The loader's sources as one unit, so that headers are read once. Relative names keep this machine's paths out."""
    return "".join(f'#include "{path.name}"\n' for path in sources()).encode()


def carried_name(triplet: str) -> str:
    """The name of a prebuilt loader. It changes with the sources, so that no editable install uses a stale one."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(SOURCE_DIRECTORY.glob("*.[ch]"))))
    return f"{triplet}-{digest.hexdigest()[:16]}.so"
