"""xz streams of blocks that are coded apart, so any number of threads gives the same bytes.

dpkg and rpm read one stream only, and Python's lzma codes whole streams only, so the framing is done here.
"""

import lzma
import struct
import zlib
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

from splitter.base.errors import BadInputError
from splitter.base.limits import KIB, MIB
from splitter.base.scratch import Scratch
from splitter.base.span import Span, align_up, total_size, windows_of
from splitter.base.stream import Stream, decode, decompress
from splitter.base.workers import Workers

# Small enough that a gigabyte keeps many cores busy.
BLOCK_SIZE = 64 * MIB
# A package is divided into so many blocks, unless they would be larger than that or smaller than this.
_FEWEST_BLOCKS, _SMALLEST_BLOCK = 4, 16 * MIB
# Twice dpkg-deb's, which reaches from most code objects to the same one for a sibling target.
DICTIONARY_SIZE = 16 * MIB
# GPU code repeats itself so much that this finds nearly all that preset 6 would, in two thirds of the time.
_SHALLOW_SEARCH = {"mf": lzma.MF_HC4, "depth": 6}
# Middle-sized packages have too few blocks to hide the slowest. This costs them under 1% more.
_SHALLOWEST_SEARCH = {"mf": lzma.MF_HC4, "depth": 2}
_CRC32_FLAGS = b"\x00\x01"
_HEADER_SIZE = 12
_FOOTER = struct.Struct("<4xI2s2x")
# Room for thousands of blocks. With more, they would be too small to be worth a thread each.
_LARGEST_INDEX = 64 * KIB
# Decoded blocks wait in scratch space.
_LARGEST_PARALLEL_BLOCK = 256 * MIB


@dataclass(frozen=True)
class Block:
    parts: list[Span]
    unpadded_size: int
    plain_size: int


def block_count(size: int) -> int:
    return max(-(-size // BLOCK_SIZE), min(_FEWEST_BLOCKS, size // _SMALLEST_BLOCK), 1)


def compress_block(plain: Sequence[Span], scratch: Scratch) -> Block:
    plain_size = total_size(plain)
    dictionary_bits = min(max(plain_size - 1, 4096).bit_length(), DICTIONARY_SIZE.bit_length() - 1)
    options = {"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 1 << dictionary_bits}
    if plain_size >= BLOCK_SIZE // 2:
        options |= _SHALLOW_SEARCH
    elif plain_size >= MIB:
        options |= _SHALLOWEST_SEARCH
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


def stream(blocks: Sequence[Block], flags: bytes = _CRC32_FLAGS) -> list[Span]:
    """An xz stream of those blocks. `flags` say which checksum ends each."""
    index = b"\0" + _number(len(blocks))
    index += b"".join(_number(block.unpadded_size) + _number(block.plain_size) for block in blocks)
    index = _with_crc(index + bytes(-len(index) % 4))
    footer = struct.pack("<I", len(index) // 4 - 1) + flags
    start = b"\xfd7zXZ\0" + _with_crc(flags)
    end = index + struct.pack("<I", zlib.crc32(footer)) + footer + b"YZ"
    return [Span.of_bytes(start), *(part for block in blocks for part in block.parts), Span.of_bytes(end)]


def plain_chunks(xz: Span, scratch: Scratch, workers: Workers) -> Generator[bytes, None, None]:
    """Decodes the blocks in parallel where it can. Close the iterator to stop the threads."""
    blocks, flags = _blocks_of(xz)
    if workers.jobs == 1 or len(blocks) < 2 or max(b.plain_size for b in blocks) > _LARGEST_PARALLEL_BLOCK:
        yield from decompress(xz, "xz")
        return

    def decoded(block: Block) -> Span:
        # As a stream of its own, so that liblzma checks the block's sizes and checksum.
        chunks = Stream(decode(windows_of(stream([block], flags)), "xz", xz.name), xz.name)
        return scratch.store(chunks.whole(block.plain_size, "an xz block"), xz.name)

    with workers.ahead(decoded, blocks) as plain_blocks:
        for plain in plain_blocks:
            yield from plain.windows()
            scratch.discard(plain)


def _blocks_of(xz: Span) -> tuple[list[Block], bytes]:
    """No blocks unless this is one stream with sound framing. What is wrong otherwise is for liblzma to say."""
    try:
        words, flags = xz.unpack(_FOOTER, xz.size - _FOOTER.size, "the footer")
        end = xz.after(xz.size - _FOOTER.size - min(4 * (words + 1), _LARGEST_INDEX))
        index = iter(end.after(1).read())
        blocks, position = [], _HEADER_SIZE
        for _ in range(_take_number(index)):
            unpadded_size, plain_size = _take_number(index), _take_number(index)
            blocks.append(Block([xz.part(position, align_up(unpadded_size, 4))], unpadded_size, plain_size))
            position += blocks[-1].parts[0].size
    except (BadInputError, ValueError):
        return [], b""
    first, *_, last = stream(blocks, flags)
    sound = first.read() == xz.head(_HEADER_SIZE) and position + end.size == xz.size and last.read() == end.read()
    return (blocks if sound else []), flags


def _with_crc(data: bytes) -> bytes:
    return data + struct.pack("<I", zlib.crc32(data))


def _number(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _take_number(encoded: Iterator[int]) -> int:
    value = 0
    for shift, byte in zip(range(0, 63, 7), encoded, strict=False):
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("the number has no end")
