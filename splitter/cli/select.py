from typing import Annotated

import typer

from splitter.base.arguments import as_path
from splitter.cli import console
from splitter.cli.options import OutputDirectory, Root


def select(
    output: OutputDirectory,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[FAMILY]...", help="GPUs or families. Default: this machine's GPUs.")
    ] = None,
    none: Annotated[bool, typer.Option("--none", help="No GPU code at all, for build chroots and images.")] = False,
    root: Root = None,
) -> None:
    """Choose the GPUs for every split library on this machine.

    The choice is a small package, to be installed with apt, dnf or zypper.
    """
    from splitter.features.system import api

    console.print_text(api.select(names or (), none, root, as_path(output)))
