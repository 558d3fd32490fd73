from typing import Annotated

import typer

import splitter
from splitter.cli import console
from splitter.cli.options import AsJson, ConfigFile, Jobs


def verify(
    original: Annotated[str, typer.Argument(help="What was given to split or prune.", show_default=False)],
    split: Annotated[list[str], typer.Argument(metavar="SPLIT...", help="What was made of it.", show_default=False)],
    gpu: Annotated[
        list[str] | None, typer.Option(metavar="G[,G...]", help="For what prune made: the GPUs that it was given.")
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
    jobs: Jobs = None,
) -> None:
    """Prove, without a GPU, that a split or a pruning lost and changed nothing."""
    with console.progress_bar() as progress:
        result = splitter.verify(original, split, gpus=gpu or None, config=config, jobs=jobs, progress=progress)
    console.print_result(result, as_json)
    raise typer.Exit(0 if result.passed else 1)
