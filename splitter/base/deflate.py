"""Deflate on every core."""

import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager

from splitter.base.limits import KIB, MIB
from splitter.base.span import Span
from splitter.base.workers import Workers
from splitter.base.zlibs import fast_zlib

BLOCK_SIZE, DICTIONARY_SIZE = 2 * MIB, 32 * KIB


def crc_of(content: Span) -> int:
    crc = 0
    for window in content.windows():
        crc = fast_zlib.crc32(window, crc)
    return crc


def deflate_block(before: bytes, block: bytes, level: int, is_last: bool = False) -> bytes:
    """One part of a raw stream. `before` are the plain bytes just before it, to which it may refer."""
    encoder = fast_zlib.compressobj(level, wbits=-zlib.MAX_WBITS, zdict=before)
    return bytes(encoder.compress(block) + encoder.flush(zlib.Z_FINISH if is_last else zlib.Z_SYNC_FLUSH))


def deflate_blocks(content: Span, level: int, workers: Workers) -> AbstractContextManager[Iterator[bytes]]:
    """One raw stream, made in blocks so that any number of threads gives the same bytes."""

    def block(start: int) -> bytes:
        before = content.part(max(start - DICTIONARY_SIZE, 0), min(start, DICTIONARY_SIZE)).read()
        return deflate_block(before, content.after(start).head(BLOCK_SIZE), level, start + BLOCK_SIZE >= content.size)

    return workers.ahead(block, range(0, content.size or 1, BLOCK_SIZE))
