"""`splitter.join`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from splitter.base.arguments import (
    PathArgument,
    PathsArgument,
    as_path,
    as_paths,
)
from splitter.base.session import open_session
from splitter.base.text import as_text
from splitter.base.workers import ProgressListener
from splitter.features.join import run
from splitter.features.join.report import join_json, join_lines


@dataclass(frozen=True)
class JoinResult:
    """What `join` wrote."""

    # One for each original.
    directories: tuple[Path, ...]
    # False if a compressed bundle has its old code objects in other compressed bytes.
    exact: bool
    warnings: tuple[str, ...]
    _originals: tuple[run.Joined, ...] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """A document that follows docs/schemas/join.json."""
        return join_json(self._originals)

    def to_text(self) -> str:
        """What the command prints."""
        return as_text(join_lines(self._originals))


def join(
    paths: PathsArgument, output: PathArgument, *, jobs: int | None = None, progress: ProgressListener | None = None
) -> JoinResult:
    """Gives back the originals of split packages, in the new or empty directory `output`."""
    with open_session(jobs, progress) as session:
        originals = tuple(run.join(as_paths(paths), as_path(output), session))
    exact = not any(count for joined in originals for count in joined.restored.values())
    return JoinResult(tuple(joined.directory for joined in originals), exact, tuple(session.warnings), originals)
