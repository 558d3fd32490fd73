"""Reading a tar archive once through.

The checks are made on the bytes that tarfile asks for. Its own hooks differ between patch releases of Python.
"""

import tarfile
from collections.abc import Iterator
from typing import IO, cast

from splitter.base import limits
from splitter.base.errors import BadInputError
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
        self.last_read = self._stream.read(size)
        return self.last_read

    def tell(self) -> int:
        return self._stream.position

    def seek(self, position: int) -> None:
        if position < self._stream.position:
            raise tarfile.ReadError("a member has a negative size")
        self._stream.skip_to(position)


def members(stream: Stream) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Each header, and a file's content, which is gone once the next is taken. Stops after the first end block."""
    source = _Source(stream)
    try:
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], source), encoding="utf-8")
        while info := archive.next():
            source.header_bytes = None
            yield info, archive.extractfile(info) if info.isreg() else None
            source.header_bytes = 0
    except (tarfile.TarError, ValueError, IndexError, RecursionError) as error:
        raise BadInputError(stream.name, f"damaged tar archive: {error}") from error
    # tarfile takes a damaged or missing header for the end, and would drop the rest in silence.
    if source.last_read != bytes(tarfile.BLOCKSIZE):
        raise BadInputError(stream.name, "truncated or damaged tar archive")
