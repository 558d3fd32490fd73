"""Compressing a stream in any of the codecs that stream.py reads. The bytes do not depend on the number of threads."""

import bz2
import lzma
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator

import lz4.frame
import zstandard

from splitter.base.deflate import BLOCK_SIZE, DICTIONARY_SIZE, deflate_block
from splitter.base.limits import MIB
from splitter.base.stream import Stream
from splitter.base.workers import Workers
from splitter.base.zlibs import fast_zlib

_GZIP_HEADER, _GZIP_END = b"\x1f\x8b\x08\0\0\0\0\0\0\xff", struct.Struct("<II")
_GZIP_LEVEL, _ZSTD_LEVEL = 6, 9
# Their readers take several streams in a row for one, so each block is compressed on its own.
_IN_BLOCKS: dict[str, tuple[int, Callable[[bytes], bytes]]] = {
    "xz": (24 * MIB, lzma.compress),
    "bzip2": (9 * MIB, bz2.compress),
}


def compressed(chunks: Iterable[bytes], codec: str | None, workers: Workers) -> Iterator[bytes]:
    if codec == "gzip":
        yield from _gzip(chunks, workers)
    elif codec == "zstd":
        encoder = zstandard.ZstdCompressor(_ZSTD_LEVEL, write_checksum=True, threads=workers.jobs).compressobj()
        yield from map(encoder.compress, chunks)
        yield encoder.flush()
    elif codec == "lz4":
        framer = lz4.frame.LZ4FrameCompressor()
        yield framer.begin()
        yield from map(framer.compress, chunks)
        yield framer.flush()
    elif codec:
        size, compress = _IN_BLOCKS[codec]
        with workers.ahead(compress, _blocks(chunks, size)) as blocks:
            yield from blocks
    else:
        yield from chunks


def _blocks(chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    stream = Stream(chunks, "")
    return iter(lambda: stream.read(size), b"")


def _gzip(chunks: Iterable[bytes], workers: Workers) -> Iterator[bytes]:
    crc = size = 0

    def with_context() -> Iterator[tuple[bytes, bytes]]:
        nonlocal crc, size
        before = b""
        for block in _blocks(chunks, BLOCK_SIZE):
            crc, size = fast_zlib.crc32(block, crc), size + len(block)
            yield before, block
            before = block[-DICTIONARY_SIZE:]

    yield _GZIP_HEADER
    with workers.ahead(lambda pair: deflate_block(*pair, _GZIP_LEVEL), with_context()) as blocks:
        yield from blocks
    yield zlib.compress(b"", wbits=-zlib.MAX_WBITS) + _GZIP_END.pack(crc, size & 0xFFFFFFFF)
