from pathlib import Path
from typing import Annotated

import typer

from splitter.base.arguments import optional_path
from splitter.cli import console
from splitter.cli.options import ConfigFile


def nix(
    name: Annotated[str, typer.Option()],
    output: Annotated[list[str], typer.Option(metavar="NAME=PATH")],
    family: Annotated[list[str] | None, typer.Option(metavar="NAME=PATH")] = None,
    build: Annotated[list[Path] | None, typer.Option()] = None,
    config: ConfigFile = None,
) -> None:
    """Split outputs for the setup hook in nix/, whose version must equal this one's."""
    from splitter.features.nix import api

    derivation = api.Derivation(name, _by_name(output), _by_name(family or []), build or (), optional_path(config))
    with console.if_interrupted("the outputs may be split in part"):
        console.warn(api.split_outputs(derivation))


def _by_name(pairs: list[str]) -> dict[str, Path]:
    return {name: Path(path) for name, _, path in (pair.partition("=") for pair in pairs)}
