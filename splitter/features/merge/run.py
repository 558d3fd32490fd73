"""The whole job of `merge`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from splitter.base.choices import LayoutName
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.session import Session
from splitter.features.merge.add_family import add_families
from splitter.features.merge.builds import merge_builds
from splitter.features.split.division import Division, divide, nothing_to_split
from splitter.features.split.options import SplitOptions
from splitter.features.split.outcome import Outcome
from splitter.features.split.output import Destination, OutputWriter, open_output
from splitter.features.split.plan import plan_split
from splitter.formats.bare import named_after, renamed
from splitter.formats.inputs import find_inputs, identified, in_batches, read_inputs, read_labels, stray_warnings
from splitter.formats.registry import DIRECTORY, in_layout, is_loader, output_format, packaging_of
from splitter.package import Package
from splitter.store.split_set import SplitSet
from splitter.tree import safe_path


def merge(inputs: Sequence[Path], destination: Destination, options: SplitOptions, session: Session) -> Outcome:
    """Unites builds and splits them. If a split package is among them, only the families that it lacks are written."""
    with open_output(destination, inputs, session) as writer:
        paths = find_inputs(inputs)
        session.warnings += stray_warnings(inputs)
        batches = _batches(paths, session)
        names: list[str] = []
        for batch in batches:
            with session.scratch_space():
                given = SplitSet(read_inputs([paths[position] for position in batch], session))
                if given.errors:
                    raise given.errors[0]
                if given.splits:
                    names += (split.name for split in given.splits)
                    _add(given, len(batches) == 1, writer, options, session)
                    continue
                groups = _by_package(given.packages, options)
                names += (builds[0].name for builds in groups)
                if len(batches) == 1:
                    _require_builds_of_one_package(groups)
                for source in _divided_by_source(groups, options, session):
                    writer.carry_out(plan_split(source, options))
        session.warnings += options.config.unused_tables(names)
        writer.add_loaders()
        return writer.finish(paths)


def _batches(paths: Sequence[Path], session: Session) -> list[list[int]]:
    """One for each source, if the inputs are evidently builds. Anything else has to be seen as a whole."""
    labels = read_labels(paths, session)
    keys = [label.identity.key for label in labels if label and label.identity]
    if len(set(keys)) == len(keys) or any(label and (label.membership or is_loader(label)) for label in labels):
        return [list(range(len(paths)))]
    # Without the source's version, so that builds which differ in it meet, and are refused.
    return in_batches(paths, labels, lambda label: label.identity and label.identity.source[0])


def _by_package(packages: Sequence[Package], options: SplitOptions) -> list[list[Package]]:
    """Builds of one package have its name and architecture. Inputs that are no package are all builds of one."""
    groups: dict[tuple[str, str] | None, list[Package]] = defaultdict(list)
    for package in _under_one_name(packages):
        group, naming = groups[package.identity.key if package.identity else None], options.naming
        if group and not package.identity:
            naming = replace(naming, name=naming.name or group[0].name)
        group.append(identified(_as_asked(package, options), naming, options.templates))
    return list(groups.values())


def _as_asked(package: Package, options: SplitOptions) -> Package:
    """A lone object file or archive has no place in a package, so it becomes a file again."""
    if not package.bare or named_after(package)[1]:
        return in_layout(package, options.layout, options.format)
    if options.format not in (None, DIRECTORY.name):
        raise BadInputError(package.origin, "it has no place in a package", "put each build in a tree, at its path")
    return in_layout(package, LayoutName.PREFIX, None)


def _under_one_name(packages: Sequence[Package]) -> Sequence[Package]:
    """Bare libraries may have been renamed to tell them apart. Then they go by their SONAME."""
    files = [named_after(package) for package in packages if package.bare]
    paths = {path for path, _ in files}
    if len(paths) < 2:
        return packages
    sonames = (elf.soname for _, elf in files if elf)
    name = min((soname for soname in sonames if soname and "/" not in soname), default=min(paths))
    return [renamed(package, safe_path(name, package.origin)) if package.bare else package for package in packages]


def _require_builds_of_one_package(groups: Sequence[Sequence[Package]]) -> None:
    if len(groups) > 1 and all(len(group) == 1 for group in groups):
        several = len({group[0].architecture for group in groups}) > 1
        names = (f"{build.name}:{build.architecture}" if several else build.name for (build,) in groups)
        raise ArchsplitError(f"the inputs are not builds of one package: {', '.join(names)}")


def _divided_by_source(
    groups: Sequence[Sequence[Package]], options: SplitOptions, session: Session
) -> list[list[Division]]:
    sources = defaultdict(list)
    for builds in groups:
        merged, united = merge_builds(builds, session)
        settings = options.config.for_package(merged.name)
        division = divide(merged, settings, session, united if len(builds) > 1 else None)
        sources[merged.identity and merged.identity.source].append(division)
    for source in sources.values():
        has_code = any(each.families or each.leftovers for each in source)
        if not has_code and not packaging_of(source[0].package).passes_on:
            raise nothing_to_split(source[0])
    return list(sources.values())


def _add(given: SplitSet, is_all: bool, writer: OutputWriter, options: SplitOptions, session: Session) -> None:
    """`is_all` says that there are no inputs but those given."""
    published = given.splits[0]
    builds = [p for p in given.packages if p is not published.common and not p.membership and not is_loader(p)]
    # The folder of a split may also have the siblings that came along.
    builds = [each for each in builds if each.name in ("", published.name)] or builds
    if len(given.splits) > 1 or len(builds) != 1 or not is_all:
        raise ArchsplitError(
            "an input is already split", "to add a GPU to it, give one split package and one new build"
        )
    build = published.in_place(builds[0]) if builds[0].bare else builds[0]
    format = output_format(published.common, options.format)
    writer.add(format, add_families(published, build, format, options, session))
