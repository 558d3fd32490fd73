from pathlib import Path
from typing import Annotated

import typer

import splitter
from splitter.cli import console
from splitter.cli.options import ConfigFile, DebCompression, Embedded, Gpus, Jobs


def prune(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A file, a directory, a wheel or a .deb.", show_default=False)
    ],
    gpu: Gpus,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="OUTPUT", help="A new file or directory.")
    ] = None,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Replace the input's own files, as in an environment or an image.")
    ] = False,
    embedded: Embedded = False,
    config: ConfigFile = None,
    compression: DebCompression = None,
    jobs: Jobs = None,
) -> None:
    """Keep only the code that some GPUs would pick. The result needs no loader."""
    with console.progress_bar() as progress:
        result = splitter.prune(
            source,
            output,
            gpus=gpu,
            in_place=in_place,
            embedded=embedded,
            config=config,
            compression=compression,
            jobs=jobs,
            progress=progress,
        )
    console.warn(result.warnings)
    console.print_result(result)
