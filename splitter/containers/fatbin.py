"""CUDA fatbins: a 16-byte header, then entries that each carry a header of their own."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import lz4.block

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.span import Span, align_up
from splitter.base.stream import Stream, decompress
from splitter.containers.model import Container, Entry, FatbinHeader, Format, Kind
from splitter.gpu.targets import Target, parse_target

MAGIC = b"\x50\xed\x55\xba"
ALIGNMENT = 8
HEADER = struct.Struct("<4sHHQ")
_ENTRY = struct.Struct("<H2xIQIIHHIIIQ8xQ")
_PAIR = struct.Struct("<II")
_CUBIN, _CONCATENATED = 2, 256
# archsplit's own kind of entry, whose payload is its ID.
PLACEHOLDER = 0x5341
_KINDS = {1: (Kind.PTX, "compute"), _CUBIN: (Kind.CUBIN, "sm"), 8: (Kind.LTO_IR, "lto"), 128: (Kind.TILE_IR, "tile")}
_ARCH_SPECIFIC = b"\x00\x02\x09\x01"
_LZ4, _ZSTD, _OBFUSCATED, _SUFFIX_A, _SUFFIX_F = 0x2000, 0x8000, 0x10000, 0x100000, 0x200000


class _Row(NamedTuple):
    """An entry's header. The offsets count from its start."""

    kind: int
    header_size: int
    payload_size: int
    compressed_size: int
    # Where the offset and the size of its options are, if it has any.
    extension: int
    minor: int
    major: int
    capability: int
    name_offset: int
    name_size: int
    flags: int
    plain_size: int


def header(entries_size: int) -> bytes:
    return HEADER.pack(MAGIC, 1, HEADER.size, entries_size)


def read_fatbin(span: Span) -> Container:
    """Reads the fatbin at the start of `span`."""
    _, version, header_size, size = span.unpack(HEADER, 0, "the fatbin's header")
    if (version, header_size) != (1, HEADER.size):
        raise span.unread(f"unknown fatbin version {version} with a header of {header_size} bytes")
    span = span.part(0, HEADER.size + size, "the fatbin")
    entries: list[Entry] = []
    position = HEADER.size
    while position < span.size:
        entries.append(_read_entry(span, position))
        limits.CONTAINER_ENTRIES.check(len(entries), span.name)
        position += entries[-1].size
    return Container(Format.FATBIN, span, tuple(entries))


def _read_entry(span: Span, position: int) -> Entry:
    row = _Row._make(span.unpack(_ENTRY, position, "a fatbin entry's header"))
    kind, name, version = _describe(row)
    stored = span.part(position, row.header_size + row.payload_size, f"the fatbin entry {name}")
    # NVIDIA scrambles LTO IR after compressing it, so it can only be passed on as it is.
    codec = None if row.flags & _OBFUSCATED else "lz4" if row.flags & _LZ4 else "zstd" if row.flags & _ZSTD else None
    if row.header_size < _ENTRY.size or (codec and row.compressed_size > row.payload_size):
        raise span.error(f"damaged fatbin entry {name} at {position:#x}")
    if codec:
        limits.DECOMPRESSED_SIZE.check(row.plain_size, span.name)
    details = FatbinHeader(row.kind, row.header_size, codec, row.compressed_size, row.plain_size)
    head = stored.part(0, row.header_size)
    if row.kind == PLACEHOLDER:
        text = stored.after(row.header_size).head(limits.ID_LENGTH.most).rstrip(b"\0").decode(errors="replace")
        return Entry(text, Kind.HOST, parse_target(name), position, stored.size, None, details)
    entry = Entry(name, kind, _target(name, row, head), position, stored.size, version, details)
    if row.kind != _CONCATENATED or row.flags & _OBFUSCATED:
        return entry
    try:
        return replace(entry, parts=tuple(_parts(entry, head)))
    except BadInputError:
        # A layout that a later nvcc writes. The entry is then one of an unknown kind.
        return entry


def _describe(row: _Row) -> tuple[Kind, str, str | None]:
    kind, form = _KINDS.get(row.kind, (Kind.UNKNOWN, f"kind{row.kind}"))
    suffix = "a" if row.flags & _SUFFIX_A else "f" if row.flags & _SUFFIX_F else ""
    return kind, f"{form}_{row.capability}{suffix}", f"{row.major}.{row.minor}" if kind is Kind.PTX else None


def _target(name: str, row: _Row, head: Span) -> Target:
    """The cubin of a tile kernel is for one GPU only, which the flags omit and its attributes say."""
    if row.kind == _CUBIN and row.capability >= 90 and name[-1].isdigit() and row.extension:
        with suppress(BadInputError):
            if _options(row, head).head(len(_ARCH_SPECIFIC)) == _ARCH_SPECIFIC:
                return parse_target(f"{name}a")
    return parse_target(name)


def _options(row: _Row, head: Span) -> Span:
    """The compiler's options for PTX, and the attributes of .nv.compat for a cubin."""
    return head.part(*head.unpack(_PAIR, row.extension, "an entry's options"))


def _parts(entry: Entry, head: Span) -> Iterator[Entry]:
    """A count follows the header, and then each code object's own header, with its offset for its header's size."""
    count, _ = head.unpack(_PAIR, _ENTRY.size, "the table of concatenated entries")
    limits.CONTAINER_ENTRIES.check(count, head.name)
    rest, end = head.after(_ENTRY.size + _PAIR.size), 0
    for _ in range(count):
        row = _Row._make(rest.unpack(_ENTRY, 0, "a concatenated entry"))
        kind, name, version = _describe(row)
        offset, size = row.header_size, row.payload_size
        if offset < end or offset + size > entry.plain_size or row.flags & (_LZ4 | _ZSTD):
            raise head.error("unknown layout of concatenated entries")
        yield Entry(name, kind, _target(name, row, rest), offset, size, version, within=entry.offset)
        rest, end = rest.after(_row_size(row, rest)), offset + size
    if rest.size:
        raise head.error("unknown layout of concatenated entries")


def _row_size(row: _Row, head: Span) -> int:
    """The source's name and the options may follow, each with a terminator."""
    ends = [_ENTRY.size]
    if row.name_size:
        ends.append(row.name_offset + row.name_size + 1)
    if row.extension:
        ends.append(_options(row, head).end - head.offset + 1)
    return align_up(max(ends), ALIGNMENT)


def plain_payload(entry: Span, details: FatbinHeader) -> Iterator[bytes]:
    payload = entry.after(details.size)
    if not details.codec:
        yield from payload.windows()
        return
    compressed = payload.part(0, details.compressed_size)
    chunks = decompress(compressed, "zstd") if details.codec == "zstd" else [_lz4(compressed, details.plain_size)]
    yield from Stream(chunks, entry.name).whole(details.plain_size, "a compressed fatbin entry")


def _lz4(compressed: Span, plain_size: int) -> bytes:
    # An LZ4 block can only be decoded in one go.
    limits.LZ4_SIZE.check(max(plain_size, compressed.size), compressed.name)
    try:
        return bytes(lz4.block.decompress(compressed.read(), uncompressed_size=plain_size))
    except lz4.block.LZ4BlockError as error:
        raise compressed.error("damaged LZ4 data in a fatbin entry") from error
