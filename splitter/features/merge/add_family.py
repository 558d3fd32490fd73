"""One more family for a published split, from a new build. The published packages do not change."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from splitter.base.choices import By
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.session import Session
from splitter.base.span import same_bytes
from splitter.config.settings import Settings
from splitter.containers.model import Container
from splitter.elf.descriptor import Descriptor
from splitter.features.split.families import plan_families
from splitter.features.split.options import SplitOptions
from splitter.features.split.plan import PlannedPackage, with_files
from splitter.features.split.write_library import pack_plans
from splitter.formats.protocol import Outline, PackageFormat
from splitter.gpu.families import Family
from splitter.package import Package
from splitter.sameness.hosts import require_same_host
from splitter.scan.classify import classify, classify_bytes
from splitter.scan.data_files import DataFile
from splitter.store.layout import pack_path
from splitter.store.pack_writer import PackWriter
from splitter.store.split_set import SplitPackage
from splitter.tree import FileTree, new_file

# By path: the published file's descriptor, and the new build's containers.
_Libraries = dict[str, tuple[Descriptor, list[Container]]]


def add_families(
    published: SplitPackage, build: Package, format: PackageFormat, options: SplitOptions, session: Session
) -> list[PlannedPackage]:
    """A complete package for each GPU that the build has and the split lacks."""
    common, settings = published.common, options.config.for_package(published.name)
    if not published.is_packaged:
        raise BadInputError(common.origin, "the published split must be given as packages or package trees")
    libraries, data = _compare(published, build, settings)
    containers = {path: own for path, (_, own) in libraries.items()}
    found = plan_families(containers, data, replace(settings.grouping, by=By.TARGET))
    claimed = {gpu for gpus in published.claims.values() for gpu in gpus}
    new = [family for family in found if family.name not in published.claims and claimed.isdisjoint(family.gpus)]
    if not new:
        raise ArchsplitError(
            f"{published.name} already serves the GPUs of {build.origin}", "to replace code, merge all the builds anew"
        )
    for family in found:
        if family not in new:
            session.warnings.append(f"{family.name} is left out, because {published.name} already serves it")

    everyone = [*(Family(name, gpus) for name, gpus in published.claims.items()), *new]
    blueprints = format.plan_addition(Outline(common, settings, everyone, bool(libraries)), new, options.templates)
    trees = _files(new, libraries, build.tree, common.tree, session)
    return [
        PlannedPackage(blueprint.role, with_files(blueprint, trees[family.name]), family, settings.compression)
        for family, blueprint in zip(new, blueprints, strict=True)
    ]


def _compare(published: SplitPackage, build: Package, settings: Settings) -> tuple[_Libraries, Mapping[str, DataFile]]:
    """Refuses a build that differs in anything but its GPU code and its data files, and returns those."""
    libraries: _Libraries = {}
    data = {}
    for file in classify(build, settings):
        content, shipped = file.member.content, published.index.files.get(file.path)
        if file.data:
            data[file.path] = file.data
        elif content and shipped and file.path in published.manifest.pack_directories:
            old, new = classify_bytes(shipped).require_host(), file.reading.require_host()
            if not old or not old.descriptor or not new:
                raise content.error(f"it is not a build of {shipped.name}")
            libraries[file.path] = old.descriptor, require_same_host(old, new)
        elif content and file.is_first_name and not (shipped and same_bytes(shipped, content)):
            raise content.error(f"the builds conflict: {published.name} has no such file, or another")
    if lacking := published.manifest.pack_directories.keys() - libraries.keys():
        raise BadInputError(build.origin, f"the build lacks {min(lacking)}")
    return libraries, data


def _files(
    families: Sequence[Family], libraries: _Libraries, build: FileTree, common: FileTree, session: Session
) -> dict[str, FileTree]:
    """By family: its packs, beside those that are published, and its data files."""
    trees = {family.name: FileTree(build.origin) for family in families}
    for path, (descriptor, containers) in libraries.items():
        writer = PackWriter(containers, pack_plans(path, containers, families), session.scratch)
        writer.copy_code(session.workers)
        directory = descriptor.installed_path.lstrip("/")
        for name, pack in writer.seal(descriptor.identity).items():
            trees[name].add(new_file(pack_path(directory, name), pack, common.newest_time), like=common)
    for family in families:
        for member in (build.members[path] for path in family.data_files):
            trees[family.name].add(replace(member, link="") if member.content else member, like=common)
    return trees
