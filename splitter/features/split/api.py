"""`splitter.split`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from splitter.base.arguments import PathArgument, PathsArgument, WordsArgument, as_paths, as_words, optional_path
from splitter.base.errors import ArchsplitError
from splitter.base.session import open_session
from splitter.base.text import as_text
from splitter.base.workers import ProgressListener
from splitter.features.split import run
from splitter.features.split.options import split_options
from splitter.features.split.outcome import Outcome, OutputPackage
from splitter.features.split.output import Destination
from splitter.features.split.report import split_json, split_lines
from splitter.gpu.devices import KNOWN_GPUS, Gpu, processors
from splitter.gpu.lists import required_list


@dataclass(frozen=True)
class SplitResult:
    """What `split` or `merge` wrote."""

    packages: tuple[OutputPackage, ...]
    warnings: tuple[str, ...]
    _outcome: Outcome = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return split_json(self._outcome)

    def to_text(self) -> str:
        """What the command prints."""
        return as_text(split_lines(self._outcome))


def split_result(outcome: Outcome) -> SplitResult:
    return SplitResult(tuple(package for _, package in outcome.packages), outcome.warnings, outcome)


def split(
    inputs: PathsArgument,
    output: PathArgument | None = None,
    *,
    format: str | None = None,
    layout: str | None = None,
    by: str | None = None,
    config: PathArgument | None = None,
    compression: str | None = None,
    loader: bool = True,
    dry_run: bool = False,
    embedded: bool = False,
    gpus: WordsArgument = (),
    exclude: WordsArgument = (),
    min_saving: int | str = 0,
    version_suffix: str | None = None,
    templates: PathArgument | None = None,
    name: str | None = None,
    package_version: str | None = None,
    maintainer: str | None = None,
    jobs: int | None = None,
    progress: ProgressListener | None = None,
) -> SplitResult:
    """Makes a common package and one package per GPU family of each input, in the new or empty directory `output`.

    A dry run needs no output. It writes nothing, and refuses what the real run would refuse. For wheels,
    `gpus` are those that get a directory, in place of all.
    """
    if output is None and not dry_run:
        raise ArchsplitError("split needs an output directory", "give one with -o DIR, or use --dry-run")
    with open_session(jobs, progress) as session:
        options = split_options(
            format=format,
            layout=layout,
            by=by,
            config=config,
            compression=compression,
            exclude=exclude,
            version_suffix=version_suffix,
            templates=templates,
            name=name,
            package_version=package_version,
            maintainer=maintainer,
            min_saving=min_saving,
            embedded=embedded,
        )
        destination = Destination(optional_path(output), dry_run, loader, _known_gpus(as_words(gpus)))
        return split_result(run.split(as_paths(inputs), destination, options, session))


def _known_gpus(words: Sequence[str]) -> list[Gpu]:
    gpus = processors(gpu.name for gpu in required_list(words).gpus) if words else []
    for gpu in (gpu for gpu in gpus if gpu not in KNOWN_GPUS):
        raise ArchsplitError(
            f"archsplit does not know which code {gpu.name} runs", "the top directory serves every GPU"
        )
    return gpus
