"""Files that may hold GPU code, in formats that archsplit does not read."""

from splitter.base.span import Span
from splitter.base.stream import CODECS
from splitter.containers import find
from splitter.store import pack_format

_UNOPENED = {
    b"!<thin>\n": "a thin archive",
    b"\xed\xab\xee\xdb": "a package within an input",
    b"7z\xbc\xaf\x27\x1c": "a 7z archive",
    b"Rar!\x1a\x07": "a RAR archive",
    b"hsqs": "a SquashFS image",
    b"070701": "a cpio archive",
    b"070702": "a cpio archive",
}
_OTHER_HOSTS = {
    b"\x7fELF": "a 32-bit or big-endian ELF file",
    b"MZ": "a Windows file",
    b"\x64\x86": "a Windows object file",
    b"\xcf\xfa\xed\xfe": "a Mach-O file",
}
_BITCODE, _SCRIPT = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b"), b"#!"
MAGICS = (*_UNOPENED, *_OTHER_HOSTS, *_BITCODE, _SCRIPT)
# In the symbols of host code that LTO has left as bitcode.
_REGISTERS = (b"RegisterFatBinary", b"__hip_fatbin", b"__cuda_fatbin", b"llvm.embedded.object")
# What installers such as makeself's and conda's have on a line after their script, and how far in that may be.
_PAYLOADS = (
    *(b"\n" + magic for magic in (*CODECS, b"\x7fELF") if magic != b"BZh"),
    b"1AY&SY",
    b"ustar\0",
    b"ustar  \0",
)
_LONGEST_SCRIPT = 1 << 20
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
    if head.startswith(_BITCODE) and next(span.find_all(_REGISTERS), None) is not None:
        return "-flto has put its GPU code inside LLVM bitcode, which archsplit does not read"
    if (
        head.startswith(_SCRIPT)
        and b"\0" in (start := span.head(_LONGEST_SCRIPT))
        and any(each in start for each in _PAYLOADS)
    ):
        return "it is a script with an archive appended, which archsplit does not open"
    return None
