"""Deflate on every core."""

import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager

from splitter.base.limits import KIB, MIB
from splitter.base.span import Span
from splitter.base.workers import Workers
from splitter.base.zlibs import fast_zlib

_BLOCK_SIZE, _WINDOW = 2 * MIB, 32 * KIB


def crc_of(content: Span) -> int:
    crc = 0
    for window in content.windows():
        crc = fast_zlib.crc32(window, crc)
    return crc


def deflate_blocks(content: Span, level: int, workers: Workers) -> AbstractContextManager[Iterator[bytes]]:
    """One raw stream, made in blocks so that any number of threads gives the same bytes."""

    def block(start: int) -> bytes:
        before = content.part(max(start - _WINDOW, 0), min(start, _WINDOW)).read()
        encoder = fast_zlib.compressobj(level, wbits=-zlib.MAX_WBITS, zdict=before)
        ending = zlib.Z_FINISH if start + _BLOCK_SIZE >= content.size else zlib.Z_SYNC_FLUSH
        return bytes(encoder.compress(content.after(start).head(_BLOCK_SIZE)) + encoder.flush(ending))

    return workers.ahead(block, range(0, content.size or 1, _BLOCK_SIZE))
