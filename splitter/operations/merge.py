"""`archsplit merge`: from builds for different targets to one set of packages."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.output import Scratch, staged_output
from splitter.base.workers import Workers
from splitter.deb.bare import renamed
from splitter.deb.control import PACKAGE_FIELD
from splitter.deb.loader_package import LOADER_PACKAGE
from splitter.deb.package import Package, safe_path
from splitter.operations.add_family import add_families
from splitter.operations.identify import with_control
from splitter.operations.split import (
    Built,
    Output,
    SplitOptions,
    SplitResult,
    carry_out,
    require_something,
    write_packages,
)
from splitter.plan.merging import merge_builds
from splitter.plan.package import plan_package
from splitter.scan.inputs import open_inputs
from splitter.scan.inventory import scan_package
from splitter.scan.split_package import Finding, SplitPackage, find_split_packages


def merge(inputs: Sequence[Path], output: Path, options: SplitOptions, workers: Workers) -> SplitResult:
    """If a split package is among the inputs, only the families that it lacks are written."""
    with staged_output(output, inputs) as (stage, scratch):
        packages = open_inputs(inputs, scratch, workers)
        damage: list[Finding] = []
        published = find_split_packages(packages, damage)
        if damage:
            raise BadInputError(damage[0].file, damage[0].message)
        if published:
            return _add(published, packages, stage, options, scratch, workers)
        plans = []
        for builds in _by_package(packages, options):
            merged, containers = merge_builds(builds, scratch)
            settings = options.config.for_package(merged.name)
            united = containers if len(builds) > 1 else None
            plans.append(plan_package(merged, settings, scratch, merged=united, workers=workers))
        require_something(plans)
        return carry_out(plans, stage, options, scratch, workers)


def _by_package(packages: Sequence[Package], options: SplitOptions) -> list[list[Package]]:
    """Builds of one package have its name. Inputs without a control file are all builds of one."""
    groups: dict[str, list[Package]] = defaultdict(list)
    for package in _under_one_name(packages):
        first = groups[package.name][:1]
        naming = (
            replace(options.naming, name=options.naming.name or first[0].name)
            if first and not package.name
            else options.naming
        )
        groups[package.name].append(with_control(package, naming, options.templates))
    if len(packages) > 1 and all(len(group) == 1 for group in groups.values()):
        raise ArchsplitError(
            f"the inputs are not builds of one package: {', '.join(g[0].name for g in groups.values())}"
        )
    return list(groups.values())


def _under_one_name(packages: Sequence[Package]) -> Sequence[Package]:
    """Bare libraries may have been renamed to tell them apart. Then they go by their SONAME."""
    files = [file for package in packages if package.bare for file in scan_package(package)]
    if len({file.path for file in files}) < 2:
        return packages
    sonames = (file.inventory.host.elf.soname for file in files if file.inventory.host)
    name = min((soname for soname in sonames if soname and "/" not in soname), default=min(file.path for file in files))
    return [renamed(package, safe_path(name, package.origin)) if package.bare else package for package in packages]


def _add(
    published: list[SplitPackage],
    packages: list[Package],
    stage: Path,
    options: SplitOptions,
    scratch: Scratch,
    workers: Workers,
) -> SplitResult:
    commons = {id(split.common) for split in published}
    builds = [
        p for p in packages if id(p) not in commons and PACKAGE_FIELD not in p.fields and p.name != LOADER_PACKAGE
    ]
    if len(published) > 1 or len(builds) != 1:
        raise ArchsplitError(
            "an input is already split", "to add a GPU to it, give one split package and one new build"
        )
    build = published[0].in_place(builds[0]) if builds[0].bare else builds[0]
    settings = options.config.for_package(published[0].name)
    families, warnings = add_families(published[0], build, settings, options.templates, scratch, workers)
    built: list[Built] = [
        (None, package, Output(package.name, package.version, "family", family)) for family, package in families
    ]
    outputs = write_packages(built, stage, options.format, scratch, workers, settings.compression)
    return SplitResult([], outputs, warnings, dry_run=False)
