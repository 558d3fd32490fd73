"""An xz stream made of blocks that are compressed apart, so any number of threads gives the same bytes.

dpkg reads one stream only, and Python's lzma writes one block only, so the framing is written here.
"""

import lzma
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from splitter.base.limits import MIB
from splitter.base.output import Scratch
from splitter.base.span import Span, windows_of

# Sibling targets are nearly the same bytes, and lie up to tens of megabytes apart.
DICTIONARY_SIZE = 64 * MIB
BLOCK_SIZE = 4 * DICTIONARY_SIZE
_FLAGS = b"\x00\x01"  # Each block ends in a CRC-32.


@dataclass(frozen=True)
class Block:
    parts: list[Span]
    unpadded_size: int
    plain_size: int


def compress_block(plain: Sequence[Span], scratch: Scratch) -> Block:
    plain_size = sum(span.size for span in plain)
    dictionary_bits = min(max(plain_size - 1, 4096).bit_length(), DICTIONARY_SIZE.bit_length() - 1)
    options = {"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 1 << dictionary_bits}
    crc = 0

    def chunks() -> Iterator[bytes]:
        nonlocal crc
        encoder = lzma.LZMACompressor(lzma.FORMAT_RAW, filters=[options])
        for window in windows_of(plain):
            crc = zlib.crc32(window, crc)
            yield encoder.compress(window)
        yield encoder.flush()

    data = scratch.store(chunks())
    # Both sizes are given, which lets dpkg decode blocks in parallel.
    fields = b"\xc0" + _number(data.size) + _number(plain_size) + bytes([0x21, 1, 2 * (dictionary_bits - 12)])
    fields += bytes(-(1 + len(fields)) % 4)
    header = _with_crc(bytes([(1 + len(fields)) // 4]) + fields)
    trailer = bytes(-data.size % 4) + struct.pack("<I", crc)
    return Block([Span.of_bytes(header), data, Span.of_bytes(trailer)], len(header) + data.size + 4, plain_size)


def stream(blocks: Sequence[Block]) -> list[Span]:
    index = b"\0" + _number(len(blocks))
    index += b"".join(_number(block.unpadded_size) + _number(block.plain_size) for block in blocks)
    index = _with_crc(index + bytes(-len(index) % 4))
    footer = struct.pack("<I", len(index) // 4 - 1) + _FLAGS
    start = b"\xfd7zXZ\0" + _with_crc(_FLAGS)
    end = index + struct.pack("<I", zlib.crc32(footer)) + footer + b"YZ"
    return [Span.of_bytes(start), *(part for block in blocks for part in block.parts), Span.of_bytes(end)]


def _with_crc(data: bytes) -> bytes:
    return data + struct.pack("<I", zlib.crc32(data))


def _number(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
