"""`archsplit split`: from inputs to packages."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from splitter.base.choices import Compression, OutputFormat
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.output import Scratch, check_output, scratch_space, staged_output
from splitter.base.workers import Workers
from splitter.deb.control import source_of
from splitter.deb.loader_package import loader_package
from splitter.deb.package import Package
from splitter.deb.templates import Templates
from splitter.deb.tree import write_trees
from splitter.deb.write_deb import file_name, write_debs
from splitter.elf.machines import Machine
from splitter.loader.build import LoaderBuilder, build_loader, find_compiler
from splitter.operations.assemble import divide_files, finish_packages
from splitter.operations.identify import Naming, repacked_fields, with_control
from splitter.plan.families import Family
from splitter.plan.package import PackagePlan, nothing_to_split, plan_package
from splitter.plan.relations import Relations
from splitter.plan.settings import DEFAULT_VERSION_SUFFIX, Config
from splitter.scan.inputs import open_inputs


@dataclass(frozen=True)
class SplitOptions:
    config: Config
    format: OutputFormat = OutputFormat.DEB
    with_loader: bool = True
    naming: Naming = field(default_factory=Naming)
    templates: Templates = field(default_factory=Templates)
    build_loader: LoaderBuilder = build_loader


@dataclass(frozen=True)
class Output:
    name: str
    version: str
    # common, family, all, loader, or sibling for a package that only gets the new version
    role: str
    family: Family | None = None
    # Estimated in a dry run, which has no path or download size either.
    installed_size: int | None = None
    path: str | None = None
    download_size: int | None = None


@dataclass(frozen=True)
class SplitResult:
    plans: list[PackagePlan]
    # Each with the plan that it came from; the loader has none.
    outputs: list[tuple[PackagePlan | None, Output]]
    warnings: list[str]
    dry_run: bool


# A package that is ready to be written, with the plan that it came from and its row in the report.
Built = tuple[PackagePlan | None, Package, Output]


def split(inputs: Sequence[Path], output: Path, options: SplitOptions, workers: Workers) -> SplitResult:
    with staged_output(output, inputs) as (stage, scratch):
        return carry_out(_plan(inputs, options, scratch, workers), stage, options, scratch, workers)


def carry_out(
    plans: list[PackagePlan], stage: Path, options: SplitOptions, scratch: Scratch, workers: Workers
) -> SplitResult:
    machines = _loader_machines(plans, options)
    built: list[Built] = []
    for plan, packages in zip(plans, _build(plans, options, scratch, workers), strict=True):
        built += [(plan, package, row) for package, row in zip(packages, _outline(plan, plans), strict=True)]
    for machine in machines:
        loader = loader_package(machine, options.build_loader(machine, scratch))
        built.append((None, loader, Output(loader.name, loader.version, "loader")))
    return SplitResult(
        plans, write_packages(built, stage, options.format, scratch, workers), _warnings(plans), dry_run=False
    )


def write_packages(
    built: list[Built],
    stage: Path,
    output_format: OutputFormat,
    scratch: Scratch,
    workers: Workers,
    compression: Compression | None = None,
) -> list[tuple[PackagePlan | None, Output]]:
    """`compression` is for the packages that have no plan to say."""
    paths = _paths([package for _, package, _ in built], output_format)
    rows = list(zip(built, paths, strict=True))
    if output_format is OutputFormat.TREE:
        write_trees([(package, stage / path) for (_, package, _), path in rows], scratch, workers)
    else:
        chosen = [
            (package, (plan.settings.compression if plan else compression) or Compression.XZ)
            for plan, package, _ in built
        ]
        write_debs(chosen, stage, scratch, workers)
    return [
        (
            plan,
            replace(row, installed_size=1024 * package.installed_kib(), path=path, download_size=package.download_size),
        )
        for (plan, package, row), path in rows
    ]


def dry_run(inputs: Sequence[Path], output: Path | None, options: SplitOptions, workers: Workers) -> SplitResult:
    if output:
        check_output(output, inputs)
    with scratch_space() as scratch:
        plans = _plan(inputs, options, scratch, workers)
    _loader_machines(plans, options)
    outputs: list[tuple[PackagePlan | None, Output]] = [(plan, row) for plan in plans for row in _outline(plan, plans)]
    return SplitResult(plans, outputs, _warnings(plans), dry_run=True)


def _plan(inputs: Sequence[Path], options: SplitOptions, scratch: Scratch, workers: Workers) -> list[PackagePlan]:
    packages = open_inputs(inputs, scratch, workers)
    if options.naming.name and len(packages) > 1:
        raise ArchsplitError("--name needs a single input", "put the files of one package in a directory")
    packages = [with_control(package, options.naming, options.templates) for package in packages]
    plans = [plan_package(p, options.config.for_package(p.name), scratch, workers=workers) for p in packages]
    require_something(plans)
    return plans


def require_something(plans: Sequence[PackagePlan]) -> None:
    for plan in plans:
        if not any(sibling.families for sibling in _siblings(plan, plans)):
            raise nothing_to_split(plan)


def _siblings(plan: PackagePlan, plans: Sequence[PackagePlan]) -> list[PackagePlan]:
    """The plans for packages of the same source, this one included."""
    return [other for other in plans if source_of(other.package.fields) == source_of(plan.package.fields)]


def _loader_machines(plans: Sequence[PackagePlan], options: SplitOptions) -> list[Machine]:
    """Raises if one of them has no compiler, so that this is found before the long work."""
    if not options.with_loader:
        return []
    machines = list(dict.fromkeys(library.survey.machine for plan in plans for library in plan.libraries))
    for machine in machines:
        find_compiler(machine)
    return machines


def _suffix(plan: PackagePlan, plans: Sequence[PackagePlan]) -> str:
    chosen = {sibling.settings.version_suffix for sibling in _siblings(plan, plans) if sibling.families}
    if len(chosen) > 1:
        raise BadInputError(plan.package.origin, "packages of one source need the same version-suffix")
    suffix = chosen.pop()
    return DEFAULT_VERSION_SUFFIX if suffix is None else suffix


def _relations(plan: PackagePlan, plans: Sequence[PackagePlan]) -> Relations:
    package, suffix = plan.package, _suffix(plan, plans)
    repack = bool(suffix) and "control" in package.control_files and plan.merged is None
    return Relations(package.name, package.version + suffix, plan.families, bool(plan.libraries), repack)


def _build(
    plans: Sequence[PackagePlan], options: SplitOptions, scratch: Scratch, workers: Workers
) -> Iterator[list[Package]]:
    """The packages of each plan."""
    debug_files = {m.path: content for plan in plans if not plan.families for m, content in plan.package.files()}
    parts = {id(p): divide_files(p, _relations(p, plans), scratch, workers, debug_files) for p in plans if p.families}
    mended = {path: file for each in parts.values() for path, file in each.debug_files.items()}
    for plan in plans:
        original = plan.package
        fields = repacked_fields(original, _suffix(plan, plans), [other.package for other in _siblings(plan, plans)])
        if plan.families:
            yield finish_packages(plan, parts[id(plan)], fields, _relations(plan, plans), options.templates)
            continue
        members = {path: replace(m, content=mended.get(m.inode, m.content)) for path, m in original.members.items()}
        control_files = {name: file for name, file in original.control_files.items() if name != "md5sums"}
        sibling = Package(original.origin, members, fields, control_files)
        sibling.write_control()
        yield [sibling]


def _outline(plan: PackagePlan, plans: Sequence[PackagePlan]) -> list[Output]:
    """The packages that a plan leads to, in the order of `_build`, with estimated sizes."""
    relations = _relations(plan, plans)
    role = "common" if plan.families else "sibling"
    rows = [Output(relations.package, relations.version, role, installed_size=plan.common_size())]
    rows += [
        Output(relations.package_of(f), relations.version, "family", f, plan.family_size(f)) for f in plan.families
    ]
    return rows + [Output(relations.metapackage, relations.version, "all", installed_size=0)] * bool(plan.families)


def _paths(packages: Sequence[Package], output_format: OutputFormat) -> list[str]:
    keys = [(package.name, package.fields["Architecture"]) for package in packages]
    for (name, _), count in Counter(keys).items():
        if count > 1:
            raise ArchsplitError(f"{count} of the packages to write are named {name}", "split the inputs one at a time")
    if output_format is OutputFormat.DEB:
        return list(map(file_name, packages))
    names = Counter(name for name, _ in keys)
    return [name if names[name] == 1 else f"{name}_{architecture}" for name, architecture in keys]


def _warnings(plans: Sequence[PackagePlan]) -> list[str]:
    warnings = [warning for plan in plans for warning in plan.warnings]
    for plan in plans:
        if _relations(plan, plans).repack and any(family.data_files for family in plan.families):
            name = plan.package.name
            warnings.append(
                f"the families of {name} hold data files, so `apt upgrade` will keep back the distribution's next, "
                f"unsplit {name}, even a security update; `apt install {name}` takes it"
            )
    return warnings
