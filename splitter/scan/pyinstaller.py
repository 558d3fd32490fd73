"""The files inside a program that PyInstaller has made."""

import os
import struct
from collections.abc import Iterator

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.span import Span
from splitter.base.stream import Stream, decompress
from splitter.elf.reader import Elf

_MAGIC = b"MEI\x0c\x0b\x0a\x0b\x0e"
# The archive's size, and the place and the size of its table.
_COOKIE = struct.Struct("!8sIII68x")
_ROW = struct.Struct("!IIIIBc")
# Libraries, data files and zip files. The others are Python code, links and options.
_FILES = (b"b", b"x", b"Z")
# objcopy adds the archive as the last section, so only the tables of names and sections follow it.
_LONGEST_TAIL = 8192


def archive_in(span: Span) -> Span | None:
    """None unless it is such a program."""
    if span.head(4) != b"\x7fELF" or span.size < _COOKIE.size:
        return None
    if _MAGIC not in span.after(max(span.size - _LONGEST_TAIL, 0)).read():
        return None
    try:
        elf = Elf(span)
        whole = elf.content(section) if (section := elf.section("pydata")) else span
        magic, size, _, _ = whole.unpack(_COOKIE, whole.size - _COOKIE.size, "PyInstaller's closing record")
        return whole.part(whole.size - size, size) if magic == _MAGIC else None
    except BadInputError:
        return None


def files_in(archive: Span) -> Iterator[tuple[str, Stream]]:
    _, _, start, size = archive.unpack(_COOKIE, archive.size - _COOKIE.size, "PyInstaller's closing record")
    table = archive.part(start, size, "PyInstaller's table")
    while table.size:
        length, offset, stored_size, _, is_compressed, kind = table.unpack(_ROW, 0, "PyInstaller's table")
        name = table.part(_ROW.size, length - _ROW.size, "a name").head(limits.PATH_LENGTH.most).rstrip(b"\0")
        if kind in _FILES:
            stored = archive.part(offset, stored_size, "a packed file")
            yield (
                os.fsdecode(name),
                Stream(decompress(stored, "zlib") if is_compressed else stored.windows(), stored.name),
            )
        table = table.after(length)
