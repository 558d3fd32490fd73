"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from splitter.base.choices import By

Paths = Annotated[
    list[Path], typer.Argument(metavar="PATH...", help="Files, directories or .deb packages.", show_default=False)
]
OutputDirectory = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty directory.", show_default=False)
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs",
        "-j",
        min=1,
        metavar="N",
        help="Threads to use. Default: parallel=N in DEB_BUILD_OPTIONS, or all cores.",
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", help="Settings. Default: archsplit.toml or debian/archsplit.toml, if present."
    ),
]
HtmlFile = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Write a self-contained page with sizes and coverage.")
]
Root = Annotated[
    Path | None,
    typer.Option(metavar="DIR", exists=True, file_okay=False, help="Read sys, proc and dpkg's status from here."),
]
Grouping = Annotated[By | None, typer.Option("--by", help="One package per family (the default) or per AMD processor.")]
TemplateDirectory = Annotated[
    Path | None,
    typer.Option(
        "--templates",
        metavar="DIR",
        help="Templates that replace the shipped ones. Default: debian/archsplit-templates.",
    ),
]
