"""`splitter.extract`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from splitter.base.arguments import (
    PathArgument,
    PathsArgument,
    WordsArgument,
    as_path,
    as_paths,
    as_words,
)
from splitter.base.session import open_session
from splitter.base.text import as_text
from splitter.base.workers import ProgressListener
from splitter.features.extract import run
from splitter.features.extract.report import ExtractedObject, extract_json, extract_lines


@dataclass(frozen=True)
class ExtractResult:
    """What `extract` wrote."""

    # One for each code object.
    files: tuple[Path, ...]
    # One for each file that may hold more, and was not read.
    warnings: tuple[str, ...]
    _objects: tuple[ExtractedObject, ...] = field(repr=False)
    _output: Path = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """The document that is written to manifest.json."""
        return extract_json(self._objects)

    def to_text(self) -> str:
        """What the command prints."""
        return as_text(extract_lines(self._objects, self._output))


def extract(
    paths: PathsArgument,
    output: PathArgument,
    *,
    targets: WordsArgument = (),
    jobs: int | None = None,
    progress: ProgressListener | None = None,
) -> ExtractResult:
    """Writes each code object, or those for `targets`, decompressed, into the new or empty directory `output`."""
    directory = as_path(output)
    with open_session(jobs, progress) as session:
        objects = tuple(run.extract(as_paths(paths), directory, as_words(targets), session))
    return ExtractResult(tuple(directory / each.file for each in objects), tuple(session.warnings), objects, directory)
