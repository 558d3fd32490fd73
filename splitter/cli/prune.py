from typing import Annotated

import typer

import splitter
from splitter.cli import console
from splitter.cli.options import AsJson, ConfigFile, DebCompression, Embedded, Excluded, Gpus, Jobs


def prune(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...", help="Files, directories, packages, archives, or an image.", show_default=False
        ),
    ],
    gpu: Gpus,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="OUTPUT", help="A new file or directory.")
    ] = None,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Replace the input's own files, as in an environment or an image.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan, and change nothing.")] = False,
    drop_unserved: Annotated[
        bool, typer.Option("--drop-unserved", help="Also empty the libraries that have nothing for these GPUs.")
    ] = False,
    exclude: Excluded = None,
    embedded: Embedded = False,
    config: ConfigFile = None,
    compression: DebCompression = None,
    as_json: AsJson = False,
    jobs: Jobs = None,
) -> None:
    """Keep only the code that some GPUs would pick. The result needs no loader."""
    with console.progress_bar() as progress:
        result = splitter.prune(
            inputs,
            output,
            gpus=gpu,
            in_place=in_place,
            dry_run=dry_run,
            drop_unserved=drop_unserved,
            exclude=exclude or (),
            embedded=embedded,
            config=config,
            compression=compression,
            jobs=jobs,
            progress=progress,
        )
    console.warn(result.warnings)
    console.print_result(result, as_json)
