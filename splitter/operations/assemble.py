"""Building the common package, the families and the metapackage from a plan."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from splitter.base.checksum import checksum_of
from splitter.base.output import Scratch
from splitter.base.text import read_text
from splitter.base.workers import Workers
from splitter.deb import manifest
from splitter.deb.control import RELATION_FIELDS, Fields, relation_items
from splitter.deb.documents import add_documents
from splitter.deb.package import MemberType, Package, in_archive_order, new_file
from splitter.deb.templates import Templates
from splitter.elf.machines import BY_DEBIAN_NAME
from splitter.operations.split_library import SplitLibrary, split_library
from splitter.packs import format as pack_format
from splitter.packs import hints, record
from splitter.plan.families import Family
from splitter.plan.package import PackagePlan
from splitter.plan.relations import Relations

_INHERITED = ("Source", "Architecture", "Maintainer", "Multi-Arch", "Section", "Priority", "Homepage")
_OVERRIDES = "usr/share/lintian/overrides"


@dataclass(frozen=True)
class Parts:
    """The files of a split package, before any has a control file."""

    common: Package
    # By family name.
    families: dict[str, Package]


def divide_files(plan: PackagePlan, relations: Relations, scratch: Scratch, workers: Workers) -> Parts:
    original, mtime = plan.package, plan.package.newest_time
    libraries = {library.path: split_library(library, plan.families, scratch, workers) for library in plan.libraries}
    homes = {path: family.name for family in plan.families for path in family.data_files}
    parts = Parts(Package(original.origin), {family.name: Package(original.origin) for family in plan.families})

    parents = {posixpath.dirname(path) for path in original.members}
    for path, member in original.members.items():
        if member.inode in libraries:
            member = replace(member, content=libraries[member.inode].hollowed)
        # A directory goes wherever its contents go.
        if member.type is not MemberType.DIRECTORY or path not in parents:
            (parts.families[homes[path]] if path in homes else parts.common).add(member, like=original)

    for library in libraries.values():
        for family, pack in library.packs.items():
            path = f"{library.directory}/{family}{pack_format.SUFFIX}"
            parts.families[family].add(new_file(path, pack, mtime), like=original)
        served = {relations.package_of(f): library.gpus[f.name] for f in plan.families if f.name in library.packs}
        table = hints.encode_hints(relations.metapackage, served)
        parts.common.add(new_file(f"{library.directory}/{hints.FILE_NAME}", table, mtime), like=original)
        parts.common.add(new_file(f"{library.directory}/{record.FILE_NAME}", library.record, mtime), like=original)

    document = _manifest(plan, relations, parts, libraries, workers)
    machine = BY_DEBIAN_NAME.get(original.fields["Architecture"])
    directory = f"usr/lib/{machine.triplet}/archsplit" if machine else "usr/share/archsplit"
    parts.common.add(new_file(f"{directory}/{original.name}{manifest.SUFFIX}", document.encode(), mtime), like=original)
    return parts


def _manifest(
    plan: PackagePlan, relations: Relations, parts: Parts, libraries: Mapping[str, SplitLibrary], workers: Workers
) -> manifest.Manifest:
    # Times are clamped and names ordered as in the output, so that the manifest is as reproducible as that is.
    original = Package(plan.package.origin, download_size=plan.package.download_size)
    original.members = {member.path: member for member in in_archive_order(plan.package.members.values())}
    if "control" in plan.package.control_files:
        original.control_files = {
            member.path: member for member in in_archive_order(plan.package.control_files.values())
        }
    first_names = {plan.package.members[path].inode: member.inode for path, member in original.members.items()}

    unchanged = [(m.path, content) for m, content in plan.package.files() if m.path not in libraries]
    sums = dict(
        workers.map("Checking files", lambda f: (f[0], checksum_of(f[1].windows())), unchanged, lambda f: f[1].size)
    )
    sums |= {path: library.checksum for path, library in libraries.items()}
    families = [
        manifest.FamilyRow(
            family.name,
            relations.package_of(family),
            [gpu.name for gpu in family.gpus],
            sorted(p for p, m in parts.families[family.name].members.items() if m.type is not MemberType.DIRECTORY),
        )
        for family in plan.families
    ]
    return manifest.Manifest(
        plan.package.name,
        original,
        {first_names[path]: checksum for path, checksum in sums.items()},
        {first_names[path]: library.directory for path, library in libraries.items()},
        families,
        {path: [gpu.name for gpu in file.gpus] for path, file in sorted(plan.data_files.items())},
        1024 * plan.package.installed_kib(),
    )


def finish_packages(
    plan: PackagePlan, parts: Parts, fields: Fields, relations: Relations, templates: Templates
) -> list[Package]:
    """Adds control files and documents. Returns the common package, the families and the metapackage."""
    original, common = plan.package, parts.common
    common.fields = _extended(fields, templates.fields("common.control", relations.common_values()))
    common.control_files = {name: file for name, file in original.control_files.items() if name != "md5sums"}
    inherited = {field.lower().replace("-", "_"): fields.get(field, "") for field in _INHERITED}
    inherited["source"] = inherited["source"] or original.name

    added = []
    for family in plan.families:
        package = parts.families[family.name]
        package.fields = templates.fields("family.control", inherited | relations.family_values(family))
        add_overrides(package, original, family, templates)
        added.append(package)
    added.append(
        Package(original.origin, fields=templates.fields("all.control", inherited | relations.metapackage_values()))
    )
    for package in added:
        add_documents(package, original, templates, original.newest_time)
    for package in (common, *added):
        package.write_control()
    return [common, *added]


def _extended(fields: Fields, additions: Fields) -> Fields:
    extended = Fields(fields.items())
    for key, value in additions.items():
        old = extended.get(key, "") if key.title() in RELATION_FIELDS else ""
        extended[key] = ", ".join([*relation_items(old), value])
    return extended


def add_overrides(package: Package, original: Package, family: Family, templates: Templates) -> None:
    """Tells lintian why the relations are as they are, and hands on what the original said of the moved files."""
    text = templates.text("family.lintian-overrides", {"name": package.name, "package": original.name})
    theirs = original.members.get(f"{_OVERRIDES}/{original.name}")
    if family.data_files and theirs and theirs.content:
        renamed = re.sub(rf"(?m)^{re.escape(original.name)}(?=[: ])", package.name, read_text(theirs.content))
        text += f"\n{renamed}"
    package.add(new_file(f"{_OVERRIDES}/{package.name}", text.encode(), original.newest_time))
