from pathlib import Path
from typing import Annotated

import typer

import splitter
from splitter.cli import console
from splitter.cli.options import AsJson, Jobs


def verify(
    original: Annotated[Path, typer.Argument(help="What was given to split.", show_default=False)],
    split: Annotated[list[Path], typer.Argument(metavar="SPLIT...", help="What split made of it.", show_default=False)],
    as_json: AsJson = False,
    jobs: Jobs = None,
) -> None:
    """Prove, without a GPU, that a split lost and changed nothing."""
    with console.progress_bar() as progress:
        result = splitter.verify(original, split, jobs=jobs, progress=progress)
    console.print_result(result, as_json)
    raise typer.Exit(0 if result.passed else 1)
