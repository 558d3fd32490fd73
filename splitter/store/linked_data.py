"""Data files that a family keeps at a path of its own, while the common package has a symlink at the old one.

The next unsplit version of the package then replaces only links, and needs no relation that could keep it back.
"""

import posixpath
from collections.abc import Mapping
from dataclasses import replace

from splitter.tree import FileTree, Member, MemberType

# From each file's original path to the one that it is stored at.
LinkedData = Mapping[str, str]


def link_to(path: str, stored: str, mtime: int) -> Member:
    """The symlink to a stored file. It is absolute only between top-level directories, as in Debian Policy 10.5."""
    same_top = path.partition("/")[0] == stored.partition("/")[0]
    target = posixpath.relpath(f"/{stored}", posixpath.dirname(f"/{path}")) if same_top else f"/{stored}"
    return Member(path, MemberType.SYMLINK, 0o777, mtime, link=target)


def is_link_to(member: Member | None, stored: str) -> bool:
    return bool(member and member.type is MemberType.SYMLINK and member.link_target == stored)


def moved(member: Member, paths: Mapping[str, str]) -> Member:
    """A file under its other path. Its hard links move with it."""
    return replace(member, path=paths[member.path], link=paths.get(member.link, member.link))


def at_original_paths(tree: FileTree, linked: LinkedData) -> FileTree:
    """A view for reading, in which the stored files stand where their links did."""
    if not linked:
        return tree
    members, originals = dict(tree.members), {stored: path for path, stored in linked.items()}
    for path, stored in linked.items():
        if is_link_to(members.get(path), stored):
            del members[path]
        if path not in members and stored in members and members[stored].content:
            members[path] = moved(members.pop(stored), originals)
    return FileTree(tree.origin, members)
