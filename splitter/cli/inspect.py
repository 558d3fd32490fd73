from typing import Annotated

import typer

from splitter.base.errors import ArchsplitError
from splitter.cli import console
from splitter.cli.options import AsJson, ConfigFile, HtmlFile, Paths


def inspect(
    paths: Paths,
    as_json: AsJson = False,
    html: HtmlFile = None,
    targets: Annotated[bool, typer.Option("--targets", help="Print only the targets, one a line.")] = False,
    kernels: Annotated[bool, typer.Option("--kernels", help="List each target's kernels.")] = False,
    list_all: Annotated[bool, typer.Option("--all", help="Give every data file a table of its own.")] = False,
    config: ConfigFile = None,
) -> None:
    """Show the GPU code in files, directories and packages."""
    from splitter.base.output import scratch_space, write_reports
    from splitter.operations.inspect import inspect
    from splitter.report.inspect import inspect_json, inspect_lines, target_lines
    from splitter.scan.inputs import open_inputs

    if targets and (as_json or kernels):
        raise ArchsplitError("--targets prints a bare list, and cannot be combined with --json or --kernels")
    with console.working() as workers, scratch_space() as scratch:
        packages = open_inputs(paths, scratch, workers)
        summaries = inspect(packages, scratch if kernels else None)
        if html:
            from splitter.operations.check import CheckOptions, check
            from splitter.plan.config import load_config
            from splitter.report.page import page

            coverage = check(packages, CheckOptions(load_config(config), with_sizes=True), scratch)
            write_reports({html: page(summaries, coverage)}, paths)
    if as_json:
        console.print_json(inspect_json(summaries))
    else:
        console.print_lines(target_lines(summaries) if targets else inspect_lines(summaries, list_all or kernels))
