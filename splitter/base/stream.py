"""Forward-only reading of data that arrives in chunks, and the decompressors that produce it."""

import bz2
import itertools
import lzma
from collections.abc import Generator, Iterable, Iterator
from typing import Any, BinaryIO, cast

import lz4.frame
import zstandard

from splitter.base.errors import BadInputError
from splitter.base.span import WINDOW, Span
from splitter.base.workers import stop_if_cancelled
from splitter.base.zlibs import fast_zlib

_DECODER_MEMORY = 1 << 30
# The codec of a compressed file, by its first bytes.
CODECS = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ\0": "xz",
    b"BZh": "bzip2",
    b"\x04\x22\x4d\x18": "lz4",
    b"\x28\xb5\x2f\xfd": "zstd",
}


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
        """The next `size` bytes. Raises, naming `what`, if the stream ends early."""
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
        """Discards the bytes up to a position that lies ahead."""
        for _ in self.take(position - self.position, what):
            pass


def codec_of(head: bytes) -> str | None:
    """The codec of a file that starts with these bytes. None if it is not compressed."""
    return next((codec for magic, codec in CODECS.items() if head.startswith(magic)), None)


def decompress(span: Span, codec: str) -> Iterator[bytes]:
    """Chunks of bounded size. `codec` is one of CODECS, or lzma, zlib or deflate."""
    return decode(span.windows(), codec, span.name)


def decode(windows: Iterator[bytes], codec: str, name: str) -> Iterator[bytes]:
    """Like `decompress`, for bytes that are in no file."""
    if codec == "zstd":
        chunks = _zstd_chunks(windows, name)
    elif codec in ("zlib", "deflate"):
        chunks = iter(Inflater(windows, codec, name))
    else:
        chunks = _concatenated_streams(windows, codec, name)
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


def _concatenated_streams(windows: Iterator[bytes], codec: str, name: str) -> Iterator[bytes]:
    """Parallel compressors write several streams. Zeros may follow one, and anything else is damage."""
    rest = b""
    while True:
        ahead = itertools.chain([rest], windows)
        if codec == "gzip":
            inflater = Inflater(ahead, codec, name)
            yield from inflater
            rest = inflater.unused
        else:
            rest = yield from _one_stream(ahead, codec, name)
        unpadded = (window.lstrip(b"\0") for window in itertools.chain([rest], windows))
        if not (rest := next(filter(None, unpadded), b"")):
            return


def _one_stream(windows: Iterator[bytes], codec: str, name: str) -> Generator[bytes, None, bytes]:
    """Returns what it has read past the stream's end."""
    makers = {"bzip2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor}
    decoder: Any = makers[codec]() if codec in makers else lzma.LZMADecompressor(memlimit=_DECODER_MEMORY)
    while not decoder.eof:
        window = next(windows, None) if decoder.needs_input else b""
        if window is None:
            raise BadInputError(name, f"truncated {codec} data")
        try:
            yield decoder.decompress(window, WINDOW)
        except (OSError, RuntimeError, lzma.LZMAError) as error:  # bz2 reports damage as the first, lz4 as the second.
            raise BadInputError(name, f"damaged {codec} data: {error}") from error
    return decoder.unused_data or b""


class Inflater:
    """Decodes one deflate stream. Afterwards `consumed` is its length, and `unused` what was read past it."""

    def __init__(self, windows: Iterator[bytes], codec: str, name: str) -> None:
        self._windows = windows
        self._name = name
        self._codec = codec
        self.consumed = 0
        self.unused = b""

    def __iter__(self) -> Iterator[bytes]:
        decoder = fast_zlib.decompressobj({"zlib": 15, "gzip": 31, "deflate": -15}[self._codec])
        try:
            for window in self._windows:
                self.consumed += len(window)
                while (chunk := decoder.decompress(window, WINDOW)) or decoder.eof:
                    yield chunk
                    if decoder.eof:
                        self.unused = decoder.unused_data
                        self.consumed -= len(self.unused)
                        return
                    window = decoder.unconsumed_tail
        except fast_zlib.error as error:
            raise BadInputError(self._name, f"damaged {self._codec} data: {error}") from error
        # Raw pieces are made to be continued, so they have no final block.
        if self._codec != "deflate":
            raise BadInputError(self._name, f"truncated {self._codec} data")
