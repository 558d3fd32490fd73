from typing import Annotated

import typer

from splitter.base.errors import ArchsplitError
from splitter.cli import console
from splitter.cli.options import AsJson, Paths


def inspect(
    paths: Paths,
    as_json: AsJson = False,
    targets: Annotated[bool, typer.Option("--targets", help="Print only the targets, one a line.")] = False,
    kernels: Annotated[bool, typer.Option("--kernels", help="List each target's kernels.")] = False,
    list_all: Annotated[bool, typer.Option("--all", help="Give every data file a table of its own.")] = False,
) -> None:
    """Show the GPU code in files, directories and packages."""
    from splitter.operations.inspect import inspect
    from splitter.report.inspect import inspect_json, inspect_lines, target_lines

    if targets and (as_json or kernels):
        raise ArchsplitError("--targets prints a bare list, and cannot be combined with --json or --kernels")
    with console.working() as workers:
        summaries = inspect(paths, workers, kernels)
    if as_json:
        console.print_json(inspect_json(summaries))
    else:
        console.print_lines(target_lines(summaries) if targets else inspect_lines(summaries, list_all or kernels))
