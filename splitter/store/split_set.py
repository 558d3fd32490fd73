"""Split output as it is read back, in any format: what `check`, `verify`, `join` and `merge` start from."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

from splitter.base.errors import BadInputError, already_split
from splitter.elf.descriptor import find_descriptor
from splitter.elf.reader import Elf
from splitter.gpu.devices import Gpu, parse_gpus
from splitter.package import Identity, Package, go_together
from splitter.store.file_index import FileIndex, PackDirectory
from splitter.store.layout import Layout, architecture_in, is_manifest, is_wheel_manifest, layout_with
from splitter.store.linked_data import at_original_paths
from splitter.store.manifest import FamilyRow, Manifest, read_manifest
from splitter.tree import FileTree


@dataclass(frozen=True)
class SplitPackage:
    """What one original became, as far as that is among the inputs."""

    manifest: Manifest
    architecture: str
    # The package or tree that holds the manifest.
    common: Package
    # The families and the metapackage that were given with it.
    companions: Sequence[Package]
    # Of all these parts, with linked data files at their original paths.
    index: FileIndex
    layout: Layout

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def parts(self) -> list[Package]:
        return [self.common, *self.companions]

    @property
    def named(self) -> Package:
        """The common package, under its own name even if it was read from an installed system."""
        if self.is_packaged:
            return self.common
        return replace(self.common, identity=Identity(self.name, "", self.architecture, (self.name, "")))

    @cached_property
    def trees(self) -> Mapping[Package, FileTree]:
        """Each part's files under the paths that the original had for them."""
        return {part: at_original_paths(part.tree, self.manifest.linked_data) for part in self.parts}

    @property
    def is_packaged(self) -> bool:
        """False for an installed system, or trees that were copied over each other, which have lost their metadata."""
        return self.common.name == self.name

    @cached_property
    def family_packages(self) -> Mapping[str, Package]:
        """By family, those that were given."""
        return {part.membership.family: part for part in self.companions if part.membership and part.membership.family}

    @cached_property
    def claims(self) -> Mapping[str, list[Gpu]]:
        """The GPUs of each family, including one that was added after the split."""
        listed = {row.name: parse_gpus(row.gpus) for row in self.manifest.families}
        given = self.family_packages.items()
        return listed | {name: parse_gpus([part.membership.gpus]) for name, part in given if part.membership}

    @property
    def added_families(self) -> list[Package]:
        """Those that `merge` made later, so that the manifest does not know them."""
        listed = {row.name for row in self.manifest.families}
        return [part for name, part in self.family_packages.items() if name not in listed and self.claims[name]]

    @property
    def has_other_builds(self) -> bool:
        """Whether it was merged, or has gained a family since."""
        return self.manifest.merged or bool(self.added_families)

    @property
    def descriptor_version(self) -> int:
        """The newest among its split files that can be read, or 0."""
        versions = [0]
        for file in filter(None, map(self.index.files.get, self.manifest.pack_directories)):
            with suppress(BadInputError):
                versions += [found[1].version] if (found := find_descriptor(Elf(file))) else []
        return max(versions)

    def holds(self, family: FamilyRow) -> bool:
        """Whether the common package itself has the family's files."""
        return all(path in self.common.tree.members for path in family.paths)

    def pack_directory(self, library: str) -> PackDirectory:
        return self.index.pack_directory(self.manifest.pack_directories[library])

    def in_place(self, bare: Package) -> Package:
        """A bare file where this package has the library of that name, or else its first, and with that one's mode."""
        ((member, content),) = bare.tree.files()
        original, paths = self.manifest.original, list(self.manifest.pack_directories)
        path = next((path for path in paths if posixpath.basename(path) == member.path), paths[0] if paths else None)
        if path is None or path not in original.members:
            raise content.error(f"{self.name} has no split library that this could be a build of")
        tree = FileTree(bare.origin)
        tree.add(replace(original.members[path], content=content), like=original)
        return replace(bare, tree=tree)


