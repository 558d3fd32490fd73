"""Giving each input of `split` a name, a version and an architecture."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.containers.loose import read_loose
from splitter.deb import bare
from splitter.deb.control import RELATION_FIELDS, Fields, check_name, check_version, source_of
from splitter.deb.package import Package
from splitter.deb.templates import Templates
from splitter.elf.reader import MAGIC, Elf
from splitter.scan.inventory import scan_file


@dataclass(frozen=True)
class Naming:
    """What the user says of an input that has no control file."""

    name: str | None = None
    version: str | None = None
    maintainer: str | None = None


def with_control(package: Package, naming: Naming, templates: Templates) -> Package:
    if package.fields:
        if naming != Naming():
            raise BadInputError(package.origin, "it is a package, so its name, version and maintainer cannot be set")
        return package
    path, elf = _main_file(package)
    if package.bare:
        package = bare.placed(package, elf)
    file_name = posixpath.basename(path)
    name = naming.name or (bare.name_for(elf.soname or file_name, package.origin) if elf else _directory_name(package))
    values = {
        "package": check_name(name, package.origin),
        "version": check_version(naming.version or bare.version_for(file_name), package.origin),
        "architecture": elf.machine.debian_name if elf and elf.machine else "all",
        "maintainer": naming.maintainer or bare.MAINTAINER,
    }
    package = replace(package, fields=templates.fields("bare.control", values))
    return bare.with_library_control_files(package, elf.soname if elf else None)


def _main_file(package: Package) -> tuple[str, Elf | None]:
    """The host file that the package is named after: a library with GPU code before others, then the largest."""
    if package.bare:
        return _lone_file(package)
    ranked = []
    for member, content in package.files():
        try:
            inventory = scan_file(content)
        except BadInputError:
            continue  # The plan reports it, unless it is excluded.
        if inventory and inventory.host and inventory.host.elf.is_linked:
            elf = inventory.host.elf
            ranked.append(((inventory.has_code, bool(elf.soname), content.size, member.path), elf))
    if not ranked:
        return "", None
    rank, elf = max(ranked, key=lambda pair: pair[0])
    return rank[-1], elf


def _lone_file(package: Package) -> tuple[str, Elf | None]:
    """With nothing to rank, the headers are enough."""
    ((member, content),) = package.files()
    with suppress(BadInputError):
        if content.head(len(MAGIC)) == MAGIC and not read_loose(content) and (elf := Elf(content)).is_linked:
            return member.path, elf
    return "", None


def _directory_name(package: Package) -> str:
    name = re.sub(r"[^a-z0-9+.-]+", "-", posixpath.basename(posixpath.abspath(package.origin)).lower()).strip("+.-")
    return name[:60] if len(name) > 1 else "gpu-data"


def repacked_fields(package: Package, suffix: str, siblings: Sequence[Package]) -> Fields:
    """The fields under the new version. `siblings` are all the packages of its source that get the suffix."""
    if not re.fullmatch(r"[A-Za-z0-9.+~]*", suffix):
        raise ArchsplitError(f"'{suffix}' cannot end a version: use letters, digits and . + ~")
    fields = Fields(package.fields.items())
    if not suffix:
        return fields
    fields["Source"] = "{} ({})".format(*source_of(fields))
    fields["Version"] += suffix
    for field in (field for field in RELATION_FIELDS if field in fields):
        for sibling in siblings:
            name, version = re.escape(sibling.name), re.escape(sibling.version)
            # An upper bound or an exact version would shut the repacked sibling out.
            relation = rf"((?:^|[\s,|]){name}(?::[a-z0-9-]+)?\s*\(\s*<?=\s*{version})(?=\s*\))"
            fields[field] = re.sub(relation, rf"\g<1>{suffix}", fields[field])
    fields.order_after("Source", "Package")
    return fields
