"""Giving a lone file a place in a package, and finding what an input that is no package is named after."""

import posixpath
import re
from contextlib import suppress
from dataclasses import replace

from splitter.base import archive
from splitter.base.errors import BadInputError
from splitter.containers.loose import read_loose
from splitter.elf.machines import Machine
from splitter.elf.reader import MAGIC, Elf
from splitter.package import Package
from splitter.scan.classify import classify
from splitter.scan.objects import is_archive
from splitter.store.layout import Layout
from splitter.tree import FIXED_TIME, FileTree, Member, MemberType, source_date_epoch

# The stem, and the version as in libfoo.so.1 or else as in libfoo-1.so.
SONAME = re.compile(r"([\w+.-]+?)(?:\.so\.([0-9][\w.]*)|-([0-9][\w.]*)\.so|\.so)?", re.ASCII)


def renamed(bare: Package, path: str) -> Package:
    ((member, _),) = bare.tree.files()
    tree = FileTree(bare.origin)
    tree.add(replace(member, path=path))
    return replace(bare, tree=tree)


def placed(bare: Package, elf: Elf | None, layout: Layout) -> Package:
    """The package with its library or program where that would be installed, and a symlink for its SONAME."""
    ((member, _),) = bare.tree.files()
    if not elf or not elf.machine:
        return bare
    name = posixpath.basename(member.path)
    mtime = source_date_epoch() or FIXED_TIME
    directory = layout.programs if elf.is_program else layout.library_directory(elf.machine)
    tree = FileTree(bare.origin)
    mode = member.mode if member.is_privileged else 0o755 if elf.is_program else 0o644
    tree.add(replace(member, path=f"{directory}/{name}", mtime=mtime, mode=mode))
    if elf.soname and elf.soname != name and SONAME.fullmatch(elf.soname) and elf.soname.strip("."):
        tree.add(Member(f"{directory}/{elf.soname}", MemberType.SYMLINK, 0o777, mtime, link=name))
    return replace(bare, tree=tree)


def named_after(package: Package) -> tuple[str, Elf | None]:
    """The path of the file that an input is named after, and its headers if it is a library or a program."""
    return _lone_file(package) if package.bare else _main_file(package)


def machine_of_objects(package: Package) -> Machine | None:
    """That of its first object file, which may be a member of a static archive."""
    for member, content in package.tree.files():
        with suppress(BadInputError):
            for _, each in archive.members(content) if is_archive(content) else [(member.path, content)]:
                if each.head(len(MAGIC)) == MAGIC and (machine := Elf(each).machine):
                    return machine
    return None


def _main_file(package: Package) -> tuple[str, Elf | None]:
    """The host file that the package is named after: a library with GPU code before others, then the largest."""
    ranked = []
    # Archives can be gigabytes, and never count.
    elves = {member.path for member, content in package.tree.files() if content.head(len(MAGIC)) == MAGIC}
    for file in classify(replace(package, tree=package.tree.only(elves))):
        # Damage is for the plan to report, unless the file is excluded.
        host = file.reading.inventory and file.reading.inventory.host
        if file.is_first_name and host and host.elf.is_linked:
            ranked.append(((file.has_code, bool(host.elf.soname), host.elf.span.size, file.path), host.elf))
    if not ranked:
        return "", None
    rank, elf = max(ranked, key=lambda pair: pair[0])
    return rank[-1], elf


def _lone_file(package: Package) -> tuple[str, Elf | None]:
    """With nothing to rank, the headers are enough."""
    ((member, content),) = package.tree.files()
    with suppress(BadInputError):
        if content.head(len(MAGIC)) == MAGIC and not read_loose(content) and (elf := Elf(content)).is_linked:
            return member.path, elf
    return member.path, None
