from pathlib import Path
from typing import Annotated

import typer

from splitter.base.arguments import optional_path
from splitter.cli import console
from splitter.cli.options import ConfigFile, Jobs


def buildroot(
    format: str,
    root: Path,
    name: Annotated[str, typer.Option()],
    version: Annotated[str, typer.Option()],
    architecture: Annotated[str, typer.Option()],
    instructions: Annotated[Path, typer.Option()],
    gpu: Annotated[list[str] | None, typer.Option()] = None,
    config: ConfigFile = None,
    jobs: Jobs = None,
) -> None:
    """Split a build's root for a build system's hook, whose version must equal this one's."""
    from splitter.features.buildroot import api

    build = api.BuildRoot(format, root, name, version, architecture, instructions, gpu or (), optional_path(config))
    warnings: list[str] = []
    try:
        with console.if_interrupted("the root may be split in part"):
            report = api.split_buildroot(build, warnings, jobs)
    finally:
        console.warn(warnings)
    console.print_text(report.text)
    if not report.passed:
        raise typer.Exit(1)


def audit(format: str, instructions: Path, packages: list[Path]) -> None:
    """Hold a build's finished packages against what `buildroot` has asked for."""
    from splitter.features.buildroot import api

    api.audit(format, packages, instructions)
