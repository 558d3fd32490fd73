"""Between a Package and its control files."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.text import as_bytes, read_text
from splitter.elf.machines import BY_DEBIAN_NAME
from splitter.formats.deb.control import (
    FAMILY_FIELD,
    GPUS_FIELD,
    PACKAGE_FIELD,
    Fields,
    format_control,
    parse_control,
    source_of,
)
from splitter.package import Identity, Membership, Package
from splitter.tree import FileTree, Member, new_file

CONTROL_DIRECTORY = "DEBIAN"
# The control files that are made anew whenever a package is written.
GENERATED_FILES = ("control", "md5sums")
LDCONFIG_TRIGGER = b"activate-noawait ldconfig\n"


def has_control_file(directory: Path) -> bool:
    return (directory / CONTROL_DIRECTORY / "control").is_file()


def control_files(control: FileTree, origin: str) -> dict[str, Member]:
    """The files of DEBIAN/ or control.tar, by name. Raises for anything but plain files."""
    files = {}
    for path, member in control.members.items():
        if path and (not member.content or "/" in path):
            raise BadInputError(origin, f"the control member {path} is not a plain file")
        if member.content:
            limits.METADATA_SIZE.check(member.content.size, member.content.name)
            files[path] = replace(member, link="")
    return files


def from_control_tree(format: str, tree: FileTree, control: FileTree) -> Package:
    files = control_files(control, tree.origin)
    main = files.get("control")
    if not main or not main.content:
        raise BadInputError(tree.origin, "the package has no control file")
    fields = parse_control(read_text(main.content, keep_bytes=True), main.content.name)
    return with_fields(Package(format, tree, metadata_files=files), fields)


def with_fields(package: Package, fields: Fields) -> Package:
    """The package with these fields, and the identity and the membership that follow from them."""
    identity = Identity(
        fields["Package"],
        fields["Version"],
        fields["Architecture"],
        source_of(fields),
        BY_DEBIAN_NAME.get(fields["Architecture"]),
    )
    common = fields.get(PACKAGE_FIELD)
    membership = Membership(common, fields.get(FAMILY_FIELD), fields.get(GPUS_FIELD, "")) if common else None
    return replace(package, identity=identity, membership=membership, metadata=fields)


def fields_of(package: Package) -> Fields:
    """A copy, free to be changed."""
    return Fields(package.metadata.items())


def new_control_files(texts: Mapping[str, bytes], mtime: int) -> dict[str, Member]:
    return {name: new_file(name, text, mtime) for name, text in texts.items()}


def conffiles(package: Package) -> set[str]:
    """The conffiles, as paths within the tree."""
    listed = package.metadata_files.get("conffiles")
    lines = os.fsdecode(listed.content.read()).split("\n") if listed and listed.content else []
    return {line.strip().lstrip("/") for line in lines}


def installed_size(package: Package) -> int:
    """The bytes that dpkg-gencontrol would count, which include DEBIAN/ as it is at that time."""
    early = (member for name, member in package.metadata_files.items() if name not in GENERATED_FILES)
    return limits.KIB + package.tree.disk_size + sum(member.disk_size for member in early)


def finished(package: Package) -> Package:
    """The package with a control file that is true of it, and without the md5sums, which may not be."""
    if not package.identity:
        return package
    fields = fields_of(package)
    description = fields.pop("Description", "")
    fields["Installed-Size"] = str(installed_size(package) // limits.KIB)
    fields["Description"] = description
    files = {name: member for name, member in package.metadata_files.items() if name not in GENERATED_FILES}
    files |= new_control_files({"control": as_bytes(format_control(fields))}, package.tree.newest_time)
    return replace(package, metadata=fields, metadata_files=files)
