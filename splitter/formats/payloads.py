"""Compressing the archives inside packages."""

from collections.abc import Iterator

import zstandard

from splitter.base import xz
from splitter.base.choices import Compression
from splitter.base.scratch import Scratch
from splitter.base.span import Span, total_size, windows_of
from splitter.base.workers import Workers

# An archive's bytes, in parts.
Payload = list[Span]


def compress_payloads(payloads: list[tuple[Payload, Compression]], scratch: Scratch, workers: Workers) -> list[Payload]:
    """All at once, so that small ones fill the threads that large ones leave idle."""
    divided = [_blocks(payload) if compression is Compression.XZ else [] for payload, compression in payloads]
    plain_blocks = [block for blocks in divided for block in blocks]
    done = iter(workers.map("Compressing", lambda block: xz.compress_block(block, scratch), plain_blocks, total_size))
    results = []
    for (payload, compression), blocks in zip(payloads, divided, strict=True):
        if compression is Compression.ZSTD:
            results.append([scratch.store(_zstd(payload, workers))])
        else:
            results.append(xz.stream([next(done) for _ in blocks]) if blocks else payload)
    return results


def _blocks(payload: Payload) -> list[Payload]:
    """Divides a payload into equal blocks."""
    count = xz.block_count(total_size(payload))
    room = block_size = -(-total_size(payload) // count)
    blocks: list[Payload] = [[]]
    for span in payload:
        while span.size > room:
            blocks[-1].append(span.part(0, room))
            blocks.append([])
            span, room = span.after(room), block_size
        blocks[-1].append(span)
        room -= span.size
    return blocks


def _zstd(payload: Payload, workers: Workers) -> Iterator[bytes]:
    # 128 MiB is the longest window that dpkg and rpm accept.
    # zstd gives the same bytes for any number of threads above 0.
    parameters = zstandard.ZstdCompressionParameters(
        compression_level=9, window_log=27, enable_ldm=True, write_checksum=1, threads=workers.jobs
    )
    total, done = total_size(payload), 0
    encoder = zstandard.ZstdCompressor(compression_params=parameters).compressobj(total)
    for window in windows_of(payload):
        workers.progress("Compressing", done, total)
        done += len(window)
        yield encoder.compress(window)
    yield encoder.flush()
