"""Scratch space, which is removed however a command ends."""

import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from splitter.base.files import concatenate, write_file
from splitter.base.signals import uninterrupted
from splitter.base.span import Span

PREFIX = ".archsplit-"
# A forked process goes on from the same number, so names have the process's too.
_NUMBERS = itertools.count()


class Scratch:
    """Numbered files in a private directory, so that no name from an input reaches the file system."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def new_path(self) -> Path:
        """A path in scratch space at which nothing is yet."""
        return self.directory / f"{os.getpid()}-{next(_NUMBERS)}"

    def store(self, chunks: Iterable[bytes], name: str = "scratch file") -> Span:
        """Writes the chunks into a new file. `name` is what errors about it will say."""
        path = self.new_path()
        write_file(path, chunks)
        return Span.of_scratch(path, name)

    def concatenate(self, spans: Iterable[Span], name: str) -> Span:
        path = self.new_path()
        concatenate(path, spans)
        return Span.of_scratch(path, name)

    @contextmanager
    def holding(self, chunks: Iterable[bytes], name: str) -> Iterator[Span]:
        """Like `store`, but the file is removed at the end of the block."""
        span = self.store(chunks, name)
        try:
            yield span
        finally:
            self.discard(span)

    def file_of(self, span: Span) -> Path | None:
        """The scratch file that is exactly this span, if there is one."""
        path = span.source
        if isinstance(path, Path) and path.parent == self.directory and path.stat().st_size == span.size:
            return path
        return None

    def discard(self, span: Span) -> None:
        """Frees the room early. Any span that is not a whole scratch file is left alone."""
        if path := self.file_of(span):
            path.unlink()


@contextmanager
def scratch_space(parent: Path | None = None, prefix: str = PREFIX) -> Iterator[Scratch]:
    """A new directory in `parent`, or in a temporary place, that is removed however the block ends."""
    # /tmp is often held in memory, and an unpacked package takes gigabytes.
    if parent is None and "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
        parent = Path("/var/tmp")
    directory = None
    try:
        with uninterrupted():
            directory = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        yield Scratch(directory)
    finally:
        if directory:
            with uninterrupted():
                remove_tree(directory)


def remove_tree(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    # A package may have read-only directories.
    for parent, directories, _ in os.walk(path):
        for directory in (os.path.join(parent, name) for name in directories):
            if not os.path.islink(directory):
                os.chmod(directory, stat.S_IRWXU)
    shutil.rmtree(path)
