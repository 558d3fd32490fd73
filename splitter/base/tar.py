"""Reading a tar archive once through.

The checks are made on the bytes that tarfile asks for. Its own hooks differ between patch releases of Python.
"""

import tarfile
from collections.abc import Iterator
from typing import IO, cast

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.span import Span, align_up
from splitter.base.stream import Stream


class _Source:
    """What tarfile reads from. It would take a header of any length into memory."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        # None while a file's content is read.
        self.header_bytes: int | None = 0
        self.last_read = b""

    def read(self, size: int) -> bytes:
        if self.header_bytes is not None:
            self.header_bytes += size
            limits.TAR_HEADER_SIZE.check(self.header_bytes, self._stream.name)
        self.last_read = self._take(size)
        return self.last_read

    def _take(self, size: int) -> bytes:
        return self._stream.read(size)

    def tell(self) -> int:
        return self._stream.position

    def seek(self, position: int) -> None:
        if position < self._stream.position:
            raise tarfile.ReadError("a member has a negative size")
        self._stream.skip_to(position)


class _SpanSource(_Source):
    """It passes over the files' contents without reading them."""

    def __init__(self, span: Span) -> None:
        super().__init__(Stream((), span.name))
        self._span, self._position = span, 0

    def _take(self, size: int) -> bytes:
        # A layer may end right after its last file, and tarfile looks for the last byte of the padding.
        padding = min(size, align_up(self._span.size, tarfile.BLOCKSIZE) - self._position) if size == 1 else 0
        data = self._span.after(min(self._position, self._span.size)).head(size).ljust(padding, b"\0")
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("a member has a negative size")
        self._position = position


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def headers(span: Span, needs_end: bool = True) -> Iterator[tarfile.TarInfo]:
    """Those of a tar that is not compressed. Without `needs_end` it may stop after any member, as a layer may."""
    source = _SpanSource(span)
    yield from (info for info, _ in _members(source, span.name)) if span.size or needs_end else ()
    if needs_end or source.last_read:
        _require_end(source, span.name)


def members(stream: Stream) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Each header, and a file's content, which is gone once the next is taken. Stops after the first end block."""
    source = _Source(stream)
    yield from _members(source, stream.name)
    _require_end(source, stream.name)


def _members(source: _Source, name: str) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    try:
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], source), encoding="utf-8")
        while info := archive.next():
            source.header_bytes = None
            yield info, archive.extractfile(info) if info.isreg() else None
            source.header_bytes = 0
    except (tarfile.TarError, ValueError, IndexError, RecursionError) as error:
        raise BadInputError(name, f"damaged tar archive: {error}") from error


def _require_end(source: _Source, name: str) -> None:
    """tarfile takes a damaged or missing header for the end, and would drop the rest in silence."""
    if source.last_read != bytes(tarfile.BLOCKSIZE):
        raise BadInputError(name, "truncated or damaged tar archive")
