"""`split` and `merge`, which take the same options and write the same packages."""

from typing import Annotated

import typer

import splitter
from splitter.cli import console, options


def split(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...", help="Libraries, directories, wheels, .deb or .changes files.", show_default=False
        ),
    ],
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="DIR", help="A new or empty directory.")
    ] = None,
    output_format: options.FormatName = None,
    layout: options.PackLayout = None,
    by: options.GroupBy = None,
    config: options.ConfigFile = None,
    compression: options.DebCompression = None,
    jobs: options.Jobs = None,
    no_loader: options.NoLoader = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and write nothing.")] = False,
    as_json: options.AsJson = False,
    exclude: options.Excluded = None,
    embedded: options.Embedded = False,
    gpu: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="For wheels: make a directory for these GPUs only.")
    ] = None,
    min_saving: options.MinSaving = "0",
    version_suffix: options.VersionSuffix = None,
    templates: options.TemplateDirectory = None,
    name: options.Name = None,
    package_version: options.PackageVersion = None,
    maintainer: options.Maintainer = None,
) -> None:
    """Make a common package and one package per GPU family."""
    with console.progress_bar() as progress:
        result = splitter.split(
            inputs,
            output,
            format=output_format,
            layout=layout,
            by=by,
            config=config,
            compression=compression,
            loader=not no_loader,
            dry_run=dry_run,
            embedded=embedded,
            gpus=gpu or (),
            min_saving=min_saving,
            exclude=exclude or (),
            version_suffix=version_suffix,
            templates=templates,
            name=name,
            package_version=package_version,
            maintainer=maintainer,
            jobs=jobs,
            progress=progress,
        )
    console.warn(result.warnings)
    console.print_result(result, as_json)


def merge(
    builds: Annotated[
        list[str],
        typer.Argument(
            metavar="BUILD...", help="Builds of one source; or a published split and one new build.", show_default=False
        ),
    ],
    output: options.OutputDirectory,
    output_format: options.FormatName = None,
    layout: options.PackLayout = None,
    by: options.GroupBy = None,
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
    with console.progress_bar() as progress:
        result = splitter.merge(
            builds,
            output,
            format=output_format,
            layout=layout,
            by=by,
            config=config,
            compression=compression,
            loader=not no_loader,
            exclude=exclude or (),
            version_suffix=version_suffix,
            templates=templates,
            name=name,
            package_version=package_version,
            maintainer=maintainer,
            jobs=jobs,
            progress=progress,
        )
    console.warn(result.warnings)
    console.print_result(result, as_json)
