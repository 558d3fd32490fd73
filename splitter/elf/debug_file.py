"""Keeping a debug file that was made before the split usable after it."""

import os
import posixpath
import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

from splitter.base.span import Span
from splitter.elf.editor import Editor
from splitter.elf.reader import MAGIC, SEGMENT_HEADER_SIZE, Elf, build_header

DEBUG_DIRECTORY = "usr/lib/debug"
_LONGEST_NAME = 255
_NOTE = struct.Struct("<III4s")
_CRC = struct.Struct("<I")


def debug_file_paths(elf: Elf, path: str) -> Iterator[str]:
    """Where a debugger looks for the debug file of the file at `path`: by its build ID, and by its debug link."""
    section = elf.section(".note.gnu.build-id")
    if section and section.sh_size > _NOTE.size:
        content = elf.content(section)
        build_id = content.after(_NOTE.size).head(min(content.unpack(_NOTE, 0, "the build ID")[1], 64)).hex()
        yield f"{DEBUG_DIRECTORY}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    if (link := elf.section(".gnu_debuglink")) and link.in_file:
        name = os.fsdecode(elf.content(link).head(_LONGEST_NAME).partition(b"\0")[0])
        yield posixpath.join(DEBUG_DIRECTORY, posixpath.dirname(path), name)


def first_segment_size(file: Span) -> int | None:
    """None if it is no ELF file that can be loaded."""
    return next((load.p_memsz for load in Elf(file).loads), None) if file.head(len(MAGIC)) == MAGIC else None


def debug_file_of(elf: Elf, path: str, files: Mapping[str, Span]) -> str | None:
    """The path of the one among `files` that elfutils can line up with the file."""
    found = (each for each in debug_file_paths(elf, path) if each in files)
    return next((each for each in found if first_segment_size(files[each]) == elf.loads[0].p_memsz), None)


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
