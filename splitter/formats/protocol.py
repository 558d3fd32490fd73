"""What a format can do, in several parts. A format implements those that it needs, and a command asks for one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from splitter import __version__
from splitter.base.choices import Role
from splitter.base.errors import BadInputError
from splitter.base.findings import Finding
from splitter.base.scratch import Scratch
from splitter.base.session import Session
from splitter.base.span import Span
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
class SplitSpec:
    """One original and its families, as a format is told of them."""

    package: Package
    settings: Settings
    # Empty for a package that has nothing to move, and only comes along with its source.
    families: Sequence[Family]
    # The newest that its libraries have, which the loader must read. 0 if it needs no loader.
    descriptor_version: int
    # Some of its bundles cannot be compressed to the same bytes again.
    irreproducible: bool = False


@dataclass(frozen=True)
class PackagePlan:
    """A package to write, with its name, version and relations settled."""

    role: Role
    # A format puts in only the files that it adds, such as a licence. The original's follow, and then the packs.
    package: Package
    family: Family | None = None
    warnings: Sequence[str] = ()
    estimated_size: int = 0


@dataclass(frozen=True)
class VersionChange:
    """An input that was written again under a new version."""

    path: Path
    old_version: str
    identity: Identity


@dataclass(frozen=True)
class SizeLimit:
    """The largest file that a format's usual archive takes."""

    most: int
    # Such as "PyPI's 100 MB".
    name: str


class LabelError(BadInputError):
    """A package's metadata is such that no installer would take it. Its files can still be read, as an archive's."""


class Archive(ABC):
    """Recognises, reads and writes one kind of file. `inspect`, `check`, `extract` and `prune` need no more."""

    name: str
    size_limit: SizeLimit | None = None

    @abstractmethod
    def recognises(self, path: Path) -> bool:
        """Whether it is of this format, by its content. It does not raise for one that is not."""

    @abstractmethod
    def read(self, path: Path, session: Session) -> Package:
        """The package, whose files may lie in the session's scratch space."""

    @abstractmethod
    def write(self, packages: Mapping[Path, Package], session: Session) -> None:
        """Writes each to its path. It may move scratch files into place, so the packages cannot be read afterwards."""

    def read_label(self, path: Path, session: Session) -> Package:
        """The package's identity and membership. A format may leave out the files."""
        return self.read(path, session)

    def installed_size(self, package: Package) -> int:
        """The bytes that its installer would count."""
        return package.tree.disk_size

    def pinned_files(self, package: Package) -> set[str]:
        """Paths that the metadata ties to this package, so that they are neither moved nor removed."""
        return set()

    def declared_gpus(self, package: Package) -> tuple[GpuList, str] | None:
        """The GPUs that the package says it was built for, and where it says so."""
        return None

    def pruned(self, package: Package, gpus: Sequence[Gpu], settings: Settings) -> Package:
        """The package with the metadata that suits it once it is pruned to those GPUs."""
        return package

    def pruning_warnings(self, package: Package, path: Path) -> list[str]:
        """What a user should know of a pruned package that is written to that path."""
        return []

    def pruning_differences(self, before: Package, after: Package) -> list[str]:
        """The names of the metadata that differ, and that pruning had no cause to change."""
        return ["its metadata"] if before.metadata != after.metadata else []


