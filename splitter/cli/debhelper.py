from pathlib import Path
from typing import Annotated

import typer

from splitter.cli import console


def debhelper(
    host_architecture: Annotated[str, typer.Option()],
    package: Annotated[list[str] | None, typer.Option(metavar="NAME=TREE")] = None,
    act_on: Annotated[list[str] | None, typer.Option()] = None,
    exclude: Annotated[list[str] | None, typer.Option()] = None,
    merge: Annotated[list[Path] | None, typer.Option()] = None,
    relations_applied: bool = False,
    fail_unlisted: bool = False,
    verify: bool = True,
) -> None:
    """Split a package for dh_archsplit, whose version must equal this one's."""
    from splitter.features.debhelper import api

    build = api.Build(
        trees={name: Path(tree) for name, _, tree in (pair.partition("=") for pair in package or ())},
        acted_on=frozenset(act_on or ()),
        host_architecture=host_architecture,
        excluded=exclude or (),
        relations_applied=relations_applied,
        fail_unlisted=fail_unlisted,
        verify=verify,
        other_builds=merge or (),
    )
    warnings: list[str] = []
    try:
        with (
            console.if_interrupted("each package is either split in full or unchanged"),
            console.progress_bar() as progress,
        ):
            api.split_in_build(build, warnings, progress)
    except api.MissingStanzaError as error:
        console.show(f"Add this to debian/control:\n\n{error.stanza}")
        raise
    finally:
        for warning in warnings:
            first, _, stanza = warning.partition("\n\n")
            console.tell("warning", first)
            console.show(f"\n{stanza}" if stanza else "")
