from typing import Annotated

import typer

import splitter
from splitter.cli import console
from splitter.cli.options import Jobs, OutputDirectory, Paths


def extract(
    paths: Paths,
    output: OutputDirectory,
    target: Annotated[
        list[str] | None, typer.Option("--target", metavar="T", help="Only this target, such as gfx90a or sm_86.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Write each code object, decompressed, as a file of its own."""
    with console.progress_bar() as progress:
        result = splitter.extract(paths, output, targets=target or (), jobs=jobs, progress=progress)
    console.warn(result.warnings)
    console.print_result(result)
