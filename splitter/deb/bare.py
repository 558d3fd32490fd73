"""Making a package of an input that is not one."""

import posixpath
import re
from dataclasses import replace

from splitter.base.errors import BadInputError
from splitter.deb.control import PACKAGE_NAME
from splitter.deb.package import FIXED_TIME, Member, MemberType, Package, new_file, source_date_epoch
from splitter.elf.reader import Elf

MAINTAINER = "archsplit maintainers <maintainers@archsplit.invalid>"
LDCONFIG_TRIGGER = b"activate-noawait ldconfig\n"
_SONAME = re.compile(r"([\w+.-]+?)(?:\.so\.([0-9][\w.]*)|-([0-9][\w.]*)\.so|\.so)?", re.ASCII)


def name_for(file_name: str, origin: str) -> str:
    """The package name for a SONAME, by Debian Policy 8.1."""
    found = _SONAME.fullmatch(file_name)
    stem, version = (found[1], found[2] or found[3] or "") if found else ("", "")
    name = f"{stem}{'-' if version and stem[-1].isdigit() else ''}{version}".lower().replace("_", "-")
    if not PACKAGE_NAME.fullmatch(name):
        raise BadInputError(origin, f"no package name follows from '{file_name}'", "give one with --name")
    return name


def version_for(file_name: str) -> str:
    found = re.search(r"\.so\.([0-9]+(?:\.[0-9]+)*)\Z", file_name)
    return found[1] if found else "0"


def renamed(bare: Package, path: str) -> Package:
    ((member, _),) = bare.files()
    package = Package(bare.origin, bare=True)
    package.add(replace(member, path=path))
    return package


def placed(bare: Package, elf: Elf | None) -> Package:
    """A tree with the bare file where Debian would install it."""
    ((member, content),) = bare.files()
    if not elf or not elf.machine:
        return bare
    name = posixpath.basename(member.path)
    mtime = source_date_epoch() or FIXED_TIME
    directory = "usr/bin" if elf.is_program else f"usr/lib/{elf.machine.triplet}"
    package = Package(bare.origin, bare=True)
    package.add(new_file(f"{directory}/{name}", content, mtime, 0o755 if elf.is_program else 0o644))
    if elf.soname and elf.soname != name and _SONAME.fullmatch(elf.soname) and elf.soname.strip("."):
        package.add(Member(f"{directory}/{elf.soname}", MemberType.SYMLINK, 0o777, mtime, link=name))
    return package


def with_library_control_files(package: Package, soname: str | None) -> Package:
    found = _SONAME.fullmatch(soname or "")
    if not found or not (version := found[2] or found[3]):
        return package
    files = {"shlibs": f"{found[1]} {version} {package.name}\n".encode(), "triggers": LDCONFIG_TRIGGER}
    return replace(package, control_files={n: new_file(n, text, package.newest_time) for n, text in files.items()})
