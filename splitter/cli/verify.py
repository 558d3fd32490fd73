from pathlib import Path
from typing import Annotated

import typer

from splitter.cli import console
from splitter.cli.options import AsJson, Jobs


def verify(
    original: Annotated[Path, typer.Argument(help="What was given to split.", show_default=False)],
    split: Annotated[list[Path], typer.Argument(metavar="SPLIT...", help="What split made of it.", show_default=False)],
    as_json: AsJson = False,
    jobs: Jobs = None,
) -> None:
    """Prove, without a GPU, that a split lost and changed nothing."""
    from splitter.operations.verify import verify
    from splitter.report.verify import verify_json, verify_lines

    with console.working(jobs) as workers:
        result = verify(original, split, workers)
    if as_json:
        console.print_json(verify_json(result))
    else:
        console.print_lines(verify_lines(result))
    raise typer.Exit(1 if result.findings else 0)
