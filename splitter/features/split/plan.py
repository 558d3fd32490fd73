"""The plan for one source package: every package to write, with its name, version, relations and files settled."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace

from splitter.base.choices import Compression, Role
from splitter.base.span import total_size
from splitter.features.split.division import Division, nothing_to_split
from splitter.features.split.options import SplitOptions
from splitter.formats.protocol import Blueprint, Outline, PackageFormat
from splitter.formats.registry import format_of, output_format
from splitter.gpu.families import Family
from splitter.package import Package
from splitter.store.linked_data import LinkedData, link_to, moved
from splitter.tree import FileTree, source_date_epoch


@dataclass(frozen=True)
class PlannedPackage:
    role: Role
    # In a plan its libraries are still whole, and it lacks only the packs, their records and the manifest.
    package: Package
    family: Family | None = None
    compression: Compression | None = None
    estimated_size: int = 0


@dataclass(frozen=True)
class PackagePlan:
    """What one original becomes."""

    division: Division
    # The common package or the sibling comes first.
    outputs: tuple[PlannedPackage, ...]
    warnings: tuple[str, ...]
    linked_data: LinkedData

    def home_of(self, family: Family) -> PlannedPackage:
        """A family that has no package of its own stays in the common one."""
        return next((each for each in self.outputs if each.family and each.family.name == family.name), self.outputs[0])


@dataclass(frozen=True)
class SplitPlan:
    """A dry run prints it, and writing only carries it out."""

    format: PackageFormat
    packages: tuple[PackagePlan, ...]

    @property
    def outputs(self) -> list[PlannedPackage]:
        return [output for package in self.packages for output in package.outputs]


def plan_split(source: Sequence[Division], options: SplitOptions) -> SplitPlan:
    """Raises whatever the input or the options could make the writer raise."""
    if not any(each.families or each.merged for each in source) and not format_of(source[0].package).passes_on:
        raise nothing_to_split(source[0])
    format = output_format(source[0].package, options.format)
    for division in source[1:]:
        output_format(division.package, format.name)
    source_date_epoch()
    outlines = [
        Outline(d.package, d.settings, d.families, d.descriptor_version, d.merged, bool(d.irreproducible))
        for d in source
    ]
    return SplitPlan(format, tuple(map(plan_package, source, format.plan(outlines, options.templates))))


def plan_package(division: Division, blueprints: Sequence[Blueprint]) -> PackagePlan:
    """Shares out the original's files among the packages that its format has described."""
    linked = _linked_data(division, blueprints[0].package)
    trees = _shared_out(division, blueprints, linked)
    outputs = tuple(
        PlannedPackage(
            # Merged archives have no families, and are no mere sibling.
            Role.COMMON
            if blueprint.role is Role.SIBLING and division.merged and division.leftovers
            else blueprint.role,
            with_files(blueprint, tree),
            blueprint.family,
            division.settings.compression,
            _estimated_size(division, blueprint),
        )
        for blueprint, tree in zip(blueprints, trees, strict=True)
    )
    return PackagePlan(division, outputs, tuple(warning for each in blueprints for warning in each.warnings), linked)


def with_files(blueprint: Blueprint, tree: FileTree) -> Package:
    """The blueprint's package with the files of `tree`, which gains those that the format adds."""
    for member in blueprint.package.tree.leaves():
        tree.add(member)
    return replace(blueprint.package, tree=tree)


def _linked_data(division: Division, common: Package) -> LinkedData:
    if not division.settings.link_data or not common.identity:
        return {}
    layout, members = format_of(common).layout, division.package.tree.members
    paths = sorted(path for family in division.families for path in family.data_files if members[path].content)
    return {path: layout.linked_data_path(common.identity, path) for path in paths}


def _shared_out(division: Division, blueprints: Sequence[Blueprint], linked: LinkedData) -> list[FileTree]:
    original, mtime = division.package.tree, division.package.tree.newest_time
    if not division.families:
        return [FileTree(original.origin, dict(original.members))]
    trees = [FileTree(original.origin) for _ in blueprints]
    common = trees[0]
    own = {blueprint.family.name: tree for blueprint, tree in zip(blueprints, trees, strict=True) if blueprint.family}
    homes = {path: own.get(family.name, common) for family in division.families for path in division.moving(family)}
    for member in original.leaves():
        home = homes.get(member.path, common)
        if member.path in linked:
            common.add(link_to(member.path, linked[member.path], member.mtime), like=original)
            member = moved(member, linked)
        home.add(member, like=original)

    # The writer's files get their directories now, which is where a clash with the original's paths shows.
    for library in division.libraries:
        name = posixpath.basename(library.path)
        directory = library.layout.pack_directory(library.survey.machine, library.path, name)
        for tree in (common, *(own.get(f.name, common) for f in division.families if library.path in f.picks)):
            tree.add_parents(directory, mtime, like=original)
    common.add_parents(manifest_path(division.package), mtime, like=original)
    return trees


def manifest_path(original: Package) -> str:
    return format_of(original).layout.manifest_of(original)


def _estimated_size(division: Division, blueprint: Blueprint) -> int:
    if blueprint.family:
        return division.family_size(blueprint.family)
    if blueprint.role is Role.FOR_JOIN:
        return total_size(division.irreproducible)
    return 0 if blueprint.role is Role.METAPACKAGE else division.common_size()
