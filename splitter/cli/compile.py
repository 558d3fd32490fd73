from typing import Annotated

import typer

from splitter.base.arguments import optional_path
from splitter.cli import console
from splitter.cli.options import Gpus


def compile_(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMPILER ARG...", help="The command to run.", show_default=False)
    ],
    gpu: Gpus,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Build device code for only the Ith of N shares of the sources.")
    ] = None,
    skip_others: Annotated[
        bool, typer.Option("--skip-others", help="Do not compile other shards' sources at all. For static archives.")
    ] = False,
    balance: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Even out the shards by a .ninja_log or a compile_commands.json."),
    ] = None,
) -> None:
    """Run a compiler or linker for some GPUs only. Such builds can be merged."""
    from splitter.features.compile.run import run_compiler

    with console.if_interrupted("the compiler's output may be unfinished"):
        raise typer.Exit(run_compiler(command, gpu, shard, skip_others, optional_path(balance)))
