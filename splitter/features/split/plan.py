"""The plan for one source package: every package to write, with its name, version, relations and files settled."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace

from splitter.base.choices import Compression, Role
from splitter.base.span import total_size
from splitter.features.split.division import Division, nothing_to_split
from splitter.features.split.options import SplitOptions
from splitter.formats.protocol import PackagePlan, Packaging, SplitSpec
from splitter.formats.registry import output_format, packaging_of
from splitter.gpu.families import Family
from splitter.package import Package
from splitter.store.linked_data import LinkedData, link_to, moved
from splitter.tree import FileTree, source_date_epoch


@dataclass(frozen=True)
class OriginalPlan:
    """What one original becomes."""

    division: Division
    # The common package or the sibling comes first.
    outputs: tuple[PackagePlan, ...]
    linked_data: LinkedData

    def home_of(self, family: Family) -> PackagePlan:
        """A family that has no package of its own stays in the common one."""
        return next((each for each in self.outputs if each.family and each.family.name == family.name), self.outputs[0])


@dataclass(frozen=True)
class SplitPlan:
    """What the packages of one source become. A dry run prints it, and writing only carries it out."""

    format: Packaging
    packages: tuple[OriginalPlan, ...]

    @property
    def outputs(self) -> list[PackagePlan]:
        return [output for package in self.packages for output in package.outputs]


def plan_split(source: Sequence[Division], options: SplitOptions) -> SplitPlan:
    """Settles every package of one source. Raises whatever the input or the options could make the writer raise."""
    if not any(each.families or each.merged for each in source) and not packaging_of(source[0].package).passes_on:
        raise nothing_to_split(source[0])
    format = output_format(source[0].package, options.format)
    for division in source[1:]:
        output_format(division.package, format.name)
    source_date_epoch()
    specs = [SplitSpec(d.package, d.settings, d.families, d.descriptor_version, bool(d.irreproducible)) for d in source]
    return SplitPlan(format, tuple(map(plan_package, source, format.plan(specs, options.templates))))


def plan_package(division: Division, plans: Sequence[PackagePlan]) -> OriginalPlan:
    """Shares out the original's files among the packages that its format has described."""
    linked = _linked_data(division, plans[0].package)
    trees = _shared_out(division, plans, linked)
    outputs = tuple(
        replace(
            with_files(plan, tree, division.settings.compression),
            # Merged archives have no families, and are no mere sibling.
            role=Role.COMMON if plan.role is Role.SIBLING and division.merged and division.leftovers else plan.role,
            estimated_size=_estimated_size(division, plan),
        )
        for plan, tree in zip(plans, trees, strict=True)
    )
    return OriginalPlan(division, outputs, linked)


def with_files(plan: PackagePlan, tree: FileTree, compression: Compression | None) -> PackagePlan:
    """The plan with the files of `tree`, which gains those that the format adds."""
    for member in plan.package.tree.leaves():
        tree.add(member)
    return replace(plan, package=replace(plan.package, tree=tree, compression=compression))


def _linked_data(division: Division, common: Package) -> LinkedData:
    if not division.links_data or not common.identity:
        return {}
    layout, members = packaging_of(common).layout, division.package.tree.members
    paths = sorted(path for family in division.families for path in family.data_files if members[path].content)
    return {path: layout.linked_data_path(common.identity, path) for path in paths}


def _shared_out(division: Division, plans: Sequence[PackagePlan], linked: LinkedData) -> list[FileTree]:
    original, mtime = division.package.tree, division.package.tree.newest_time
    if not division.families:
        return [FileTree(original.origin, dict(original.members))]
    trees = [FileTree(original.origin) for _ in plans]
    common = trees[0]
    own = {plan.family.name: tree for plan, tree in zip(plans, trees, strict=True) if plan.family}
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
    return packaging_of(original).layout.manifest_of(original)


def _estimated_size(division: Division, plan: PackagePlan) -> int:
    if plan.family:
        return division.family_size(plan.family)
    if plan.role is Role.FOR_JOIN:
        return total_size(division.irreproducible)
    return 0 if plan.role is Role.METAPACKAGE else division.common_size()
