from typing import Annotated

import typer

from splitter.base.arguments import as_path, optional_path
from splitter.base.choices import By, Compression
from splitter.cli import console, options


def repo(
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="DIR", help="The repository to make or update.", show_default=False),
    ],
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="PACKAGE[/SUITE]...", help="What people install. Default: all as in the last run."),
    ] = None,
    sources: Annotated[
        list[str] | None,
        typer.Option("--from", metavar="LINE", help='"deb URI SUITE COMPONENT...". Default: this machine\'s sources.'),
    ] = None,
    target_release: Annotated[
        str | None, typer.Option("--target-release", "-t", metavar="SUITE", help="Prefer this suite, as apt does.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Take every package with GPU code in the sources.")] = False,
    by: Annotated[By | None, typer.Option(help="One package per family, or per AMD processor (the default).")] = None,
    compression: Annotated[Compression | None, typer.Option(help="For .deb files. Default: zstd.")] = None,
    min_saving: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Pass over a package that would save less. Default: 1MiB.")
    ] = None,
    sign_key: Annotated[str | None, typer.Option(metavar="KEY", help="Sign the index with this gpg key.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing; exit 1 if the sources have moved on.")
    ] = False,
    config: options.ConfigFile = None,
    jobs: options.Jobs = None,
    as_json: options.AsJson = False,
) -> None:
    """Split applications and all that they need into an apt repository."""
    from splitter.features.repo import api

    aftermath = "nothing was written" if check else "the repository is whole, and the next run goes on from here"
    with console.if_interrupted(aftermath), console.progress_bar() as progress:
        result = api.repo(
            names or (),
            as_path(output),
            sources=sources or (),
            everything=everything,
            target_release=target_release,
            by=by,
            compression=compression,
            min_saving=min_saving,
            config=optional_path(config),
            sign_key=sign_key,
            only_check=check,
            jobs=jobs,
            progress=progress,
            say=console.narrate,
        )
        console.warn(result.warnings)
        console.print_result(result, as_json)
    for name, cause in result.failures.items():
        console.tell("error", f"{name}: {cause}")
    raise typer.Exit(2 if result.failures else 0 if result.up_to_date else 1)
