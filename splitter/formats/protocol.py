"""What a package format must do, and what it may."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from splitter import __version__
from splitter.base.choices import Compression, Role
from splitter.base.errors import BadInputError
from splitter.base.findings import Finding
from splitter.base.session import Session
from splitter.config.settings import Settings
from splitter.elf.machines import Machine
from splitter.gpu.devices import Gpu
from splitter.gpu.families import Family
from splitter.gpu.lists import GpuList
from splitter.package import Identity, Package
from splitter.store.layout import Layout
from splitter.store.split_set import SplitPackage
from splitter.tree import FIXED_TIME, FileTree, Member, new_file


@dataclass(frozen=True)
class Naming:
    """What the user says of an input that is not a package."""

    name: str | None = None
    version: str | None = None
    maintainer: str | None = None


@dataclass(frozen=True)
class Outline:
    """What a format is told of one original and how it divides."""

    package: Package
    settings: Settings
    # Empty for a package that has nothing to move, and only comes along with its source.
    families: Sequence[Family]
    # The newest that its libraries have, which the loader must read. 0 if it needs no loader.
    descriptor_version: int
    # It was united from several builds.
    merged: bool = False
    # Some of its bundles cannot be compressed to the same bytes again.
    irreproducible: bool = False


@dataclass(frozen=True)
class Blueprint:
    """A package to write, with its name, version and relations settled."""

    role: Role
    # Its tree has only what the format itself adds, such as a licence. The planner puts in the rest.
    package: Package
    family: Family | None = None
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Parcel:
    """A complete package, and where and how to write it."""

    package: Package
    path: Path
    # None leaves the choice to the format.
    compression: Compression | None = None


@dataclass(frozen=True)
class Renewal:
    """An input that was written again under a new version."""

    path: Path
    old_version: str
    identity: Identity


@dataclass(frozen=True)
class SizeLimit:
    most: int
    # Such as "PyPI's 100 MB".
    name: str


class PackageFormat(Protocol):
    """Recognises, reads and writes one kind of package, and states its relations.

    A subclass supplies the attributes and the first five methods. The others have defaults that suit a simple format.
    """

    name: str
    # The format that such a package is split into, unless another is asked for.
    default_output: str
    layout: Layout
    # Empty where the layout gives each library a loader of its own.
    loader_name: str
    # Whether a package with nothing to move is copied to the output, where an installer looks for a whole stack.
    passes_on: bool = False
    # Whether `plan` adds a package in the role FOR_JOIN where the outline calls for one.
    keeps_bundles: bool = False
    # The largest file that its usual archive takes.
    size_limit: SizeLimit | None = None

    def recognises(self, path: Path) -> bool:
        """By content, and without raising for something that it is not."""

    def read(self, path: Path, session: Session) -> Package:
        """The files may lie in the session's scratch space."""

    def plan(self, source: Sequence[Outline], templates: Path | None) -> list[list[Blueprint]]:
        """For each original of one source, the packages that it becomes, the common one or the sibling first.

        Whatever could make the format refuse them must be raised here, so that a dry run meets it too.
        """

    def file_name(self, identity: Identity, ambiguous: bool) -> str:
        """`ambiguous` says that the same name is also written for another architecture."""

    def write(self, parcels: Sequence[Parcel], session: Session) -> None:
        """It may move scratch files into place, so the packages cannot be read afterwards."""

    def listed_in(self, path: Path) -> list[Path]:
        """The packages that a file stands for, if it is an index of this format."""
        return []

    def write_index(
        self, index: Path, written: Mapping[Path, Sequence[Path]], directory: Path, session: Session
    ) -> None:
        """If `index` is one of this format, writes its like into `directory`. `written` is what each input became."""
        return None

    def write_places(self, packages: Sequence[Path], directory: Path, session: Session) -> None:
        """For a format with `places`. It may also write a metapackage again, now that the whole stack is known."""
        return None

    def places(self, gpus: Iterable[str]) -> list[str]:
        """The directories of the output from which an installer takes only one GPU's families."""
        return []

    def is_place(self, directory: Path) -> bool:
        return False

    def installer(self, common: Package) -> str:
        """What the loader needs to name the command that installs a family. Empty for apt."""
        return ""

    def require_fit(self, common: Package, loader: bytes) -> None:
        """Raises if the package promises to run on systems where this loader of its own would not."""
        return None

    def left_behind(self, renewals: Sequence[Renewal], inputs: Sequence[Path], session: Session) -> list[str]:
        """A warning for each package that is known to need an old version, and is not among the inputs."""
        return []

    def read_label(self, path: Path, session: Session) -> Package:
        """Only the identity and the membership of the result are used, so a format may leave out the files."""
        return self.read(path, session)

    def adopt(self, package: Package, naming: Naming, templates: Path | None) -> Package:
        """Makes a package of a plain directory or a lone file."""
        raise BadInputError(package.origin, f"it is not a {self.name} package")

    def unpacked(self, tree: FileTree, metadata_files: Mapping[str, Member]) -> FileTree:
        """A package as one directory, as `join` writes it."""
        return tree

    def installed_size(self, package: Package) -> int:
        return package.tree.disk_size

    def pinned_files(self, package: Package) -> set[str]:
        """Paths that the metadata ties to this package, so that they are neither moved nor removed."""
        return set()

    def declared_gpus(self, package: Package) -> tuple[GpuList, str] | None:
        """The GPUs that the package says it was built for, and where it says so."""
        return None

    def narrowed(self, package: Package, gpus: Sequence[Gpu]) -> Package:
        """With the metadata that suits it once it is pruned to those GPUs."""
        return package

    def rewriting_warnings(self, package: Package, path: Path) -> list[str]:
        """For a pruned package that is written to that path."""
        return []

    def united(self, builds: Sequence[Package]) -> tuple[Package, list[str]]:
        """The first build with the metadata of them all, and the names of whatever they disagree on."""
        return builds[0], ["their metadata"] if any(build.metadata != builds[0].metadata for build in builds) else []

    def plan_addition(self, published: Outline, new: Sequence[Family], templates: Path | None) -> list[Blueprint]:
        """Packages for more families beside a common package that does not change. The outline has all families."""
        raise BadInputError(published.package.origin, f"no family can be added to a {self.name} package")

    def metapackage(self, common: str) -> str:
        """What a user installs to get every family."""
        return common

    def loader_package(self, machine: Machine, loader: bytes) -> Package:
        tree = FileTree(self.loader_name)
        tree.add(new_file(self.layout.loader_path(machine), loader, FIXED_TIME))
        return Package(
            self.name, tree, Identity(self.loader_name, __version__, machine.debian_name, ("archsplit", __version__))
        )

    def added_paths(self, package: Package) -> tuple[str, ...]:
        """The starts of the paths that `plan` may add to a package, which `verify` then does not call stray."""
        return ()

    def relation_findings(self, split: SplitPackage) -> Iterable[Finding]:
        """Where the relations fail to achieve what they are for, however they are spelled."""
        return ()

    def metadata_findings(self, original: Package, split: SplitPackage, session: Session) -> Iterable[Finding]:
        """Where the metadata has lost something of the original's, or is untrue of the files."""
        return ()
