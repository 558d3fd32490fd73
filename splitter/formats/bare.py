"""Giving a lone file a place in a package."""

import posixpath
import re
from dataclasses import replace

from splitter.elf.reader import Elf
from splitter.package import Package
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
    """With a library or a program where it would be installed, and a symlink for its SONAME."""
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
