from pathlib import Path
from typing import Annotated

import typer

from splitter.cli import console
from splitter.cli.options import ConfigFile, DebCompression, Gpus, Jobs, required_gpus


def prune(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A file, a directory or a .deb.", show_default=False)],
    gpu: Gpus,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUTPUT", help="A new file or directory.", show_default=False)
    ],
    config: ConfigFile = None,
    compression: DebCompression = None,
    jobs: Jobs = None,
) -> None:
    """Keep only the code that some GPUs would pick. The result needs no loader."""
    from splitter.base.text import human_size, plural
    from splitter.operations.prune import prune
    from splitter.plan.config import load_config
    from splitter.plan.settings import Settings

    with console.working(jobs) as workers:
        result = prune(
            source, required_gpus(gpu), output, load_config(config, Settings(compression=compression)), workers
        )
    console.warn(result.warnings)
    removed = f", without {plural(result.removed_files, 'data file')}" if result.removed_files else ""
    console.print_lines(
        [f"Wrote {result.path}: {human_size(result.size_after)} of {human_size(result.size_before)}{removed}"]
    )
