"""The one place that knows where packs, the manifest and the loader go."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from splitter.elf.machines import BY_DEBIAN_NAME, LOADER_SONAME, Machine
from splitter.package import ANY_ARCHITECTURE, Identity, Package
from splitter.store.pack_format import SUFFIX as PACK_SUFFIX
from splitter.tree import FileTree

# The same in every layout, which is how split output is recognised wherever it lies.
OWN_DIRECTORY = "archsplit"
_MANIFEST_SUFFIX = ".manifest"
DIST_INFO, BUNDLE_SUFFIX = ".dist-info", ".original"
_MANIFEST_HOME = re.compile(r"(.*?)/(?:usr/lib/[^/]+|usr/lib64|usr/share|[^/]+\.dist-info|lib)", re.DOTALL)
_WHEEL_PART = re.compile(r"[^/]+\.data/[^/]+/")


@dataclass(frozen=True)
class Layout:
    """Directories within a package. The dynamic linker must search that of the libraries, where the loader is."""

    # {triplet} stands for the machine's, such as x86_64-linux-gnu.
    libraries: str
    programs: str
    # For a package that has no host code.
    data: str
    # Instead, each split file has a loader among its packs, and a run path to it.
    has_own_loaders: ClassVar[bool] = False

    def library_directory(self, machine: Machine) -> str:
        return self.libraries.format(triplet=machine.triplet)

    def loader_path(self, machine: Machine) -> str:
        return f"{self.library_directory(machine)}/{LOADER_SONAME}"

    def pack_directory(self, machine: Machine, library: str, name: str) -> str:
        """Where the library at that path has its packs, its record and its table of packages."""
        return f"{self.library_directory(machine)}/{OWN_DIRECTORY}/{name}"

    def reaches_loader(self, path: str) -> bool:
        return True

    def linked_data_path(self, identity: Identity, path: str) -> str:
        """Where a family keeps the data file that belongs at `path`. No other version of it has a file there."""
        machine = identity.machine
        # Two architectures may share a path that names neither, and then their links must be the same.
        directory = self.library_directory(machine) if machine and machine.triplet in path.split("/") else self.data
        within = path.removeprefix(f"{directory}/")
        marker = "data" if within != path else "root"
        return f"{_linked_data_directory(directory, identity)}.{marker}/{within}"

    def manifest_path(self, package: str, machine: Machine | None = None) -> str:
        directory = self.library_directory(machine) if machine else self.data
        return f"{directory}/{OWN_DIRECTORY}/{package}{_MANIFEST_SUFFIX}"

    def manifest_of(self, original: Package) -> str:
        return self.manifest_path(original.name, original.identity.machine if original.identity else None)


def _linked_data_directory(parent: str, identity: Identity) -> str:
    return f"{parent}/{OWN_DIRECTORY}/{identity.name}_{identity.version.split(':', 1)[-1]}"


class RelocatableLayout(Layout):
    """A data file outside the libraries' directory stays beside its link, so that the two can be moved together."""

    def linked_data_path(self, identity: Identity, path: str) -> str:
        parent = self.libraries if path.startswith(f"{self.libraries}/") else posixpath.dirname(path)
        return f"{_linked_data_directory(parent, identity)}.data/{path.removeprefix(parent).lstrip('/')}".lstrip("/")


class PrefixLayout(Layout):
    has_own_loaders = True


class WheelLayout(Layout):
    """Packs lie outside the project's own directory, which would otherwise outlive it and still be importable."""

    has_own_loaders = True

    def pack_directory(self, machine: Machine, library: str, name: str) -> str:
        """An installer may put each part of a wheel anywhere, so they are in the library's own."""
        found = _WHEEL_PART.match(library)
        part = found[0] if found else ""
        return f"{part}{'lib/' if part.endswith('/data/') else ''}{OWN_DIRECTORY}/{name}"

    def reaches_loader(self, path: str) -> bool:
        """A program's $ORIGIN is that of the file itself, which uv may leave in its cache."""
        found = _WHEEL_PART.match(path)
        return not found or not found[0].endswith("/scripts/")

    def note_path(self, project: str) -> str:
        """pip removes an emptied directory only if the project has a file right in it."""
        return f"{OWN_DIRECTORY}/{project}.txt"

    def manifest_of(self, original: Package) -> str:
        return f"{dist_info_of(original.tree)}/{OWN_DIRECTORY}/{original.name}{_MANIFEST_SUFFIX}"


MULTIARCH = Layout("usr/lib/{triplet}", "usr/bin", "usr/share")
PREFIX = PrefixLayout("lib", "bin", "lib")
SITE_PACKAGES = WheelLayout("", "", "")
# Distributions search different directories for libraries, so here too each has its own loader.
IMAGE = PrefixLayout("usr/lib", "usr/bin", "usr/share")


def layout_of(fields: Mapping[str, str]) -> Layout:
    """The layout that a manifest states."""
    return IMAGE if fields == vars(IMAGE) else Layout(**fields)


def dist_info_of(wheel: FileTree) -> str:
    return next(path for path in wheel.members if path.endswith(DIST_INFO) and "/" not in path)


def pack_path(directory: str, family: str) -> str:
    return f"{directory}/{family}{PACK_SUFFIX}"


def bundle_path(directory: str, checksum: str) -> str:
    """Where a compressed bundle that cannot be made again is kept."""
    return f"{directory}/{checksum}{BUNDLE_SUFFIX}"


def is_own(path: str) -> bool:
    """Whether it is, or lies in, a directory that a split has added."""
    return OWN_DIRECTORY in path.split("/")


def is_pack(path: str) -> bool:
    """Whether a path is a pack's in some layout."""
    return path.endswith(PACK_SUFFIX) and path.split("/")[-3:-2] == [OWN_DIRECTORY]


def is_manifest(path: str) -> bool:
    """Whether a path is a manifest's in some layout."""
    return path.endswith(_MANIFEST_SUFFIX) and posixpath.basename(posixpath.dirname(path)) == OWN_DIRECTORY


def is_wheel_manifest(path: str) -> bool:
    return is_manifest(path) and posixpath.dirname(posixpath.dirname(path)).endswith(DIST_INFO)


def root_of_manifest(manifest: str) -> str:
    """The directory from which the paths in an installed manifest start."""
    found = _MANIFEST_HOME.fullmatch(posixpath.dirname(posixpath.dirname(manifest)))
    return found[1] if found else ""


def layout_with(manifest: str) -> Layout:
    """The layout that a manifest's path implies, for a tree that was moved has nothing else to tell it by."""
    if is_wheel_manifest(manifest):
        return SITE_PACKAGES
    return PREFIX if posixpath.dirname(manifest) == f"{PREFIX.data}/{OWN_DIRECTORY}" else MULTIARCH


def architecture_in(path: str) -> str:
    """The architecture of a manifest's package, where only the manifest's path is left to say so."""
    names = path.split("/")
    return next((name for name, machine in BY_DEBIAN_NAME.items() if machine.triplet in names), ANY_ARCHITECTURE)
