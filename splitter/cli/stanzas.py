from typing import Annotated

import typer

from splitter.base.arguments import as_path, optional_path
from splitter.cli import console
from splitter.cli.options import ConfigFile, GroupBy, TemplateDirectory


def stanzas(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help="Built packages, trees or libraries.")
    ] = None,
    target: Annotated[
        list[str] | None, typer.Option("--target", "--gpu", metavar="T[,T...]", help="Targets, in place of a build.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(metavar="PACKAGE", help="The library's package, if the input does not say.")
    ] = None,
    by: GroupBy = None,
    config: ConfigFile = None,
    templates: TemplateDirectory = None,
) -> None:
    """Print the debian/control stanzas that dh_archsplit needs."""
    from splitter.features.debhelper import api

    with console.progress_bar() as progress:
        text = api.stanzas(
            list(map(as_path, paths or ())),
            target or (),
            name=name,
            by=by,
            config=optional_path(config),
            templates=optional_path(templates),
            progress=progress,
        )
    console.print_lines(text.splitlines())
