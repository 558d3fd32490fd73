"""Arguments and options that several commands share.

Paths stay text until `as_path` has seen them, since typer would take an empty one for the current directory.
"""

from pathlib import Path
from typing import Annotated

import typer

from splitter.base.choices import By, Compression, LayoutName, OutputFormat

Paths = Annotated[
    list[str],
    typer.Argument(metavar="PATH...", help="Files, directories, .deb packages or wheels.", show_default=False),
]
OutputDirectory = Annotated[
    str, typer.Option("--output", "-o", metavar="DIR", help="A new or empty directory.", show_default=False)
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs",
        "-j",
        min=1,
        metavar="N",
        help="Cores to use. Default: parallel=N in DEB_BUILD_OPTIONS, or all cores up to 10.",
    ),
]
ConfigFile = Annotated[
    str | None,
    typer.Option(
        "--config", metavar="FILE", help="Settings. Default: archsplit.toml or debian/archsplit.toml, if present."
    ),
]
HtmlFile = Annotated[
    str | None, typer.Option("--html", metavar="FILE", help="Write a self-contained page with sizes and coverage.")
]
Root = Annotated[
    Path | None,
    typer.Option(metavar="DIR", exists=True, file_okay=False, help="Read sys, proc and dpkg's status from here."),
]
GroupBy = Annotated[By | None, typer.Option("--by", help="One package per family (the default) or per AMD processor.")]
TemplateDirectory = Annotated[
    str | None,
    typer.Option(
        "--templates",
        metavar="DIR",
        help="Templates that replace the shipped ones. Default: debian/archsplit-templates.",
    ),
]
Gpus = Annotated[
    list[str], typer.Option("--gpu", metavar="G[,G...]", help="The GPUs to keep code for.", show_default=False)
]
FormatName = Annotated[
    OutputFormat | None,
    typer.Option("--format", help="What to write. Default: a package's own format, and .deb files of the rest."),
]
PackLayout = Annotated[
    LayoutName | None,
    typer.Option("--layout", help="prefix: for a tree of lib/ and bin/, with packs in lib/archsplit/."),
]
DebCompression = Annotated[
    Compression | None, typer.Option("--compression", help="For .deb and .rpm files. Default: xz, or as the .rpm was.")
]
NoLoader = Annotated[bool, typer.Option("--no-loader", help="Do not build the loader.")]
Excluded = Annotated[
    list[str] | None, typer.Option("--exclude", metavar="PATTERN", help="Leave matching files untouched.")
]
VersionSuffix = Annotated[str | None, typer.Option(metavar="TEXT", help="Added to the version. Default: archsplit1.")]
Name = Annotated[
    str | None, typer.Option(metavar="PACKAGE", help="The package name, for an input that is not a package.")
]
PackageVersion = Annotated[
    str | None, typer.Option(metavar="VERSION", help="The version, for an input that is not a package.")
]
Maintainer = Annotated[
    str | None, typer.Option(metavar="TEXT", help="The maintainer, for an input that is not a package.")
]
MinSaving = Annotated[
    str, typer.Option(metavar="SIZE", help="Pass over a package that would save one GPU's user less than this.")
]
Embedded = Annotated[
    bool, typer.Option("--embedded", help="Also take out code that the host reaches by address. Try it on a GPU.")
]
