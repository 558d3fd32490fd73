"""Code objects with no container around them: where each ends, whether it lies as it is or in a zstd frame."""

import struct
from contextlib import suppress
from dataclasses import replace

import zstandard

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.span import Span
from splitter.base.stream import Stream, decompress
from splitter.containers import ccob, loose, ptx
from splitter.containers.model import BundleCompression, Container, Entry, Format, Kind

ELF_MAGIC, ZSTD_MAGIC = b"\x7fELF\x02\x01\x01", b"\x28\xb5\x2f\xfd"
_ELF_HEADER = struct.Struct("<32xQQ4xHHHHHH")
_SECTION = struct.Struct("<4xI16xQQ24x")
_STRING_TABLE, _NO_BITS = 3, 8
# Higher types are the vendor's own, and some of NVIDIA's take no room although they have a size.
_LAST_COMMON_TYPE = 19
# A longer frame that is not plainly one code object is not looked into, and so stays.
_LARGEST_EXAMINED = 128 * limits.MIB


def read_elf(span: Span) -> Container | None:
    """The cubin or AMD code object at the start. Raises for a header alone, which programs have as templates."""
    head = span.head(loose.HEAD_SIZE)
    if loose.describe(head)[0] not in (Kind.AMD_ELF, Kind.CUBIN):
        return None
    if not _is_sound_header(head, span.size):
        raise span.error("a code object's header leads to no sections")
    _, sections, _, _, _, _, count, names = _ELF_HEADER.unpack(head)
    table = span.part(sections, count * _SECTION.size)
    if any(table.head(_SECTION.size)) or table.unpack(_SECTION, names * _SECTION.size, "")[0] != _STRING_TABLE:
        raise span.error("a code object's header leads to no sections")
    ends = (at + size for kind, at, size in table.rows(_SECTION) if kind != _NO_BITS and kind <= _LAST_COMMON_TYPE)
    return loose.read_loose(span.part(0, max(_tables_end(head), *ends)))


def _is_sound_header(head: bytes, room: int) -> bool:
    _, sections, own_size, _, _, section_size, count, names = _ELF_HEADER.unpack_from(head)
    is_sized = own_size == section_size == _SECTION.size
    return bool(is_sized and 0 < names < count and own_size <= sections <= room - count * section_size)


def _tables_end(head: bytes) -> int:
    segments, sections, _, segment_size, segment_count, section_size, count, _ = _ELF_HEADER.unpack_from(head)
    return int(max(sections + section_size * count, segments + segment_size * segment_count))


def read_ptx(span: Span, sign: int) -> Container | None:
    """The PTX whose `ptx.SIGN` is at that position, among other data. It must define a function."""
    start = ptx.start_before(span, sign)
    module = None if start is None else ptx.read_module(span.after(start))
    if start is None or not module or not module.has_function:
        return None
    return loose.read_loose(span.part(start, module.size))


def read_objects(span: Span) -> Container | None:
    """The code objects that follow each other from the start, with nothing but zeros between them and after them.

    None if the first bytes are no code object's. If those are all that is sound, the result has the whole of `span`
    and is not exact.
    """
    first = loose.read_loose(span)
    if not first:
        return None
    entries: list[Entry] = []
    position = 0
    with suppress(BadInputError):
        while position < span.size and (found := _object_at(span.after(position))):
            entries.append(replace(found.entries[0], offset=position))
            position = span.skip_zeros(position + found.span.size)
    limits.FILE_ENTRIES.check(len(entries), span.name)
    return (
        Container(Format.LOOSE, span.part(0, position), tuple(entries)) if entries else replace(first, is_exact=False)
    )


def _object_at(span: Span) -> Container | None:
    module = ptx.read_module(span)
    return loose.read_loose(span.part(0, module.padded_size)) if module else read_elf(span)


def read_frame(frame: Span) -> Container | None:
    """The code objects in one whole zstd frame. None unless it starts with one, and not exact if it has other data."""
    head = Stream(decompress(frame, "zstd"), frame.name).read(ptx.LONGEST_PREAMBLE)
    first = loose.read_loose(Span.of_bytes(head))
    if not first:
        return None
    size = zstandard.frame_content_size(frame.head(ccob.LONGEST_FRAME_HEADER))
    if size < 0:
        size = 0
        for chunk in decompress(frame, "zstd"):
            size += len(chunk)
            limits.DECOMPRESSED_SIZE.check(size, frame.name)
    limits.DECOMPRESSED_SIZE.check(size, frame.name)
    (entry,) = first.entries
    if entry.kind is not Kind.PTX and not _is_sound_header(head, size):
        return None
    entries: tuple[Entry, ...] = (replace(entry, size=size),)
    # Compilers end a code object with one of its tables, so nearly every frame is settled by its first bytes.
    is_exact = entry.kind is not Kind.PTX and _tables_end(head) == size
    if not is_exact and size <= _LARGEST_EXAMINED:
        plain = b"".join(Stream(decompress(frame, "zstd"), frame.name).whole(size, "a zstd frame"))
        if inner := read_objects(Span.of_bytes(plain, frame.name)):
            entries, is_exact = inner.entries, inner.is_exact and inner.span.size == size
    compression = BundleCompression(0, "zstd", 0, size)
    return Container(Format.COMPRESSED_OBJECT, frame, entries, compression, is_exact=is_exact)
