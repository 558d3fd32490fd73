"""Replacing files where they are. Nothing is written into an old file, which may be a link into a cache."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.features.prune.environment import STAGED_PREFIX
from splitter.formats.disk import set_metadata
from splitter.tree import Member


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Two runs could each write a RECORD that lacks the other's changes."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise BadInputError(str(directory), "another archsplit is pruning it") from error
        yield
    finally:
        os.close(descriptor)


def _discard(staged: Path) -> None:
    # On a read-only file system, even removing nothing is an error.
    if os.path.lexists(staged):
        staged.unlink()


class Swap:
    """Each new file first waits beside its place, so that what can fail does so before anything has changed."""

    def __init__(self, session: Session, cleanup: ExitStack) -> None:
        self._scratch, self._cleanup = session.scratch, cleanup
        # A new file and its place, or None and a file to remove.
        self._steps: list[tuple[Path | None, Path]] = []

    def replace(self, place: Path, content: Span, like: Member) -> Path:
        """With the mode, the owner and the time of `like`. Returns where the new file waits."""
        own = self._scratch.file_of(content) or self._scratch.file_of(self._scratch.concatenate([content], ""))
        assert own
        with self._staging(place) as staged:
            shutil.move(own, staged)
            with staged.open("rb") as file:
                os.fsync(file.fileno())
            set_metadata(like, staged, str(place))
        return staged

    def link(self, place: Path, waiting: Path) -> None:
        """Another name of a new file."""
        with self._staging(place) as staged:
            staged.hardlink_to(waiting)

    def remove(self, place: Path) -> None:
        if not os.access(place.parent, os.W_OK, effective_ids=True):
            raise BadInputError(str(place), "it cannot be removed, because its directory is not writable")
        self._steps.append((None, place))

    @contextmanager
    def _staging(self, place: Path) -> Iterator[Path]:
        staged = place.with_name(f"{STAGED_PREFIX}{os.getpid()}-{len(self._steps)}")
        self._cleanup.callback(_discard, staged)
        try:
            yield staged
        except OSError as error:
            raise BadInputError(str(place), f"it cannot be replaced: {error.strerror}") from error
        self._steps.append((staged, place))

    def carry_out(self) -> None:
        """In the order in which the steps were asked for."""
        for staged, place in self._steps:
            try:
                if staged:
                    staged.replace(place)
                else:
                    place.unlink()
            except OSError as error:
                raise ArchsplitError(
                    f"{place}: it cannot be replaced: {error.strerror}",
                    "every file is whole, old or new; mend that, and run the command again",
                ) from error
