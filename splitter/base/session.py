"""What the steps of one command share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from splitter.base.errors import ArchsplitError, from_os_error
from splitter.base.output import staged_file, staged_output
from splitter.base.scratch import PREFIX, Scratch, scratch_space
from splitter.base.workers import ProgressListener, Workers, default_jobs


class Session:
    """Workers, progress, warnings and scratch space. Only the thread that made it may open its blocks."""

    def __init__(self, workers: Workers) -> None:
        self.workers = workers
        self.warnings: list[str] = []
        self._spaces: list[Scratch] = []

    @property
    def scratch(self) -> Scratch:
        """That of the innermost open block."""
        return self._spaces[-1]

    def uses(self, directory: Path) -> bool:
        """Whether that is the scratch space of an open block."""
        return any(scratch.directory == directory for scratch in self._spaces)

    @contextmanager
    def scratch_space(self, parent: Path | None = None, prefix: str = PREFIX) -> Iterator[None]:
        """What is stored within the block is removed at its end. It lies inside the outer block's, if there is one."""
        outer = self.scratch.directory if self._spaces else None
        with scratch_space(parent or outer, prefix) as scratch, self.using(scratch):
            yield

    @contextmanager
    def staging(self, output: Path, inputs: Sequence[Path]) -> Iterator[Path]:
        """Yields a directory to fill, which becomes `output` on success. Scratch space is on its file system."""
        with staged_output(output, inputs) as (stage, scratch), self.using(scratch):
            yield stage

    @contextmanager
    def staging_file(self, output: Path) -> Iterator[Path]:
        """Like `staging`, for one new file."""
        with staged_file(output) as (path, scratch), self.using(scratch):
            yield path

    @contextmanager
    def using(self, scratch: Scratch) -> Iterator[None]:
        """Makes scratch space that the caller has made the session's, for the block."""
        self._spaces.append(scratch)
        try:
            yield
        finally:
            self._spaces.pop()


@contextmanager
def open_session(jobs: int | None = None, progress: ProgressListener | None = None) -> Iterator[Session]:
    """A failure of the system within the block is raised as an ArchsplitError."""
    if jobs is not None and jobs < 1:
        raise ArchsplitError(f"jobs must be at least 1, not {jobs}")
    try:
        yield Session(Workers(jobs or default_jobs(), progress))
    except OSError as error:
        raise from_os_error(error) from error