class Packaging(Archive):
    """Plans the packages of a split and judges their relations, for `split`, `merge`, `verify` and `join`."""

    # The format that such a package is split into, unless another is asked for.
    default_output: str
    layout: Layout
    # Empty where the layout gives each library a loader of its own.
    loader_name: str = ""
    # Whether a package with nothing to move is copied to the output, where an installer looks for a whole stack.
    passes_on: bool = False
    # Whether `plan` adds a package in the role FOR_JOIN for bundles that are irreproducible.
    keeps_bundles: bool = False
    # Whether the common package is published with families inside it. Data files then have families of their own.
    holds_families: bool = False

    @abstractmethod
    def plan(self, source: Sequence[SplitSpec], templates: Path | None) -> list[list[PackagePlan]]:
        """For each original of one source, the packages that it becomes, the common one or the sibling first.

        Whatever could make the format refuse them must be raised here, so that a dry run meets it too.
        """

    @abstractmethod
    def file_name(self, identity: Identity, ambiguous: bool) -> str:
        """The name of a package's file. `ambiguous` says that it is also written for another architecture."""

    def plan_addition(self, published: SplitSpec, new: Sequence[Family], templates: Path | None) -> list[PackagePlan]:
        """Packages for more families beside a common package that does not change. `published` has all families."""
        raise BadInputError(published.package.origin, f"no family can be added to a {self.name} package")

    def links_data(self, package: Package, settings: Settings) -> bool:
        """Whether its families keep their data files at paths of their own, to which the common package links."""
        return False

    def adopt(self, package: Package, naming: Naming, templates: Path | None) -> Package:
        """Makes a package of a plain directory or a lone file."""
        raise BadInputError(package.origin, f"it is not a {self.name} package")

    def united(self, builds: Sequence[Package]) -> tuple[Package, list[str]]:
        """The first build with the metadata of them all, and the names of whatever they disagree on."""
        return builds[0], ["their metadata"] if any(build.metadata != builds[0].metadata for build in builds) else []

    def metapackage(self, common: Package) -> str:
        """The name that a user installs to get every family. Empty if there is no such package."""
        return common.name

    def installer(self, common: Package) -> str:
        """What the loader needs to name the command that installs a family. Empty for apt."""
        return ""

    def loader_package(self, machine: Machine, loader: bytes) -> Package:
        """The loader as a package of its own."""
        tree = FileTree(self.loader_name)
        tree.add(new_file(self.layout.loader_path(machine), loader, FIXED_TIME))
        identity = Identity(self.loader_name, __version__, machine.cpu, ("archsplit", __version__), machine)
        return Package(self.name, tree, identity)

    def require_fit(self, common: Package, loader: bytes) -> None:
        """Raises if the package promises to run on systems where this loader of its own would not."""
        return None

    def joined(self, tree: FileTree, metadata_files: Mapping[str, Member], session: Session) -> FileTree:
        """What `join` writes, from the original's files and its metadata files."""
        return tree.with_metadata("", metadata_files)

    def added_paths(self, package: Package) -> tuple[str, ...]:
        """The starts of the paths that `plan` may add to a package, which `verify` then does not call stray."""
        return ()

    def relation_findings(self, split: SplitPackage) -> Iterable[Finding]:
        """Where the relations fail to achieve what they are for, however they are spelled."""
        return ()

    def metadata_findings(self, original: Package, split: SplitPackage, session: Session) -> Iterable[Finding]:
        """Where the metadata has lost something of the original's, or is untrue of the files."""
        return ()


class Publisher:
    """Finishes the output directory of `split`, and recognises one that it has finished."""

    def place_of(self, gpu: Gpu) -> str | None:
        """The directory of the output from which an installer takes only that GPU's families, if there are such."""
        return None

    def accompanies(self, path: Path) -> bool:
        """Whether a file that is no package belongs among this format's packages, so that `publish` passes it on."""
        return False

    def held_twice(self, paths: Sequence[Path]) -> set[Path]:
        """Those of the packages whose files are also in another of them."""
        return set()

    def publish(
        self,
        outputs: Mapping[Path, Sequence[Path]],
        given: Sequence[Path],
        top: Path,
        gpus: Sequence[Gpu],
        session: Session,
    ) -> None:
        """Adds indexes and places to the directory `top`. `outputs` is what each package that was given became.

        `gpus` are those that get a place.
        """

    def left_behind(self, changes: Sequence[VersionChange], inputs: Sequence[Path], session: Session) -> list[str]:
        """A warning for each package that is known to conflict with a new version, and is not among the inputs."""
        return []

    def listed_in(self, path: Path) -> list[Path]:
        """The packages that a path stands for, if it is an index of this format."""
        return []

    def is_place(self, directory: Path) -> bool:
        """Whether it is a place, or belongs to one."""
        return False

    def is_index(self, directory: Path) -> bool:
        """Whether it is a directory that lists the checksums of the packages around it."""
        return False


class BuildSystem(ABC):
    """A format whose build tool installs into one root, and can then be told of more packages to make from that."""

    @abstractmethod
    def package_in_build(self, tree: FileTree, name: str, version: str, architecture: str) -> Package:
        """The package that the build would make of those files."""

    @abstractmethod
    def instruct(self, name: str, outputs: Sequence[PackagePlan], changed: Collection[str], directory: Path) -> None:
        """Writes what the build tool reads in order to make those packages of the one named, if there are any.

        `changed` are the original's paths that now lead to GPU code only if a family is installed.
        """

    @abstractmethod
    def audit(self, built: Sequence[Path], directory: Path) -> Iterable[str]:
        """A sentence for each way in which the finished packages are not what `instruct` has asked for."""


class SealedDatabase(ABC):
    """A format whose installer lists the installed files in a database that no other program may change."""

    # Where that may lie, from the root of a system.
    database_paths: tuple[str, ...]

    @abstractmethod
    def stale_warnings(self, file: Span, is_changed: Callable[[str], bool], scratch: Scratch) -> list[str]:
        """Names the packages of which it is no longer true. `is_changed` takes a path from the root."""