class SplitSet:
    """Sorts any number of packages into the splits that they are parts of, in time that follows their number."""

    def __init__(self, packages: Sequence[Package]) -> None:
        self.packages = packages
        self.splits: list[SplitPackage] = []
        # One for each manifest that cannot be read. Some commands report them, and others raise the first.
        self.errors: list[BadInputError] = []

        self._members: dict[str, list[Package]] = defaultdict(list)
        self._unnamed: dict[str, list[Package]] = defaultdict(list)
        self._named: dict[str, list[Package]] = defaultdict(list)
        for package in packages:
            self._named[package.name].append(package)
            if package.membership:
                self._members[package.membership.common].append(package)
            elif not package.identity and not package.is_system and len(packages) > 1:
                for path in package.tree.members:
                    self._unnamed[path].append(package)
        self._positions = {package: position for position, package in enumerate(packages)}
        # An installed system is the common part of many splits.
        self._index_of = cache(FileIndex)
        for package in packages:
            self._read_manifests(package)

    def _read_manifests(self, common: Package) -> None:
        for member, content in common.tree.files():
            if not is_manifest(member.path):
                continue
            try:
                manifest = read_manifest(content)
            except BadInputError as error:
                self.errors.append(error)
                continue
            # An installer moves and rewrites a wheel's files, so there the libraries speak for themselves.
            if is_wheel_manifest(member.path) and common.name != manifest.name:
                continue
            architecture = common.architecture if common.name == manifest.name else architecture_in(member.path)
            companions = self._companions(common, manifest, architecture)
            parts, linked = (common, *companions), manifest.linked_data
            if linked:
                index = FileIndex(replace(part, tree=at_original_paths(part.tree, linked)) for part in parts)
            else:
                index = self._index_of(parts)
            self.splits.append(
                SplitPackage(
                    manifest, architecture, common, companions, index, manifest.layout or layout_with(member.path)
                )
            )

    def _companions(self, common: Package, manifest: Manifest, architecture: str) -> list[Package]:
        """A package says where it belongs. A plain tree belongs where its files do."""
        found = {
            other for other in self._members.get(manifest.name, ()) if go_together(other.architecture, architecture)
        }
        # A repository can have the package in several versions.
        other_versions = {each.version for each in self._named.get(manifest.name, ())} - {common.version}
        found = {
            other
            for other in found
            if other.membership and (other.membership.version or other.version) not in other_versions
        }
        stored = (manifest.linked_data.get(path, path) for row in manifest.families for path in row.paths)
        found.update(other for path in stored for other in self._unnamed.get(path, ()) if not common.is_system)
        return sorted(found - {common}, key=self._positions.__getitem__)

    @cached_property
    def index(self) -> FileIndex:
        """Of all the packages."""
        return self._index_of(tuple(self.packages))

    @property
    def others(self) -> list[Package]:
        """The packages that are part of no split."""
        parts = {part for split in self.splits for part in split.parts}
        return [package for package in self.packages if package not in parts]

    def made_from(self, original: Package) -> SplitPackage | None:
        """The split of that name and architecture. Of several, the one whose version follows from the original's."""
        named = self._by_name.get(original.name, ())
        fitting = (split for split in named if go_together(split.architecture, original.architecture))
        return min(fitting, key=lambda split: _distance(original, split.common), default=None)

    def successor_of(self, original: Package) -> Package | None:
        """The package of that name and architecture, split or not."""
        named = self._named.get(original.name, ()) if original.identity else ()
        fitting = (package for package in named if package.architecture == original.architecture)
        return min(fitting, key=lambda package: _distance(original, package), default=None)

    @cached_property
    def _by_name(self) -> Mapping[str, list[SplitPackage]]:
        by_name = defaultdict(list)
        for split in self.splits:
            by_name[split.name].append(split)
        return by_name


def _distance(original: Package, successor: Package) -> tuple[bool, int]:
    """A repack only adds to the version."""
    return not successor.version.startswith(original.version), len(successor.version)


def require_unsplit(package: Package) -> None:
    """Refuses a common package, a family's, and a metapackage."""
    if package.membership or any(map(is_manifest, package.tree.members)):
        raise already_split(package.origin)
