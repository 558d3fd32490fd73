"""One more family for a published split, from a new build. The published packages do not change."""

from collections.abc import Mapping
from dataclasses import replace

from splitter.base.choices import By
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.output import Scratch
from splitter.base.span import same_bytes
from splitter.base.workers import Workers
from splitter.containers.model import Container
from splitter.deb.package import Package, new_file
from splitter.deb.templates import Templates
from splitter.elf.descriptor import Descriptor
from splitter.operations.assemble import finish_family
from splitter.operations.split_library import pack_plans
from splitter.packs.format import SUFFIX
from splitter.packs.writer import PackWriter
from splitter.plan.families import Family, plan_families
from splitter.plan.merging import require_same_host
from splitter.plan.relations import Relations
from splitter.plan.settings import Settings
from splitter.scan.data_files import DataFile, by_name
from splitter.scan.inventory import scan_file
from splitter.scan.split_package import SplitPackage

_Libraries = dict[str, tuple[Descriptor, list[Container]]]


def add_families(
    published: SplitPackage,
    build: Package,
    settings: Settings,
    templates: Templates,
    scratch: Scratch,
    workers: Workers,
) -> tuple[list[tuple[Family, Package]], list[str]]:
    """A package for each GPU that the build has and the split lacks, and warnings."""
    common = published.common
    if common.name != published.name:
        raise BadInputError(common.origin, "the published split must be given as packages or package trees")
    libraries, data = _compare(published, build, settings)
    claims = published.claims()
    claimed = {gpu: family for family, gpus in claims.items() for gpu in gpus}
    containers = {path: own for path, (_, own) in libraries.items()}
    found = plan_families(containers, data, replace(settings.grouping, by=By.TARGET))
    new = [family for family in found if family.name not in claims and not claimed.keys() & set(family.gpus)]
    if not new:
        raise ArchsplitError(
            f"{published.name} already serves the GPUs of {build.origin}", "to replace code, merge all the builds anew"
        )
    warnings = [
        f"{family.name} is left out, because {published.name} already serves it"
        for family in found
        if family not in new
    ]

    packages = {family.name: Package(build.origin) for family in new}
    for path, (descriptor, own) in libraries.items():
        writer = PackWriter(own, pack_plans(path, own, new), scratch)
        writer.copy_code(workers)
        for name, pack in writer.seal(descriptor.identity).items():
            packages[name].add(
                new_file(f"{descriptor.installed_path.lstrip('/')}/{name}{SUFFIX}", pack, common.newest_time),
                like=common,
            )
    everyone = [*(Family(name, gpus) for name, gpus in claims.items()), *new]
    relations = Relations(published.name, common.version, everyone, bool(libraries), repack=True)
    for family in new:
        for path in family.data_files:
            packages[family.name].add(
                replace(build.members[path], link="") if build.members[path].content else build.members[path],
                like=common,
            )
        finish_family(packages[family.name], family, common, common.fields, relations, templates)
    return [(family, packages[family.name]) for family in new], warnings


def _compare(published: SplitPackage, build: Package, settings: Settings) -> tuple[_Libraries, Mapping[str, DataFile]]:
    libraries: _Libraries = {}
    data = {}
    for path, member in build.members.items():
        shipped = published.parts.files.get(path)
        if (named := by_name(path, settings.data)) and named.gpus and (member.content or member.link):
            data[path] = named
        elif member.content and shipped and path in published.manifest.pack_directories:
            old, new = (inventory and inventory.host for inventory in map(scan_file, (shipped, member.content)))
            if not old or not old.descriptor or not new:
                raise member.content.error(f"it is not a build of {shipped.name}")
            libraries[path] = old.descriptor, require_same_host(old, new)
        elif member.content and member.inode == path and not (shipped and same_bytes(shipped, member.content)):
            raise member.content.error(f"the builds conflict: {published.name} has no such file, or another")
    if lacking := published.manifest.pack_directories.keys() - libraries.keys():
        raise BadInputError(build.origin, f"the build lacks {min(lacking)}")
    return libraries, data
