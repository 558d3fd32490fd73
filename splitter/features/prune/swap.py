"""Replacing files where they are, in steps that a later run can complete. No old file is ever written into."""

import fcntl
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from splitter.base.checksum import checksum_of
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.files import write_file
from splitter.base.scratch import PREFIX, Scratch
from splitter.base.span import Span
from splitter.formats.disk import set_metadata
from splitter.tree import Member, safe_path

# Of the new files while they wait beside the old ones.
STAGED_PREFIX = f"{PREFIX}new-"
JOURNAL_NAME = f"{PREFIX}journal"
# Each takes an open file, of which a process may have as few as 1,024.
_MOST_LOCKS = 50


class Locks:
    """Holds locks on directories until `cleanup` is closed."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._held: set[Path] = set()

    def claim(self, directories: Collection[Path]) -> None:
        """Raises if another run is at work in one of them, above one or below one."""
        if len(directories) > _MOST_LOCKS:
            directories = [Path(os.path.commonpath(list(directories)))]
        for directory in directories:
            self._lock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for parent in {parent for directory in directories for parent in directory.parents}:
            self._lock(parent, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def wait_for(self, directory: Path) -> None:
        """Locks the directory of a list that other runs may be changing too, however long that takes."""
        self._lock(directory, fcntl.LOCK_EX)

    def _lock(self, directory: Path, operation: int) -> None:
        if directory in self._held:
            return
        self._held.add(directory)
        try:
            descriptor = os.open(directory, os.O_RDONLY)
            self._cleanup.callback(os.close, descriptor)
            fcntl.flock(descriptor, operation)
        except BlockingIOError as error:
            raise BadInputError(str(directory), "another archsplit is pruning it, or a part of it") from error
        except OSError:
            # It may not be listed, or its file system has no such locks.
            pass


@dataclass(frozen=True)
class Step:
    """One name that gets a new file, or goes."""

    # From the journal's directory.
    path: str
    # The size and the time of what is there before, if anything is.
    before: Sequence[int] | None
    is_removal: bool = False

    def done(self) -> "Step":
        """The same, in a form that is never due again."""
        return replace(self, before=[-1])


def _state_of(place: Path) -> list[int] | None:
    """It survives a copy of the tree, as when a build resumes from a layer."""
    try:
        status = place.lstat()
    except FileNotFoundError:
        return None
    return [] if place.is_dir() and not place.is_symlink() else [status.st_size, int(status.st_mtime)]


def staged_for(place: Path, stage: str = "") -> Path:
    """Where the new file waits. Every run uses the same name, so that a later one finds it."""
    return place.with_name(f"{STAGED_PREFIX}{checksum_of([os.fsencode(place.name)])[:16]}{stage}")


def require_writable(place: Path) -> None:
    if not os.access(place.parent, os.W_OK | os.X_OK, effective_ids=True):
        raise BadInputError(str(place), "it cannot be changed, because its directory is not writable")


def discard(staged: Path) -> None:
    # On a read-only file system, even removing nothing is an error.
    if os.path.lexists(staged):
        staged.unlink()


class Staging:
    """Each new file first waits beside its place, so that what can fail does so before anything has changed."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._waiting: set[Path] = set()
        cleanup.callback(lambda: list(map(discard, self._waiting)))

    def put(self, place: Path, content: Span, like: Member, scratch: Scratch | None = None, stage: str = "") -> Path:
        """Stages a file and returns where it waits. It has the old file's attributes, or else those of `like`."""
        with self._staging(place, stage) as staged:
            if own := scratch and scratch.file_of(content):
                shutil.move(own, staged)
            else:
                write_file(staged, content.windows())
            sync(staged)
            set_metadata(like, staged, str(place))
            if place.is_file() and not place.is_symlink():
                shutil.copystat(place, staged)
        return staged

    def link(self, place: Path, waiting: Path) -> None:
        """Another name of a new file."""
        with self._staging(place, "") as staged:
            staged.hardlink_to(waiting)

    def owns(self, path: Path) -> bool:
        return path in self._waiting

    def keep(self) -> None:
        """Stops cleaning up: a journal now answers for the files, and a failure leaves them for the next run."""
        self._waiting.clear()

    @contextmanager
    def _staging(self, place: Path, stage: str) -> Iterator[Path]:
        self._waiting.add(staged := staged_for(place, stage))
        try:
            discard(staged)
            yield staged
        except OSError as error:
            raise BadInputError(str(place), f"it cannot be replaced: {error.strerror}") from error


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass
class Journal:
    """The steps below one directory. It is on disk from before the first until the lists are true again."""

    directory: Path
    gpus: Sequence[str]
    steps: list[Step]

    @classmethod
    def read(cls, file: Path) -> "Journal":
        try:
            fields = json.loads(file.read_bytes())
            steps = [
                Step(safe_path(row["path"], str(file)), row["before"], row["is_removal"]) for row in fields["steps"]
            ]
            return cls(file.parent, list(map(str, fields["gpus"])), steps)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise BadInputError(str(file), "the journal of an earlier run is damaged", "remove it") from error

    @property
    def file(self) -> Path:
        return self.directory / JOURNAL_NAME

    @property
    def places(self) -> Iterable[Path]:
        return (self.directory / step.path for step in self.steps)

    @property
    def has_begun(self) -> bool:
        return not all(map(self._is_due, self.steps))

    def add(self, place: Path, is_removal: bool = False, first: bool = False) -> None:
        step = Step(str(place.relative_to(self.directory)), _state_of(place), is_removal)
        self.steps.insert(0 if first else len(self.steps), step)

    def encode(self) -> bytes:
        return json.dumps({"gpus": self.gpus, "steps": list(map(asdict, self.steps))}).encode()

    def carry_out(self) -> None:
        """Takes the steps in order, but for those that are done or whose file something else has replaced since."""
        for step in self.steps:
            place = self.directory / step.path
            if not self._is_due(step):
                continue
            with completing(place):
                if not step.is_removal:
                    staged_for(place).replace(place)
                elif step.before:
                    place.unlink()
                else:
                    with suppress(OSError):
                        place.rmdir()

    def _is_due(self, step: Step) -> bool:
        place = self.directory / step.path
        # A journal is a file like any other in the tree, and must not lead out of it.
        is_inside = os.path.realpath(place.parent) == str(place.parent)
        return is_inside and _state_of(place) == step.before and (step.is_removal or staged_for(place).exists())


@contextmanager
def completing(place: Path) -> Iterator[None]:
    """Explains the failure of a step that follows the first change."""
    try:
        yield
    except OSError as error:
        raise ArchsplitError(
            f"{place}: it cannot be replaced: {error.strerror}",
            "every file is whole, old or new; mend that, and run the command again",
        ) from error
