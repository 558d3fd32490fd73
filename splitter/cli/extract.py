from typing import Annotated

import typer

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
    from splitter.base.text import plural
    from splitter.operations.extract import MANIFEST_NAME, extract

    with console.working(jobs) as workers:
        rows = extract(paths, output, target or [], workers)
    console.print_lines([f"Wrote {plural(len(rows), 'code object')}, listed in {output / MANIFEST_NAME}"])
