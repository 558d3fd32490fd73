"""Code objects that lie among other data with no container around them, as they are or in a zstd frame."""

import re
import struct
from dataclasses import replace

import zstandard

from splitter.base import limits
from splitter.base.limits import KIB
from splitter.base.span import Span
from splitter.base.stream import Stream, decompress
from splitter.containers import ccob, loose
from splitter.containers.model import BundleCompression, Container, Format, Kind

ELF_MAGIC, ZSTD_MAGIC, PTX_SIGN = b"\x7fELF\x02\x01\x01", b"\x28\xb5\x2f\xfd", b".target sm_"
_ELF_HEADER = struct.Struct("<32xQQ4xHHHHHH")
_SECTION = struct.Struct("<4xI16xQQ24x")
_STRING_TABLE, _NO_BITS = 3, 8
# Higher types are the vendor's own, and some of NVIDIA's take no room although they have a size.
_LAST_COMMON_TYPE = 19
_LONGEST_PREAMBLE = 4 * KIB
# The bytes before it may be text by chance.
_LONGEST_PREFIX = 24
_NOT_TEXT = re.compile(rb"[^\t\n\r -~]")
_PTX_OPENING = re.compile(rb"//|/\*|\.version\s")
_PTX_CLOSING = re.compile(rb"\}\s*")


def read_elf(span: Span) -> Container | None:
    """The cubin or AMD code object at the start. Raises for a header alone, which programs have as templates."""
    head = span.head(loose.HEAD_SIZE)
    if loose.describe(head)[0] not in (Kind.AMD_ELF, Kind.CUBIN):
        return None
    if not _is_sound_header(head, span.size):
        raise span.error("a code object's header leads to no sections")
    segments, sections, _, segment_size, segment_count, _, count, names = _ELF_HEADER.unpack(head)
    table = span.part(sections, count * _SECTION.size)
    if any(table.head(_SECTION.size)) or table.unpack(_SECTION, names * _SECTION.size, "")[0] != _STRING_TABLE:
        raise span.error("a code object's header leads to no sections")
    ends = [sections + table.size, segments + segment_size * segment_count]
    ends += (at + size for kind, at, size in table.rows(_SECTION) if kind != _NO_BITS and kind <= _LAST_COMMON_TYPE)
    return loose.read_loose(span.part(0, max(ends)))


def _is_sound_header(head: bytes, room: int) -> bool:
    _, sections, own_size, _, _, section_size, count, names = _ELF_HEADER.unpack_from(head)
    is_sized = own_size == section_size == _SECTION.size
    return bool(is_sized and 0 < names < count and own_size <= sections <= room - count * section_size)


def read_frame(frame: Span) -> Container | None:
    """`frame` is one whole zstd frame. None if it holds anything but one code object."""
    head = Stream(decompress(frame, "zstd"), frame.name).read(loose.PTX_HEAD_SIZE)
    plain = loose.read_loose(Span.of_bytes(head))
    if not plain:
        return None
    size = zstandard.frame_content_size(frame.head(ccob.LONGEST_FRAME_HEADER))
    if size < 0:
        size = 0
        for chunk in decompress(frame, "zstd"):
            size += len(chunk)
            limits.DECOMPRESSED_SIZE.check(size, frame.name)
    limits.DECOMPRESSED_SIZE.check(size, frame.name)
    (entry,) = plain.entries
    if entry.kind is not Kind.PTX and not _is_sound_header(head, size):
        return None
    return Container(
        Format.COMPRESSED_OBJECT, frame, (replace(entry, size=size),), BundleCompression(0, "zstd", 0, size)
    )


def read_ptx(span: Span, sign: int) -> Container | None:
    """The PTX whose `.target` is at that position. It must define something, which a template for PTX does not."""
    first = max(0, sign - _LONGEST_PREAMBLE)
    before = span.part(first, sign - first).read()
    text_start = max((found.end() for found in _NOT_TEXT.finditer(before)), default=0)
    # PTX in the middle of other text is quoted by that, and is no object of its own.
    for opening in _PTX_OPENING.finditer(
        before, text_start, text_start + _LONGEST_PREFIX if text_start or not first else 0
    ):
        rest = span.after(first + opening.start())
        if (found := loose.read_loose(rest)) and found.entries[0].kind is Kind.PTX:
            size = _ptx_size(rest, sign - first - opening.start())
            return loose.read_loose(rest.part(0, size)) if size else None
    return None


def _ptx_size(span: Span, sign: int) -> int:
    """To the last closing brace before the text ends or the next PTX begins. 0 if it has no kernel or function."""
    end, has_code, overlap = 0, False, b""
    position = sign
    for window in span.after(sign).windows(16 * KIB):
        text, start = overlap + window, position - len(overlap)
        stops = [found.start() for found in [_NOT_TEXT.search(text)] if found]
        stops += [index for index in [text.find(b"\n.version")] if index >= 0]
        text = text[: min(stops, default=len(text))]
        has_code = has_code or b".entry" in text or b".func" in text
        if closing := _PTX_CLOSING.match(text, max(text.rfind(b"}"), 0)):
            end = start + closing.end()
        if stops:
            break
        position, overlap = position + len(window), text[-len(b"\n.version") :]
    return end if has_code else 0
