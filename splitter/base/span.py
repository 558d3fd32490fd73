"""A range of bytes that is read in windows and never past its end."""

import io
import mmap
import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from splitter.base.errors import BadInputError, ChangedError, UnreadError
from splitter.base.search import searcher
from splitter.base.workers import stop_if_cancelled

# Small enough to stay in the processor's cache between reading, hashing and writing.
WINDOW = 1 << 19
# Headers are read field by field, and so many bytes cost no more to read than one.
_NEARBY = 1 << 12

# Differs once a file has been replaced or written to, even if its time was then set back.
Stamp = tuple[int, int, int, int, int, int]


# The last short read: its file, its position and its bytes.
_nearby: list[tuple[Stamp | None, int, bytes]] = [(None, 0, b"")]


def _stamp_of(status: os.stat_result) -> Stamp:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_nlink


def _is_same_file(first: Stamp, now: Stamp) -> bool:
    """A new hard link changes the ctime too, and uv makes one whenever it installs the file elsewhere."""
    return first == now or (first[:4] == now[:4] and now[-1] > first[-1])


# Nothing changes one. It is not frozen only because that would make the millions of them three times as slow to make.
@dataclass(slots=True, unsafe_hash=True)
class Span:
    """Part of a file, or of a small buffer. It holds no descriptor, so a package may have any number."""

    source: Path | bytes
    offset: int
    size: int
    name: str
    # Of an input as it was first seen. Every read is held against it.
    stamp: Stamp | None = field(default=None, compare=False)
    # What a higher layer has worked out from these bytes, for as long as this very span is in use.
    known: object = field(default=None, compare=False, init=False, repr=False)

    @classmethod
    def of_file(cls, path: Path, name: str | None = None, status: os.stat_result | None = None) -> "Span":
        status = status or path.stat()
        return cls(path, 0, status.st_size, name or str(path), _stamp_of(status))

    @classmethod
    def of_scratch(cls, path: Path, name: str | None = None) -> "Span":
        """The whole of a file of this run's own, which it may still move or fill in."""
        return cls(path, 0, path.stat().st_size, name or str(path))

    @classmethod
    def of_bytes(cls, data: bytes, name: str = "generated data") -> "Span":
        return cls(data, 0, len(data), name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without `known`, and several times as fast as a dataclass's own."""
        return Span, (self.source, self.offset, self.size, self.name, self.stamp)

    @property
    def end(self) -> int:
        """Within the source, like `offset`."""
        return self.offset + self.size

    def error(self, cause: str, hint: str | None = None) -> BadInputError:
        return BadInputError(self.name, cause, hint)

    def unread(self, cause: str, hint: str | None = None) -> UnreadError:
        """The error for a version or a method that archsplit does not know. `error` gives the one for damage."""
        return UnreadError(self.name, cause, hint)

    def named(self, name: str) -> "Span":
        return Span(self.source, self.offset, self.size, name, self.stamp)

    def part(self, start: int, size: int, what: str = "data") -> "Span":
        """A range within this one, from its own start. Raises, naming `what`, if that does not fit."""
        self._require(start, size, what)
        return Span(self.source, self.offset + start, size, self.name, self.stamp)

    def after(self, start: int) -> "Span":
        """The rest, from `start` on."""
        return self.part(start, max(self.size - start, 0))

    def read(self) -> bytes:
        """All the bytes at once. The caller has checked that they are few."""
        return self._read(0, self.size)

    def head(self, most: int) -> bytes:
        """The first bytes; fewer if the span is shorter."""
        return self._read(0, min(most, self.size))

    def unpack(self, layout: struct.Struct, start: int, what: str) -> tuple[Any, ...]:
        """One record. Raises, naming `what`, if it does not fit."""
        self._require(start, layout.size, what)
        return layout.unpack(self._read(start, layout.size))

    def _require(self, start: int, size: int, what: str) -> None:
        if not 0 <= start <= start + size <= self.size:
            raise self.error(f"truncated or damaged: {what} needs {size} bytes at {start:#x}, of {self.size} in all")

    def _read(self, start: int, size: int) -> bytes:
        if isinstance(self.source, bytes):
            return self.source[self.offset + start : self.offset + start + size]
        position = self.offset + start
        if not self.stamp or size > _NEARBY:
            return self._read_anew(position, size)
        # Bytes that were read of an input as it was first seen stay good for that stamp.
        stamp, first, data = _nearby[0]
        if stamp is not self.stamp or not first <= position <= first + len(data) - size:
            first, data = position, self._read_anew(position, max(size, min(_NEARBY, self.stamp[2] - position)))
            _nearby[0] = self.stamp, first, data
        return data[position - first : position - first + size]

    def _read_anew(self, position: int, size: int) -> bytes:
        descriptor = os.open(self.source, os.O_RDONLY)
        try:
            return self._read_from(descriptor, position, size)
        finally:
            os.close(descriptor)

    def require_current(self) -> None:
        """Raises if the file is no longer as it was first seen."""
        if isinstance(self.source, Path):
            self._read_anew(self.offset, 0)

    def _read_from(self, descriptor: int, position: int, size: int) -> bytes:
        stop_if_cancelled()
        data = os.pread(descriptor, size, position)
        self.require_unchanged(descriptor)
        if len(data) < size:
            raise self.error("the file shrank while it was being read")
        return data

    def require_unchanged(self, descriptor: int) -> None:
        """Raises if the file is no longer as it was first seen. It follows every read."""
        if self.stamp and not _is_same_file(self.stamp, _stamp_of(os.fstat(descriptor))):
            raise ChangedError(str(self.source))

    def rows(self, layout: struct.Struct) -> Iterator[tuple[Any, ...]]:
        """The span as a table of fixed-size records."""
        whole = self.part(0, self.size - self.size % layout.size)
        for window in whole.windows(WINDOW - WINDOW % layout.size):
            yield from layout.iter_unpack(window)

    def windows(self, size: int = WINDOW) -> Iterator[bytes]:
        """The bytes in order, in pieces of `size` but for the last."""
        starts = range(self.offset, self.end, size)
        if isinstance(self.source, bytes):
            yield from (self.source[start : min(start + size, self.end)] for start in starts)
            return
        descriptor = os.open(self.source, os.O_RDONLY)
        try:
            for start in starts:
                yield self._read_from(descriptor, start, min(size, self.end - start))
        finally:
            os.close(descriptor)

    def mapped(self) -> memoryview:
        """All of a scratch file's span at once, in pages that the kernel can drop and read again."""
        if isinstance(self.source, bytes) or not self.size:
            return memoryview(bytearray(self.read()))
        with self.source.open("rb") as file:
            # Writable, because ctypes gives no address of anything else. It is unmapped with its last view.
            return memoryview(mmap.mmap(file.fileno(), self.end, access=mmap.ACCESS_COPY))[self.offset :]

    def skip_zeros(self, start: int) -> int:
        """The position of the first non-zero byte from `start` on, or the size."""
        step = 64
        while start < self.size:
            window = self._read(start, min(step, self.size - start))
            if window != bytes(len(window)):
                return start + len(window) - len(window.lstrip(b"\0"))
            start += len(window)
            step = min(step * 16, WINDOW)
        return self.size

    def find_all(self, needles: Iterable[bytes]) -> Iterator[int]:
        """Every position at which one of the needles starts, in order."""
        needles = tuple(needles)
        overlap = max(map(len, needles)) - 1
        # A caller that wants only the first, as after each container, is spared a whole window.
        search, start, step = searcher(needles), 0, _NEARBY * 4
        while start < self.size:
            window = self._read(start, min(step + overlap, self.size - start))
            yield from (start + position for position in search(window) if position < step)
            start, step = start + step, min(step * 4, WINDOW)


class SpanFile(io.RawIOBase):
    """A span, for libraries that want a file."""

    def __init__(self, span: Span) -> None:
        self._span, self._position = span, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._span.size)[whence]
        if position < 0:
            raise OSError("a seek leads before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._span.after(min(self._position, self._span.size)).head(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def windows_of(spans: Iterable[Span]) -> Iterator[bytes]:
    for span in spans:
        yield from span.windows()


def total_size(spans: Iterable[Span]) -> int:
    return sum(span.size for span in spans)


def zeros(size: int) -> Iterator[bytes]:
    for start in range(0, size, WINDOW):
        yield bytes(min(WINDOW, size - start))


def align_up(value: int, alignment: int) -> int:
    return value + -value % alignment


def same_bytes(first: Span, second: Span) -> bool:
    if first == second:
        return True
    return first.size == second.size and all(a == b for a, b in zip(first.windows(), second.windows(), strict=True))
