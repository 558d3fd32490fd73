from pathlib import Path
from typing import Annotated

import typer

from splitter.base.errors import ArchsplitError
from splitter.cli import console
from splitter.cli.options import ConfigFile, Grouping, TemplateDirectory


def stanzas(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="Built packages, trees or libraries.")
    ] = None,
    target: Annotated[
        list[str] | None, typer.Option("--target", "--gpu", metavar="T[,T...]", help="Targets, in place of a build.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(metavar="PACKAGE", help="The library's package, if the input does not say.")
    ] = None,
    by: Grouping = None,
    config: ConfigFile = None,
    templates: TemplateDirectory = None,
) -> None:
    """Print the debian/control stanzas that dh_archsplit needs."""
    from splitter.deb.templates import find_templates
    from splitter.operations.stanzas import stanzas_for_inputs, stanzas_for_targets
    from splitter.plan.config import load_config
    from splitter.plan.settings import Settings

    if bool(paths) == bool(target):
        raise ArchsplitError("give either built packages, or a list of targets with --target")
    settings, chosen = load_config(config, Settings(by=by)), find_templates(templates)
    if paths:
        with console.working() as workers:
            text = stanzas_for_inputs(paths, name, settings, chosen, workers)
    else:
        text = stanzas_for_targets(target or [], name, settings, chosen)
    console.print_lines(text.splitlines())
