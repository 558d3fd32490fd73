"""CUDA fatbins: a 16-byte header, then entries that each carry a header of their own."""

import struct
from collections.abc import Iterator

import lz4.block

from splitter.base import limits
from splitter.base.span import Span
from splitter.base.stream import Stream, decompress
from splitter.containers.model import Container, Entry, FatbinHeader, Format, Kind
from splitter.gpu.targets import parse_target

MAGIC = b"\x50\xed\x55\xba"
ALIGNMENT = 8
HEADER = struct.Struct("<4sHHQ")
_ENTRY = struct.Struct("<H2xIQI4xHHI8xQ8xQ")
_KINDS = {1: (Kind.PTX, "compute"), 2: (Kind.CUBIN, "sm"), 8: (Kind.LTO_IR, "lto")}
_LZ4, _ZSTD, _OBFUSCATED, _SUFFIX_A, _SUFFIX_F = 0x2000, 0x8000, 0x10000, 0x100000, 0x200000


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
    number, header_size, payload_size, compressed_size, minor, major, capability, flags, plain_size = span.unpack(
        _ENTRY, position, "a fatbin entry's header"
    )
    kind, form = _KINDS.get(number, (Kind.UNKNOWN, f"kind{number}"))
    target = f"{form}_{capability}{'a' if flags & _SUFFIX_A else 'f' if flags & _SUFFIX_F else ''}"
    size = span.part(position, header_size + payload_size, f"the fatbin entry {target}").size
    # NVIDIA scrambles LTO IR after compressing it, so it can only be passed on as it is.
    codec = None if flags & _OBFUSCATED else "lz4" if flags & _LZ4 else "zstd" if flags & _ZSTD else None
    if header_size < _ENTRY.size or (codec and compressed_size > payload_size):
        raise span.error(f"damaged fatbin entry {target} at {position:#x}")
    if codec:
        limits.DECOMPRESSED_SIZE.check(plain_size, span.name)
    details = FatbinHeader(number, header_size, codec, compressed_size, plain_size)
    version = f"{major}.{minor}" if kind is Kind.PTX else None
    return Entry(target, kind, parse_target(target), position, size, version, details)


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
