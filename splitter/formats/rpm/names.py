"""What a run needs to know of RPM before it has met one."""

from splitter.store.layout import RelocatableLayout

FORMAT = "rpm"
MAGIC = b"\xed\xab\xee\xdb"
# Fedora, openSUSE and Red Hat's relatives agree on it for every 64-bit machine.
LIB64 = RelocatableLayout("usr/lib64", "usr/bin", "usr/share")
LOADER_PACKAGE = "libarchsplit1"


def metapackage(common: str) -> str:
    return f"{common}-all"
