"""Outputs that appear whole or not at all, and that belong to one run."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.files import write_file
from splitter.base.scratch import PREFIX, Scratch, remove_tree, scratch_space
from splitter.base.signals import uninterrupted

# Whoever must tell the truth after a signal sets a list, and each output is added to it as it appears.
FINISHED: ContextVar[list[Path]] = ContextVar("finished")


def check_output(output: Path, inputs: Sequence[Path]) -> None:
    """Refuses an output that is in use, or that lies inside an input."""
    if os.path.lexists(output) and not output.is_dir():
        raise BadInputError(str(output), "the output exists and is not a directory")
    _require_empty(output)
    for path in inputs:
        if path.is_dir() and output.resolve().is_relative_to(path.resolve()):
            raise BadInputError(str(output), f"the output directory is inside the input {path}")


def _require_empty(output: Path, own: Path | None = None) -> None:
    """`own` is this run's scratch directory."""
    names = sorted(path.name for path in output.iterdir() if path != own) if output.is_dir() else []
    if names and all(name.startswith(PREFIX) for name in names):
        raise BadInputError(
            str(output),
            f"the output directory holds {names[0]}, from a run that is under way or was killed",
            "if no archsplit is writing there, remove that directory",
        )
    if names:
        raise BadInputError(str(output), "the output directory is not empty", "name a new or empty directory with -o")


def check_writable(output: Path) -> None:
    """Raises if the output could not be written, which a dry run does not find out by trying."""
    nearest = next(path for path in (output.absolute(), *output.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise BadInputError(str(output), f"cannot write the output: {nearest} is not a writable directory")


@contextmanager
def staged_output(output: Path, inputs: Sequence[Path]) -> Iterator[tuple[Path, Scratch]]:
    """Yields a directory to fill, and scratch space on its file system. Success moves it to `output`."""
    check_output(output, inputs)
    place = output.resolve()
    # An existing directory may be a mount point, or the only place that the user can write to.
    existed = place.exists()
    with _writing(place), scratch_space(place if existed else place.parent) as scratch:
        # Of two runs that start at once, the later sees the other's scratch directory here.
        _require_empty(place, scratch.directory)
        stage = scratch.directory / "output"
        stage.mkdir()
        yield stage, scratch
        with uninterrupted():
            _require_empty(place, scratch.directory)
            if existed:
                _move_children(stage, place)
            else:
                stage.rename(place)
            FINISHED.get([]).append(output)


def _move_children(source: Path, destination: Path) -> None:
    """All of them or none."""
    moved = []
    try:
        for child in sorted(source.iterdir()):
            mode = child.lstat().st_mode
            # Moving a directory rewrites its "..", so it must be writable.
            is_read_only = stat.S_ISDIR(mode) and not mode & stat.S_IWUSR
            if is_read_only:
                child.chmod(mode | stat.S_IWUSR)
            moved.append(child.rename(destination / child.name))
            if is_read_only:
                moved[-1].chmod(mode)
    except BaseException:
        for path in moved:
            remove_tree(path)
        raise


@contextmanager
def _writing(output: Path) -> Iterator[None]:
    """Makes the directories above `output`. A failure removes them again."""
    missing = [parent for parent in output.absolute().parents if not parent.exists()]
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException as error:
        for parent in missing:
            with suppress(OSError):
                parent.rmdir()
        if isinstance(error, OSError) and (not error.filename or PREFIX in str(error.filename)):
            raise ArchsplitError(f"{output}: cannot write the output: {error.strerror}") from error
        raise


@contextmanager
def staged_file(output: Path) -> Iterator[tuple[Path, Scratch]]:
    """Like `staged_output`, for one new file."""
    require_absent(output)
    with _writing(output), scratch_space(output.absolute().parent) as scratch:
        path = scratch.new_path()
        yield path, scratch
        with uninterrupted():
            try:
                # Unlike a rename, this cannot replace what another run has written meanwhile.
                output.hardlink_to(path)
            except OSError:
                require_absent(output)
                path.rename(output)  # The file system has no hard links.
            FINISHED.get([]).append(output)


def require_absent(output: Path) -> None:
    if os.path.lexists(output):
        raise BadInputError(str(output), "the output exists already")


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
            stack.enter_context(_writing(path))
            written = stack.enter_context(scratch_space(path.resolve().parent)).new_path()
            write_file(written, [text.encode()])
            moves.append((written, path))
        with uninterrupted():
            for written, path in moves:
                written.replace(path.resolve())
                FINISHED.get([]).append(path)
