"""Files that may hold GPU code, in formats that archsplit does not read."""

from splitter.base.span import Span
from splitter.containers import find
from splitter.store import pack_format

_UNOPENED = {
    b"KPAK": "a ROCm kpack archive",
    b"!<thin>\n": "a thin archive",
    b"\xed\xab\xee\xdb": "an RPM package",
    b"7z\xbc\xaf\x27\x1c": "a 7z archive",
    b"Rar!\x1a\x07": "a RAR archive",
    b"hsqs": "a SquashFS image",
}
_OTHER_HOSTS = {
    b"\x7fELF": "a 32-bit or big-endian ELF file",
    b"MZ": "a Windows file",
    b"\x64\x86": "a Windows object file",
    b"\xcf\xfa\xed\xfe": "a Mach-O file",
}
MAGICS = (*_UNOPENED, *_OTHER_HOSTS)
# Section names, as far as Windows has room for them.
_GPU_SECTIONS = (b".nv_fatb", b"__nv_fatbin", b"__nv_rel", b".hip_fat")


def shows_gpu_code(span: Span) -> bool:
    """Whether anything in a damaged file suggests that it was built with GPU code."""
    if span.head(len(pack_format.MAGIC)) == pack_format.MAGIC:
        return True
    return next(span.find_all((*_GPU_SECTIONS, *find.MAGICS, b"RegisterFatBinary")), None) is not None


def why_unread(span: Span) -> str | None:
    """Why a file that no reader has recognised may hold GPU code. None if nothing suggests that it does."""
    head = span.head(8)
    for magic, what in _UNOPENED.items():
        if head.startswith(magic):
            return f"it is {what}, which archsplit does not open"
    for magic, what in _OTHER_HOSTS.items():
        if head.startswith(magic) and next(span.find_all(_GPU_SECTIONS), None) is not None:
            return f"it is {what} with GPU code, and archsplit reads only 64-bit little-endian ELF"
    return None
