from typing import Annotated

import typer

import splitter
from splitter.base.errors import ArchsplitError
from splitter.cli import console
from splitter.cli.options import AsJson, ConfigFile, HtmlFile, Jobs, Paths


def inspect(
    paths: Paths,
    as_json: AsJson = False,
    html: HtmlFile = None,
    targets: Annotated[bool, typer.Option("--targets", help="Print only the targets, one a line.")] = False,
    kernels: Annotated[bool, typer.Option("--kernels", help="List each target's kernels.")] = False,
    list_all: Annotated[bool, typer.Option("--all", help="Give every data file a table of its own.")] = False,
    config: ConfigFile = None,
    jobs: Jobs = None,
) -> None:
    """Show the GPU code in files, directories and packages."""
    if targets and (as_json or kernels):
        raise ArchsplitError("--targets prints a bare list, and cannot be combined with --json or --kernels")
    with console.progress_bar() as progress:
        result = splitter.inspect(paths, kernels=kernels, html=html, config=config, jobs=jobs, progress=progress)
    if as_json:
        console.print_json(result.to_json())
    elif targets:
        console.warn(result.warnings)
        console.print_lines(result.targets)
    else:
        console.print_text(result.to_text(every_file=list_all or kernels))
