"""Forward-only reading of data that arrives in chunks, and the decompressors that produce it."""

import bz2
import lzma
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO, cast

import zstandard

from splitter.base.errors import BadInputError
from splitter.base.span import WINDOW, Span
from splitter.base.workers import stop_if_cancelled

_DECODER_MEMORY = 1 << 30


class Stream:
    """Chunks of any size, read as one run of bytes. `name` is for errors."""

    def __init__(self, chunks: Iterable[bytes], name: str) -> None:
        self._chunks = iter(chunks)
        self._chunk = b""
        self._used = 0
        self.name = name
        self.position = 0

    def up_to(self, size: int) -> Iterator[bytes]:
        """Fewer bytes only at the end."""
        while size > 0:
            if self._used == len(self._chunk):
                chunk = next(self._chunks, None)
                if chunk is None:
                    return
                self._chunk, self._used = chunk, 0
            piece = self._chunk[self._used : self._used + size]
            self._used += len(piece)
            self.position += len(piece)
            size -= len(piece)
            yield piece

    def read(self, size: int) -> bytes:
        """Fewer bytes only at the end."""
        return b"".join(self.up_to(size))

    def take(self, size: int, what: str = "data") -> Iterator[bytes]:
        """Raises, naming `what`, if the stream ends early."""
        end = self.position + size
        yield from self.up_to(size)
        if self.position != end:
            raise BadInputError(self.name, f"truncated or damaged: {what} ends {end - self.position} bytes early")

    def whole(self, size: int, what: str) -> Iterator[bytes]:
        """Like `take`, but nothing may follow. Reaching the end also makes a codec check its checksum."""
        yield from self.take(size, what)
        if self.read(1):
            raise BadInputError(self.name, f"damaged: {what} holds more than its header says")

    def exactly(self, size: int, what: str) -> bytes:
        """Like `take`, in one piece."""
        return b"".join(self.take(size, what))

    def skip_to(self, position: int, what: str = "data") -> None:
        """Only forwards."""
        for _ in self.take(position - self.position, what):
            pass


def decompress(span: Span, codec: str) -> Iterator[bytes]:
    """Chunks of bounded size. `codec` is zstd, xz, lzma, bzip2, gzip, zlib or deflate."""
    return decode(span.windows(), codec, span.name)


def decode(windows: Iterator[bytes], codec: str, name: str) -> Iterator[bytes]:
    """Like `decompress`, for bytes that are in no file."""
    if codec == "zstd":
        chunks = _zstd_chunks(windows, name)
    elif codec in ("xz", "lzma", "bzip2"):
        chunks = _buffered_chunks(windows, codec, name)
    else:
        chunks = iter(Inflater(windows, codec, name))
    for chunk in chunks:
        stop_if_cancelled()
        yield chunk


def _zstd_chunks(windows: Iterator[bytes], name: str) -> Iterator[bytes]:
    source = cast(BinaryIO, Stream(windows, name))
    reader = zstandard.ZstdDecompressor(max_window_size=_DECODER_MEMORY).stream_reader(source, read_across_frames=True)
    # Most callers want only a table at the start.
    size = 8192
    try:
        while chunk := reader.read(size):
            yield chunk
            size = WINDOW
    except zstandard.ZstdError as error:
        raise BadInputError(name, f"damaged zstd data: {error}") from error


def _buffered_chunks(windows: Iterator[bytes], codec: str, name: str) -> Iterator[bytes]:
    decoder = bz2.BZ2Decompressor() if codec == "bzip2" else lzma.LZMADecompressor(memlimit=_DECODER_MEMORY)
    while not decoder.eof:
        window = next(windows, None) if decoder.needs_input else b""
        if window is None:
            raise BadInputError(name, f"truncated {codec} data")
        try:
            yield decoder.decompress(window, WINDOW)
        except (OSError, lzma.LZMAError) as error:  # bz2 reports damage as the first.
            raise BadInputError(name, f"damaged {codec} data: {error}") from error


class Inflater:
    """Decodes one deflate stream. Afterwards `consumed` is its compressed length."""

    def __init__(self, windows: Iterator[bytes], codec: str, name: str) -> None:
        self._windows = windows
        self._name = name
        self._codec = codec
        self.consumed = 0

    def __iter__(self) -> Iterator[bytes]:
        decoder = zlib.decompressobj({"zlib": 15, "gzip": 31, "deflate": -15}[self._codec])
        try:
            for window in self._windows:
                self.consumed += len(window)
                while (chunk := decoder.decompress(window, WINDOW)) or decoder.eof:
                    yield chunk
                    if decoder.eof:
                        self.consumed -= len(decoder.unused_data)
                        return
                    window = decoder.unconsumed_tail
        except zlib.error as error:
            raise BadInputError(self._name, f"damaged {self._codec} data: {error}") from error
        # Raw pieces are made to be continued, so they have no final block.
        if self._codec != "deflate":
            raise BadInputError(self._name, f"truncated {self._codec} data")
