"""The table from GPU to package, which the loader reads when it has to say what is missing."""

from collections.abc import Iterable

FILE_NAME = "packages"
# The installer of a prefix whose families are the outputs of a derivation.
NIX = "nix"


def encode_hints(metapackage: str, packages: Iterable[tuple[str, list[str]]], installer: str = "") -> bytes:
    """The table of packages, from the GPUs that each family's package serves. Only version 2 names an `installer`."""
    lines = ["archsplit-packages 2", installer] if installer else ["archsplit-packages 1"]
    lines += [f"all {metapackage}"] if metapackage else []
    lines += [f"{gpu} {package}" for package, gpus in packages for gpu in gpus or ["-"]]
    return "".join(f"{line}\n" for line in lines).encode()
