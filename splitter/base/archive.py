"""The ar format, as static libraries and .deb files use it."""

import struct
from collections.abc import Iterator

from splitter.base import limits
from splitter.base.span import Span

MAGIC = b"!<arch>\n"
_HEADER = struct.Struct("16s32x10s2s")
_SYMBOL_TABLES = (b"/", b"/SYM64/")


def members(archive: Span) -> Iterator[tuple[str, Span]]:
    long_names = b""
    position, count = len(MAGIC), 0
    while position < archive.size:
        count += 1
        limits.MEMBERS.check(count, archive.name)
        name, size, terminator = archive.unpack(_HEADER, position, "an archive member's header")
        if terminator != b"`\n" or not size.strip().isdigit():
            raise archive.error(f"damaged archive member header at {position:#x}")
        name = name.rstrip()
        content = archive.part(position + _HEADER.size, int(size), f"the member {name.decode(errors='replace')}")
        position += _HEADER.size + content.size + content.size % 2
        if name == b"//":
            limits.METADATA_SIZE.check(content.size, archive.name)
            long_names = content.read()
        elif name not in _SYMBOL_TABLES:
            if name.startswith(b"/") and name[1:].isdigit():
                start = int(name[1:])
                name = long_names[start : start + limits.PATH_LENGTH.most].partition(b"\n")[0]
            text = name.removesuffix(b"/").decode(errors="surrogateescape")
            yield text, content.named(f"{archive.name}({text})")


def member_header(name: str, size: int, mtime: int) -> bytes:
    return f"{name:<16}{mtime:<12}0     0     100644  {size:<10}`\n".encode()
