"""What a split made or would make, as plain data that outlives its scratch space."""

from dataclasses import dataclass
from pathlib import Path

from splitter.base.choices import Role
from splitter.base.reasons import Leftover


@dataclass(frozen=True)
class OutputPackage:
    """A package that `split` or `merge` wrote. In a dry run it has no path or download size, and an estimated size."""

    name: str
    version: str
    architecture: str
    role: Role
    path: Path | None
    download_size: int | None
    installed_size: int
    # These four are empty unless it is a family's.
    family: str | None
    gpus: tuple[str, ...]
    targets: tuple[str, ...]
    data_files: tuple[str, ...]
    # The limit that its file is too large for, such as PyPI's.
    over_limit: str | None = None


@dataclass(frozen=True)
class Original:
    """An input of `split`, or the builds that `merge` united."""

    name: str
    version: str
    origin: str
    download_size: int | None
    installed_size: int
    merged: bool
    split_files: tuple[str, ...]
    leftovers: tuple[Leftover, ...]
    is_copied: bool
    # About its files, and then about its packages.
    warnings: tuple[str, ...]
    package_warnings: tuple[str, ...]


@dataclass(frozen=True)
class Place:
    """A directory from which an installer takes only one GPU's families."""

    path: Path
    # Of all its packages together.
    installed_size: int


@dataclass(frozen=True)
class Outcome:
    # In the order of the inputs. The loader and a family that was added later have no original.
    packages: tuple[tuple[Original | None, OutputPackage], ...]
    warnings: tuple[str, ...]
    dry_run: bool
    places: tuple[Place, ...] = ()
    # Those of an image's split.
    tags: tuple[str, ...] = ()

    @property
    def originals(self) -> list[Original]:
        return [original for original, package in self.packages if original and package.role in FIRST_ROLES]


# Each original has exactly one package in one of these roles, and it comes before its others.
FIRST_ROLES = (Role.COMMON, Role.SIBLING)
