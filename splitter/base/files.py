"""Writing bytes into files."""

import errno
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from splitter.base.limits import MIB
from splitter.base.span import Span
from splitter.base.workers import stop_if_cancelled

# A file, and an offset in it.
Place = tuple[Path, int]

_COPY_STEP = 32 * MIB
_UNSUPPORTED = (errno.EXDEV, errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.EPERM)


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    """The file must not exist."""
    with path.open("xb") as file:
        file.writelines(chunks)


def create_zeroed(path: Path, size: int) -> None:
    """A file that several threads can then fill with `write_at`."""
    with path.open("xb") as file:
        file.truncate(size)
        # With the blocks in place, threads hold the file's lock for less time. Not every file system can do that.
        try:
            os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise


def write_at(places: Sequence[Place], chunks: Iterable[bytes]) -> None:
    """Writes the same bytes to each place. The files must exist."""
    descriptors: list[int] = []
    try:
        for path, offset in places:
            descriptors.append(os.open(path, os.O_WRONLY))
            os.lseek(descriptors[-1], offset, os.SEEK_SET)
        for chunk in chunks:
            for descriptor in descriptors:
                _write_all(descriptor, chunk)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def concatenate(path: Path, spans: Iterable[Span]) -> None:
    """Writes a new file. The kernel copies what it can, and some file systems then share the blocks."""
    with path.open("xb", buffering=0) as file:
        for span in spans:
            for window in span.after(_copy_in_kernel(span, file.fileno())).windows():
                _write_all(file.fileno(), window)


def _copy_in_kernel(span: Span, destination: int) -> int:
    """Returns how much was copied."""
    if isinstance(span.source, bytes) or not hasattr(os, "copy_file_range"):
        return 0
    done = 0
    with span.source.open("rb", buffering=0) as source:
        try:
            while step := min(span.size - done, _COPY_STEP):
                stop_if_cancelled()
                if not (copied := os.copy_file_range(source.fileno(), destination, step, span.offset + done)):
                    break
                done += copied
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
        span.require_unchanged(source.fileno())
    return done


def _write_all(descriptor: int, data: bytes) -> None:
    written = 0
    while written < len(data):
        written += os.write(descriptor, data[written:])


def move_durably(path: Path, destination: Path) -> None:
    """Renames a file so that after a power cut `destination` holds the old bytes or the new, and never a part."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
    path.replace(destination)
