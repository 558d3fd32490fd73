"""The table from GPU to package, which the loader reads when it has to say what is missing."""

from collections.abc import Iterable

FILE_NAME = "packages"
# The installer of a prefix whose families are the outputs of a derivation.
NIX = "nix"


def install_commands(*commands: str) -> str:
    """Each is a program's absolute path and its arguments. The loader names the first whose program is there."""
    return ";".join(commands)


def encode_hints(metapackage: str, packages: Iterable[tuple[str, list[str]]], installer: str = "") -> bytes:
    """The table of packages, from the GPUs that each family's package serves.

    `installer` is empty for apt. It may be words that the loader knows, or what `install_commands` gives.
    """
    version = 3 if installer.startswith("/") else 2 if installer else 1
    lines = [f"archsplit-packages {version}", *filter(None, [installer])]
    lines += [f"all {metapackage}"] if metapackage else []
    lines += [f"{gpu} {package}" for package, gpus in packages for gpu in gpus or ["-"]]
    return "".join(f"{line}\n" for line in lines).encode()
