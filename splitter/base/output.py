"""Scratch space, and output directories that appear whole or not at all."""

import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.files import concatenate, write_file
from splitter.base.span import Span

_PREFIX = ".archsplit-"


class Scratch:
    """Numbered files in a private directory, so that no name from an input reaches the file system."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._numbers = itertools.count()

    def new_path(self) -> Path:
        """Nothing is there yet."""
        return self.directory / str(next(self._numbers))

    def store(self, chunks: Iterable[bytes], name: str = "scratch file") -> Span:
        """`name` is what errors about the result will say."""
        path = self.new_path()
        write_file(path, chunks)
        return Span.of_file(path, name)

    def concatenate(self, spans: Iterable[Span], name: str) -> Span:
        path = self.new_path()
        concatenate(path, spans)
        return Span.of_file(path, name)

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
def scratch_space(parent: Path | None = None) -> Iterator[Scratch]:
    """A new directory in `parent`, or in a temporary place, that is removed however the block ends."""
    # /tmp is often held in memory, and an unpacked package takes gigabytes.
    if parent is None and "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
        parent = Path("/var/tmp")
    directory = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        yield Scratch(directory)
    finally:
        _remove_tree(directory)


def check_output(output: Path, inputs: Sequence[Path]) -> None:
    """Refuses an output that is in use, or that lies inside an input."""
    if os.path.lexists(output) and not output.is_dir():
        raise BadInputError(str(output), "the output exists and is not a directory")
    if output.is_dir() and any(output.iterdir()):
        raise BadInputError(str(output), "the output directory is not empty", "name a new or empty directory with -o")
    for path in inputs:
        if path.is_dir() and output.resolve().is_relative_to(path.resolve()):
            raise BadInputError(str(output), f"the output directory is inside the input {path}")


def check_writable(output: Path) -> None:
    """For a dry run, which does not find this out by trying."""
    nearest = next(path for path in (output.absolute(), *output.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise BadInputError(str(output), f"cannot write the output: {nearest} is not a writable directory")


@contextmanager
def staged_output(output: Path, inputs: Sequence[Path]) -> Iterator[tuple[Path, Scratch]]:
    """Yields a directory to fill, and scratch space on its file system. Success moves it to `output`."""
    check_output(output, inputs)
    output = output.resolve()
    # An existing directory may be a mount point, or the only place that the user can write to.
    existed = output.exists()
    with _writing(output) as moved, scratch_space(output if existed else output.parent) as scratch:
        stage = scratch.directory / "output"
        stage.mkdir()
        yield stage, scratch
        if not existed:
            stage.rename(output)
            return
        for child in sorted(stage.iterdir()):
            moved.append(output / child.name)
            child.rename(moved[-1])


@contextmanager
def _writing(output: Path) -> Iterator[list[Path]]:
    """Makes the directories above `output`. A failure removes them, and whatever was added to the list."""
    missing = [parent for parent in output.absolute().parents if not parent.exists()]
    made: list[Path] = []
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        yield made
    except BaseException as error:
        for path in made:
            _remove_tree(path)
        for parent in missing:
            with suppress(OSError):
                parent.rmdir()
        if isinstance(error, OSError) and (not error.filename or _PREFIX in str(error.filename)):
            raise ArchsplitError(f"{output}: cannot write the output: {error.strerror}") from error
        raise


@contextmanager
def staged_file(output: Path) -> Iterator[tuple[Path, Scratch]]:
    """Like `staged_output`, for one new file."""
    if os.path.lexists(output):
        raise BadInputError(str(output), "the output exists already")
    with _writing(output), scratch_space(output.absolute().parent) as scratch:
        path = scratch.new_path()
        yield path, scratch
        path.rename(output)


def write_reports(texts: Mapping[Path, str], inputs: Sequence[Path]) -> None:
    """Writes every file in full beside its place, and only then moves them all there."""
    with ExitStack() as stack:
        moves = []
        for path, text in texts.items():
            if path.is_dir() or any(path.exists() and path.samefile(source) for source in inputs):
                raise BadInputError(str(path), "a report cannot replace an input or a directory")
            if path.exists() and not path.is_file():
                path.write_text(text, encoding="utf-8")  # Such as /dev/stdout.
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            written = stack.enter_context(scratch_space(path.resolve().parent)).new_path()
            write_file(written, [text.encode()])
            moves.append((written, path.resolve()))
        for written, path in moves:
            written.replace(path)


def _remove_tree(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    # A package may have read-only directories.
    for parent, directories, _ in os.walk(path):
        for directory in (os.path.join(parent, name) for name in directories):
            if not os.path.islink(directory):
                os.chmod(directory, stat.S_IRWXU)
    shutil.rmtree(path)
