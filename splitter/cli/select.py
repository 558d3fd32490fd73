import shlex
from typing import Annotated

import typer

from splitter.base.errors import ArchsplitError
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

    The choice is a small package, to be installed with apt.
    """
    from splitter.operations.select import write_selector
    from splitter.plan.selection import select_devices, select_named
    from splitter.scan.installed import installed_libraries
    from splitter.scan.machine import find_devices

    if none and names:
        raise ArchsplitError("--none cannot be combined with GPUs or families")
    selection = select_named(names or ()) if none or names else select_devices(find_devices(root))
    if not selection.labels and not none:
        raise ArchsplitError("no GPU was named or found", "name one, or pass --none to install no GPU code")
    libraries = installed_libraries(root)
    with console.working() as workers:
        path = write_selector(selection, libraries, output, workers)
    # apt takes an argument for a file only if it starts like a path.
    arguments = [str(path) if path.is_absolute() else f"./{path}", *(library.metapackage for library in libraries)]
    console.print_lines([f"Wrote {path}. To install it:", f"  sudo apt install {shlex.join(arguments)}"])
