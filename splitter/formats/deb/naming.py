"""A name, a version and an architecture for an input that is not a package."""

import posixpath
import re
from dataclasses import replace

from splitter.base.errors import BadInputError
from splitter.formats import bare
from splitter.formats.deb.control import MAINTAINER, PACKAGE_NAME, check_identity, check_name, check_version
from splitter.formats.deb.metadata import LDCONFIG_TRIGGER, new_control_files, with_fields
from splitter.formats.deb.templates import Templates
from splitter.formats.protocol import Naming
from splitter.package import ANY_ARCHITECTURE, Package
from splitter.store.layout import Layout


def adopted(package: Package, naming: Naming, templates: Templates, layout: Layout) -> Package:
    """What `naming` leaves open follows from the main library, or else from the directory's name."""
    path, elf = bare.named_after(package)
    if package.bare:
        package = bare.placed(package, elf, layout)
    file_name = posixpath.basename(path) if elf else ""
    name = naming.name or (_library_name(elf.soname or file_name, package.origin) if elf else _directory_name(package))
    machine = elf.machine if elf else bare.machine_of_objects(package)
    values = {
        "package": check_name(name, package.origin),
        "version": check_version(naming.version or _version_in(file_name), package.origin),
        "architecture": machine.debian_name if machine else ANY_ARCHITECTURE,
        "maintainer": naming.maintainer or MAINTAINER,
    }
    fields = check_identity(templates.fields("bare.control", values), templates.origin_of("bare.control"))
    texts = _library_control_files(elf.soname if elf else None, fields["Package"])
    files = {**new_control_files(texts, package.tree.newest_time), **package.metadata_files}
    made_up = frozenset(texts).difference(package.metadata_files)
    return with_fields(replace(package, metadata_files=files, adopted=True, made_up=made_up), fields)


def _library_name(soname: str, origin: str) -> str:
    """By Debian Policy 8.1."""
    found = bare.SONAME.fullmatch(soname)
    stem, version = (found[1], found[2] or found[3] or "") if found else ("", "")
    name = f"{stem}{'-' if version and stem[-1].isdigit() else ''}{version}".lower().replace("_", "-")
    if not PACKAGE_NAME.fullmatch(name):
        raise BadInputError(origin, f"no package name follows from '{soname}'", "give one with --name")
    return name


def _directory_name(package: Package) -> str:
    name = re.sub(r"[^a-z0-9+.-]+", "-", posixpath.basename(posixpath.abspath(package.origin)).lower()).strip("+.-")
    return name[:60] if len(name) > 1 else "gpu-data"


def _version_in(file_name: str) -> str:
    found = re.search(r"\.so\.([0-9]+(?:\.[0-9]+)*)\Z", file_name)
    return found[1] if found else "0"


def _library_control_files(soname: str | None, package: str) -> dict[str, bytes]:
    found = bare.SONAME.fullmatch(soname or "")
    if not found or not (version := found[2] or found[3]):
        return {}
    return {"shlibs": f"{found[1]} {version} {package}\n".encode(), "triggers": LDCONFIG_TRIGGER}
