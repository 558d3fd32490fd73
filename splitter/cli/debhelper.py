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
    """For dh_archsplit only, whose version must equal this one's."""
    from splitter.deb.templates import find_templates
    from splitter.operations.debhelper import Build, MissingStanzaError, split_in_build
    from splitter.plan.config import load_config
    from splitter.plan.settings import Settings

    trees = {name: Path(tree) for name, _, tree in (pair.partition("=") for pair in package or ())}
    # -X takes any part of the path, and its users often write the tree's own name too.
    items = [item.removeprefix(f"{tree}/") for item in exclude or () for tree in trees.values()]
    patterns = [pattern for item in dict.fromkeys(items) for pattern in (f"**{item}**", f"/{item.lstrip('/')}**")]
    config = load_config(None, Settings(exclusions=tuple((pattern, True) for pattern in patterns)))
    build = Build(
        trees,
        frozenset(act_on or ()),
        host_architecture,
        config,
        find_templates(None),
        relations_applied,
        fail_unlisted,
        verify,
        tuple(merge or ()),
    )
    try:
        with console.working() as workers:
            split_in_build(build, workers)
    except MissingStanzaError as error:
        console.show(f"Add this to debian/control:\n\n{error.stanza}")
        raise
    finally:
        for warning in build.warnings:
            first, _, stanza = warning.partition("\n\n")
            console.tell("warning", first)
            console.show(f"\n{stanza}" if stanza else "")
