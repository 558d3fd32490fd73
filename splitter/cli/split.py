"""`split` and `merge`, which take the same options and write the same packages."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splitter.base.choices import By, Compression, OutputFormat
from splitter.base.errors import ArchsplitError
from splitter.cli import console, options

if TYPE_CHECKING:
    from splitter.operations.split import SplitOptions, SplitResult


def split(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Libraries, directories, .deb or .changes files.", show_default=False),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="A new or empty directory.")
    ] = None,
    output_format: options.Format = OutputFormat.DEB,
    by: options.Grouping = None,
    config: options.ConfigFile = None,
    compression: options.DebCompression = None,
    jobs: options.Jobs = None,
    no_loader: options.NoLoader = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and write nothing.")] = False,
    as_json: options.AsJson = False,
    exclude: options.Excluded = None,
    version_suffix: options.VersionSuffix = None,
    templates: options.TemplateDirectory = None,
    name: options.Name = None,
    package_version: options.PackageVersion = None,
    maintainer: options.Maintainer = None,
) -> None:
    """Make a common package and one package per GPU family."""
    from splitter.loader.build import build_loader, building_ahead

    if not output and not dry_run:
        raise ArchsplitError("split needs an output directory", "give one with -o DIR, or use --dry-run")
    with (
        console.working(jobs) as workers,
        nullcontext(build_loader) if no_loader or dry_run else building_ahead(workers) as builder,
    ):
        # Only now, so that the compiler has a core to itself while Python imports.
        from splitter.operations import split as operation

        naming = (name, package_version, maintainer)
        chosen = _split_options(
            output_format, by, config, compression, no_loader, exclude, version_suffix, templates, naming
        )
        if output and not dry_run:
            result = operation.split(inputs, output, replace(chosen, build_loader=builder), workers)
        else:
            result = operation.dry_run(inputs, output, chosen, workers)
    _report(result, as_json)


def merge(
    builds: Annotated[
        list[Path],
        typer.Argument(
            metavar="BUILD...", help="Builds of one source; or a published split and one new build.", show_default=False
        ),
    ],
    output: options.OutputDirectory,
    output_format: options.Format = OutputFormat.DEB,
    by: options.Grouping = None,
    config: options.ConfigFile = None,
    compression: options.DebCompression = None,
    jobs: options.Jobs = None,
    no_loader: options.NoLoader = False,
    as_json: options.AsJson = False,
    exclude: options.Excluded = None,
    version_suffix: options.VersionSuffix = None,
    templates: options.TemplateDirectory = None,
    name: options.Name = None,
    package_version: options.PackageVersion = None,
    maintainer: options.Maintainer = None,
) -> None:
    """Make the same packages from separate builds for different GPUs."""
    from splitter.operations.merge import merge

    naming = (name, package_version, maintainer)
    chosen = _split_options(
        output_format, by, config, compression, no_loader, exclude, version_suffix, templates, naming
    )
    with console.working(jobs) as workers:
        result = merge(builds, output, chosen, workers)
    _report(result, as_json)


def _split_options(
    output_format: OutputFormat,
    by: By | None,
    config: Path | None,
    compression: Compression | None,
    no_loader: bool,
    exclude: list[str] | None,
    version_suffix: str | None,
    templates: Path | None,
    naming: tuple[str | None, str | None, str | None],
) -> "SplitOptions":
    from splitter.deb.templates import find_templates
    from splitter.operations.identify import Naming
    from splitter.operations.split import SplitOptions
    from splitter.plan.config import load_config
    from splitter.plan.settings import Settings

    exclusions = tuple((pattern, True) for pattern in exclude or ())
    flags = Settings(by=by, compression=compression, version_suffix=version_suffix, exclusions=exclusions)
    return SplitOptions(
        load_config(config, flags), output_format, not no_loader, Naming(*naming), find_templates(templates)
    )


def _report(result: "SplitResult", as_json: bool) -> None:
    from splitter.report.split import split_json, split_lines

    console.warn(result.warnings)
    if as_json:
        console.print_json(split_json(result))
    else:
        console.print_lines(split_lines(result))
