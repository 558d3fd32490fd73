"""`splitter.prune`."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from splitter.base.arguments import (
    PathArgument,
    WordsArgument,
    as_choice,
    as_path,
    as_words,
    optional_path,
)
from splitter.base.choices import Compression
from splitter.base.errors import ArchsplitError
from splitter.base.session import open_session
from splitter.base.text import as_text
from splitter.base.workers import ProgressListener
from splitter.config.load import load_config
from splitter.config.settings import Settings
from splitter.features.prune import run
from splitter.features.prune.report import prune_json, prune_lines
from splitter.gpu.lists import required_list


@dataclass(frozen=True)
class PruneResult:
    """What `prune` wrote. The sizes are those of all the files, unpacked."""

    path: Path
    size_before: int
    size_after: int
    warnings: tuple[str, ...]
    _pruned: run.Pruned = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """A document that follows docs/schemas/prune.json."""
        return prune_json(self._pruned)

    def to_text(self) -> str:
        """What the command prints."""
        return as_text(prune_lines(self._pruned))


def prune(
    source: PathArgument,
    output: PathArgument | None = None,
    *,
    gpus: WordsArgument,
    in_place: bool = False,
    embedded: bool = False,
    config: PathArgument | None = None,
    compression: str | None = None,
    jobs: int | None = None,
    progress: ProgressListener | None = None,
) -> PruneResult:
    """Writes a copy of a file, a tree or a package with only the code that `gpus` would pick. It needs no loader.

    With `in_place` there is no `output`: the files of `source` are replaced, and each installed RECORD is kept right.
    """
    if in_place == (output is not None):
        raise ArchsplitError("prune needs either an output or --in-place", "give -o OUTPUT to keep the input as it is")
    with open_session(jobs, progress) as session:
        kept = required_list(as_words(gpus))
        flags = Settings(compression=as_choice(compression, Compression, "compression"), embedded=embedded or None)
        original, settings = as_path(source), load_config(optional_path(config), flags)
        if output is None:
            from splitter.features.prune.in_place import prune_in_place

            pruned = prune_in_place(original, kept, settings, session)
        else:
            place = as_path(output)
            # A file goes into a directory that exists, or that is written as one.
            if not original.is_dir() and (place.is_dir() or os.fspath(output).endswith(("/", "/."))):
                place /= original.name
            pruned = run.prune(original, place, kept, settings, session)
    return PruneResult(pruned.path, pruned.size_before, pruned.size_after, pruned.warnings, pruned)
