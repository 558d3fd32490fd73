"""What the setup hook says of the derivation that it runs in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Derivation:
    name: str
    # Both by the output's name. A family's output has that of the family.
    outputs: Mapping[str, Path]
    families: Mapping[str, Path]
    # Directories that have a tree for each of `outputs`, by its name. They are merged to make those.
    builds: Sequence[Path] = ()
    config: Path | None = None
