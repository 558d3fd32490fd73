"""`splitter.prune`."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from splitter.base.arguments import (
    PathArgument,
    PathsArgument,
    WordsArgument,
    as_choice,
    as_paths,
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
from splitter.features.prune.exclusions import Exclusions
from splitter.features.prune.image import prune_image
from splitter.features.prune.options import PruneOptions
from splitter.features.prune.outcome import Pruned
from splitter.features.prune.report import others_size, prune_json, prune_lines
from splitter.formats.image.reading import is_image
from splitter.formats.image.remote import name_of
from splitter.formats.inputs import find_inputs
from splitter.gpu.lists import required_list


@dataclass(frozen=True)
class PruneResult:
    """What `prune` did, or in a dry run would do. The sizes are those of all the files, unpacked."""

    path: Path
    size_before: int
    size_after: int
    # The bytes of other GPUs' code that are left.
    size_left: int
    warnings: tuple[str, ...]
    _pruned: Pruned = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """A document that follows docs/schemas/prune.json."""
        return prune_json(self._pruned)

    def to_text(self) -> str:
        """What the command prints."""
        return as_text(prune_lines(self._pruned))


def prune(
    source: PathsArgument,
    output: PathArgument | None = None,
    *,
    gpus: WordsArgument,
    in_place: bool = False,
    dry_run: bool = False,
    drop_unserved: bool = False,
    exclude: WordsArgument = (),
    embedded: bool = False,
    config: PathArgument | None = None,
    compression: str | None = None,
    jobs: int | None = None,
    progress: ProgressListener | None = None,
) -> PruneResult:
    """Writes copies of files, trees or packages with only the code that `gpus` would pick. They need no loader.

    With `in_place` there is no `output`: the inputs' own files are replaced, and the installers' lists are kept true.
    """
    if (in_place and output is not None) or (not in_place and output is None and not dry_run):
        raise ArchsplitError("prune needs either an output or --in-place", "give -o OUTPUT to keep the input as it is")
    inputs, place, patterns = as_paths(source), optional_path(output), as_words(exclude)
    with open_session(jobs, progress) as session:
        flags = Settings(
            compression=as_choice(compression, Compression, "compression"),
            embedded=embedded or None,
            exclusions=tuple((pattern, True) for pattern in patterns),
        )
        listed, settings = required_list(as_words(gpus)), load_config(optional_path(config), flags)
        # A file goes into a directory that exists, or that is written as one.
        is_directory = place and (place.is_dir() or os.fspath(output or "").endswith(("/", "/.")))
        is_one_image = len(inputs) == 1 and not in_place and is_image(inputs[0])
        if place and name_of(place) and not is_one_image:
            raise ArchsplitError(f"{name_of(place)} can be the output of one image only")
        if place and is_directory and not is_one_image and not inputs[0].is_dir() and find_inputs(inputs) == inputs[:1]:
            place /= inputs[0].name
        options = PruneOptions(listed, settings, drop_unserved, dry_run, Exclusions(patterns))
        if is_one_image:
            pruned = prune_image(inputs[0], place, options, session)
        else:
            pruned = run.prune(inputs, place, in_place, options, session)
    return PruneResult(pruned.path, pruned.size_before, pruned.size_after, others_size(pruned), pruned.warnings, pruned)
