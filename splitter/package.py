"""A package in any format: who it is, and its files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from splitter.base.choices import Compression
from splitter.base.span import Span
from splitter.elf.machines import Machine
from splitter.tree import FileTree, Member

# The architecture of a package that has no host code.
ANY_ARCHITECTURE = "all"


def go_together(architecture: str, other: str) -> bool:
    """Whether packages of these architectures can be parts of one split."""
    return architecture == other or ANY_ARCHITECTURE in (architecture, other)


@dataclass(frozen=True)
class Identity:
    """The name, version and architecture by which an installer knows a package."""

    name: str
    version: str
    architecture: str
    # The name and the version of what it was built from. Packages that share them are split together.
    source: tuple[str, str]
    # The host that its code is for, which `architecture` spells in the format's own way. None if it is for any.
    machine: Machine | None = None
    # Only where the other fields do not settle it.
    file_name: str = ""

    @property
    def key(self) -> tuple[str, str]:
        """What a package is known by. Two with one key cannot be installed, or published, side by side."""
        return self.name, self.architecture


@dataclass(frozen=True)
class Membership:
    """What a family's package or a metapackage says of its place in a split."""

    # The name of the common package.
    common: str
    # None for the metapackage, and for a package that only `join` needs.
    family: str | None = None
    # The GPUs that the family claims, as they are written.
    gpus: str = ""
    # That of the common package, if it is not its own.
    version: str = ""


@dataclass(frozen=True, eq=False)
class Package:
    """An input or an output. A plain directory or a lone file is one too, without an identity."""

    # The name of its format.
    format: str
    tree: FileTree
    identity: Identity | None = None
    membership: Membership | None = None
    # Only its format knows what these two mean. The manifest stores the files, so that `join` can give them back.
    metadata: Mapping[str, str] = field(default_factory=dict)
    metadata_files: Mapping[str, Member] = field(default_factory=dict)
    # The input was a single file that is not a package.
    bare: bool = False
    # The input was a directory that is not a package, so its links may lead elsewhere on this machine.
    root: Path | None = None
    # It is an installed system, among whose files some may be unreadable, or in use by other programs.
    is_live: bool = False
    # It is an image or an archive, which may hold installers' lists, and whose links never lead to this machine.
    is_system: bool = False
    # The input had no identity, so archsplit made that up, and these of the metadata files.
    adopted: bool = False
    made_up: frozenset[str] = frozenset()
    # None unless it was read from one archive.
    download_size: int | None = None
    # That archive, if its format may pass it on as it is.
    archive: Span | None = None
    # The archive, if its files are to be passed on still packed. Its tree may then be empty.
    unopened: Span | None = None
    # How it is to be written. None leaves the choice to the format.
    compression: Compression | None = None

    @property
    def origin(self) -> str:
        """How messages name it: the path that it was read from."""
        return self.tree.origin

    @property
    def name(self) -> str:
        """Empty if it has no identity."""
        return self.identity.name if self.identity else ""

    @property
    def version(self) -> str:
        """Empty if it has no identity."""
        return self.identity.version if self.identity else ""

    @property
    def architecture(self) -> str:
        return self.identity.architecture if self.identity else ANY_ARCHITECTURE

    def label(self, path: str) -> str:
        """How reports show one of its files: a lone file as it was typed, and others by their path within."""
        return self.origin if self.bare else path
