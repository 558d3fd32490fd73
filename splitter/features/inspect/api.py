"""`splitter.inspect`."""

from dataclasses import dataclass, field
from typing import Any

from splitter.base.arguments import (
    PathArgument,
    PathsArgument,
    as_path,
    as_paths,
    optional_path,
)
from splitter.base.session import open_session
from splitter.base.text import as_text
from splitter.base.workers import ProgressListener
from splitter.config.load import load_config
from splitter.features.inspect import run
from splitter.features.inspect.report import inspect_json, inspect_lines, targets_in


@dataclass(frozen=True)
class InspectResult:
    """The GPU code that `inspect` found."""

    # Those of all files together.
    targets: tuple[str, ...]
    # One for each file that may hold more, and was not read.
    warnings: tuple[str, ...]
    _inspection: run.Inspection = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return inspect_json(self._inspection)

    def to_text(self, *, every_file: bool = False) -> str:
        """What the command prints. `every_file` is its `--all`."""
        return as_text(inspect_lines(self._inspection, every_file))


def inspect(
    paths: PathsArgument,
    *,
    kernels: bool = False,
    html: PathArgument | None = None,
    config: PathArgument | None = None,
    jobs: int | None = None,
    progress: ProgressListener | None = None,
) -> InspectResult:
    """Lists the GPU code in files, directories and packages. `config` may name more per-GPU files."""
    inputs = as_paths(paths)
    with open_session(jobs, progress) as session, session.scratch_space():
        settings = load_config(optional_path(config))
        if html is None:
            found = run.inspect(inputs, settings, kernels, session)
        else:
            from splitter.features.check.run import inspect_with_page  # Most of `check`, and slow to import.

            found = inspect_with_page(inputs, kernels, as_path(html), settings, session)
    return InspectResult(tuple(targets_in(found.summaries)), tuple(file.warning for file in found.unread), found)
