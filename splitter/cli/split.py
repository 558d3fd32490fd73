from pathlib import Path
from typing import Annotated

import typer

from splitter.base.choices import Compression, OutputFormat
from splitter.base.errors import ArchsplitError
from splitter.cli import console
from splitter.cli.options import AsJson, ConfigFile, Grouping, Jobs, TemplateDirectory


def split(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Libraries, directories, .deb or .changes files.", show_default=False),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="A new or empty directory.")
    ] = None,
    output_format: Annotated[
        OutputFormat, typer.Option("--format", help="Write .deb files or directories.")
    ] = OutputFormat.DEB,
    by: Grouping = None,
    config: ConfigFile = None,
    compression: Annotated[Compression | None, typer.Option(help="For .deb files. Default: xz.")] = None,
    jobs: Jobs = None,
    no_loader: Annotated[bool, typer.Option("--no-loader", help="Do not build libarchsplit1.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and write nothing.")] = False,
    as_json: AsJson = False,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Leave matching files untouched.")
    ] = None,
    version_suffix: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Added to the version. Default: +archsplit1.")
    ] = None,
    templates: TemplateDirectory = None,
    name: Annotated[str | None, typer.Option(help="The package name, for an input that is not a package.")] = None,
    package_version: Annotated[
        str | None, typer.Option(help="The version, for an input that is not a package.")
    ] = None,
    maintainer: Annotated[str | None, typer.Option(help="The maintainer, for an input that is not a package.")] = None,
) -> None:
    """Make a common package and one package per GPU family."""
    from splitter.deb.templates import find_templates
    from splitter.operations import split as operation
    from splitter.operations.identify import Naming
    from splitter.plan.config import load_config
    from splitter.plan.settings import Settings
    from splitter.report.split import split_json, split_lines

    exclusions = tuple((pattern, True) for pattern in exclude or ())
    flags = Settings(by=by, compression=compression, version_suffix=version_suffix, exclusions=exclusions)
    naming = Naming(name, package_version, maintainer)
    options = operation.SplitOptions(
        load_config(config, flags), output_format, not no_loader, naming, find_templates(templates)
    )
    with console.working(jobs) as workers:
        if dry_run:
            result = operation.dry_run(inputs, output, options, workers)
        elif output:
            result = operation.split(inputs, output, options, workers)
        else:
            raise ArchsplitError("split needs an output directory", "give one with -o DIR, or use --dry-run")
    for warning in result.warnings:
        console.tell("warning", warning)
    if as_json:
        console.print_json(split_json(result))
    else:
        console.print_lines(split_lines(result))
