"""Keeping a debug file that was made before the split usable after it."""

import struct
import zlib
from dataclasses import replace

from splitter.base.span import Span
from splitter.elf.editor import Editor
from splitter.elf.reader import SEGMENT_HEADER_SIZE, Elf, build_header

_NOTE = struct.Struct("<III4s")
_CRC = struct.Struct("<I")


def debug_file_path(elf: Elf) -> str | None:
    """Where a -dbgsym package has this file's debug file."""
    section = elf.section(".note.gnu.build-id")
    if not section or section.sh_size <= _NOTE.size:
        return None
    content = elf.content(section)
    build_id = content.after(_NOTE.size).head(min(content.unpack(_NOTE, 0, "the build ID")[1], 64)).hex()
    return f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"


def with_first_segment_size(debug: Span, size: int) -> Editor:
    """elfutils lines a file up with its debug file by the end of the first segment, so the two must agree on it."""
    elf, editor = Elf(debug), Editor(debug)
    for load in elf.loads[:1]:
        offset = elf.header.e_phoff + elf.segments.index(load) * SEGMENT_HEADER_SIZE
        editor.write(offset, build_header(replace(load, p_memsz=size)))
    return editor


def renew_debuglink(elf: Elf, editor: Editor, debug: Span) -> None:
    """The link ends in the debug file's CRC-32."""
    link = elf.section(".gnu_debuglink")
    if link and link.in_file and link.sh_size > _CRC.size:
        crc = 0
        for window in debug.windows():
            crc = zlib.crc32(window, crc)
        editor.write(link.end_offset - _CRC.size, _CRC.pack(crc))
