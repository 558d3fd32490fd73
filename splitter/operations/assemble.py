"""Building the common package, the families and the metapackage from a plan."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from splitter.base.checksum import checksum_of
from splitter.base.output import Scratch
from splitter.base.span import Span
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

# The fields that new packages take from the original, and their names in the templates.
INHERITED_FIELDS = {
    name: name.lower().replace("-", "_")
    for name in ("Source", "Architecture", "Maintainer", "Multi-Arch", "Section", "Priority", "Homepage")
}
_OVERRIDES = "usr/share/lintian/overrides"


@dataclass(frozen=True)
class Parts:
    """The files of a split package, before any has a control file."""

    common: Package
    # By family name.
    families: dict[str, Package]
    # The debug files that had to change, by path.
    debug_files: dict[str, Span]

    def home(self, family: str | None) -> Package:
        return self.families.get(family or "", self.common)


def divide_files(
    plan: PackagePlan, relations: Relations, scratch: Scratch, workers: Workers, debug_files: Mapping[str, Span]
) -> Parts:
    original, mtime = plan.package, plan.package.newest_time
    libraries = {
        library.path: split_library(library, plan.families, debug_files, scratch, workers) for library in plan.libraries
    }
    homes = {path: family.name for family in plan.families for path in family.data_files}
    parts = Parts(
        Package(original.origin),
        {family.name: Package(original.origin) for family in relations.families},
        {path: file for library in libraries.values() for path, file in library.debug_files.items()},
    )

    parents = {posixpath.dirname(path) for path in original.members}
    for path, member in original.members.items():
        if member.inode in libraries:
            member = replace(member, content=libraries[member.inode].hollowed)
        # A directory goes wherever its contents go.
        if member.type is not MemberType.DIRECTORY or path not in parents:
            parts.home(homes.get(path)).add(member, like=original)

    for library in libraries.values():
        for family, pack in library.packs.items():
            parts.home(family).add(new_file(_pack_path(library, family), pack, mtime), like=original)
        served = [(relations.package_of(f), library.gpus[f.name]) for f in plan.families if f.name in library.packs]
        table = hints.encode_hints(relations.metapackage, served)
        parts.common.add(new_file(f"{library.directory}/{hints.FILE_NAME}", table, mtime), like=original)
        parts.common.add(new_file(f"{library.directory}/{record.FILE_NAME}", library.record, mtime), like=original)

    document = _manifest(plan, relations, libraries, workers)
    machine = BY_DEBIAN_NAME.get(original.fields["Architecture"])
    directory = f"usr/lib/{machine.triplet}/archsplit" if machine else "usr/share/archsplit"
    parts.common.add(new_file(f"{directory}/{original.name}{manifest.SUFFIX}", document.encode(), mtime), like=original)
    return parts


def _pack_path(library: SplitLibrary, family: str) -> str:
    return f"{library.directory}/{family}{pack_format.SUFFIX}"


def _manifest(
    plan: PackagePlan, relations: Relations, libraries: Mapping[str, SplitLibrary], workers: Workers
) -> manifest.Manifest:
    # Times are clamped and names ordered as in the output, so that the manifest is as reproducible as that is.
    original = Package(plan.package.origin, download_size=plan.package.download_size)
    original.members = {member.path: member for member in in_archive_order(plan.package.members.values())}
    if "control" in plan.package.control_files:
        original.control_files = {
            member.path: member for member in in_archive_order(plan.package.control_files.values())
        }
    first_names = {plan.package.members[path].inode: member.inode for path, member in original.members.items()}

    original.members = {path: m for path, m in original.members.items() if not m.inode.startswith(plan.unrecorded)}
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
            sorted(
                [
                    *family.data_files,
                    *(_pack_path(lib, family.name) for lib in libraries.values() if family.name in lib.packs),
                ]
            ),
        )
        for family in plan.families
    ]
    return manifest.Manifest(
        plan.package.name,
        original,
        {first_names[path]: checksum for path, checksum in sums.items() if first_names[path] in original.members},
        {first_names[path]: library.directory for path, library in libraries.items()},
        families,
        {path: [gpu.name for gpu in file.gpus] for path, file in sorted(plan.data_files.items())},
        1024 * plan.package.installed_kib(),
        plan.merged is not None,
        plan.unrecorded,
    )


def finish_packages(
    plan: PackagePlan, parts: Parts, fields: Fields, relations: Relations, templates: Templates
) -> list[Package]:
    """Adds control files and documents. Returns the common package, the families and the metapackage."""
    original, common = plan.package, parts.common
    common.fields = _extended(fields, templates.fields("common.control", relations.common_values()))
    common.control_files = {name: file for name, file in original.control_files.items() if name != "md5sums"}
    common.write_control()
    for family in plan.families:
        finish_family(parts.families[family.name], family, original, fields, relations, templates)
    everything = Package(original.origin)
    everything.fields = templates.fields("all.control", _inherited(fields) | relations.metapackage_values())
    everything.add(new_file(*overrides_for(everything.name, original, None, templates), original.newest_time))
    add_documents(everything, original, templates, original.newest_time)
    everything.write_control()
    return [common, *parts.families.values(), everything]


def finish_family(
    package: Package, family: Family, original: Package, fields: Fields, relations: Relations, templates: Templates
) -> None:
    package.fields = templates.fields("family.control", _inherited(fields) | relations.family_values(family))
    package.add(new_file(*overrides_for(package.name, original, family, templates), original.newest_time))
    add_documents(package, original, templates, original.newest_time)
    package.write_control()


def _inherited(fields: Fields) -> dict[str, str]:
    values = {variable: fields.get(name, "") for name, variable in INHERITED_FIELDS.items()}
    return values | {"source": values["source"] or fields["Package"]}


def _extended(fields: Fields, additions: Fields) -> Fields:
    extended = Fields(fields.items())
    for key, value in additions.items():
        old = extended.get(key, "") if key.title() in RELATION_FIELDS else ""
        extended[key] = ", ".join([*relation_items(old), value])
    return extended


def overrides_for(name: str, original: Package, family: Family | None, templates: Templates) -> tuple[str, bytes]:
    """Tells lintian why the fields are as they are, and hands on what the original said of the moved files."""
    values = {"name": name, "package": original.name}
    text = templates.text("fields.lintian-overrides", values)
    text += templates.text("family.lintian-overrides", values) if family else ""
    theirs = original.members.get(f"{_OVERRIDES}/{original.name}")
    if family and family.data_files and theirs and theirs.content:
        renamed = re.sub(rf"(?m)^{re.escape(original.name)}(?=[: ])", name, read_text(theirs.content))
        text += f"\n{renamed}"
    return f"{_OVERRIDES}/{name}", text.encode()
