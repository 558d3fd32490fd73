"""Paths, links, modes and owners, and where each file's bytes can be read. It knows no package format."""

import os
import posixpath
import stat
import tarfile
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from splitter.base import limits
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.span import Span, same_bytes

# For output that has no input to take a time from. Tools distrust times near 1970.
FIXED_TIME = 1735689600
SET_ID = stat.S_ISUID | stat.S_ISGID
# As many as Linux follows in one path.
MOST_LINKS = 40


class MemberType(Enum):
    FILE = tarfile.REGTYPE
    DIRECTORY = tarfile.DIRTYPE
    SYMLINK = tarfile.SYMTYPE
    FIFO = tarfile.FIFOTYPE
    CHARACTER_DEVICE = tarfile.CHRTYPE
    BLOCK_DEVICE = tarfile.BLKTYPE


# By the bits of a file's mode that give its type.
FILE_TYPES = {
    stat.S_IFREG: MemberType.FILE,
    stat.S_IFDIR: MemberType.DIRECTORY,
    stat.S_IFLNK: MemberType.SYMLINK,
    stat.S_IFIFO: MemberType.FIFO,
    stat.S_IFCHR: MemberType.CHARACTER_DEVICE,
    stat.S_IFBLK: MemberType.BLOCK_DEVICE,
}
TYPE_BITS = {member_type: bits for bits, member_type in FILE_TYPES.items()}


@dataclass(frozen=True)
class Owner:
    uid: int = 0
    gid: int = 0
    user: str = "root"
    group: str = "root"


@dataclass(frozen=True)
class Packing:
    """How an archive held a file. While the file still has the bytes `plain`, it need not be compressed again."""

    plain: Span
    packed: Span
    method: int
    crc: int


@dataclass(frozen=True)
class Member:
    """One name in a tree."""

    # Relative and normalised; the root directory is "".
    path: str
    type: MemberType
    mode: int
    mtime: int
    owner: Owner = field(default_factory=Owner)
    content: Span | None = None
    # A symlink's target. For a file, the path of the first name of which this is a hard link.
    link: str = ""
    device: tuple[int, int] = (0, 0)
    # These two are known only of what was read from a directory. In `owner`, whoever built that stands for root.
    owner_on_disk: tuple[int, int] | None = None
    capabilities: bytes = b""
    packing: Packing | None = None
    # What only its package's format reads, such as the flags of a configuration file. None for the usual ones.
    attributes: object = None
    # A directory that is there only because of what it holds.
    is_implied: bool = field(default=False, compare=False)

    @property
    def is_privileged(self) -> bool:
        """Whether running it gives a user more rights."""
        return self.type is MemberType.FILE and bool(self.mode & SET_ID or self.capabilities)

    @property
    def inode(self) -> str:
        """The same for all hard links of one file."""
        return self.link if self.link and self.type is MemberType.FILE else self.path

    @property
    def link_target(self) -> str:
        """The path within the tree that a symlink names."""
        return posixpath.normpath(posixpath.join("/", posixpath.dirname(self.path), self.link)).lstrip("/")

    @property
    def is_build_id_link(self) -> bool:
        """Only debuggers follow such a link, so it is no reason to keep its target."""
        return self.type is MemberType.SYMLINK and "/.build-id/" in self.path

    @property
    def disk_size(self) -> int:
        """In bytes, but counted in whole KiB, and as one for anything but a file."""
        return limits.KIB * (-(-self.content.size // limits.KIB) if self.content else 1)


def same_member(first: Member, second: Member) -> bool:
    """Whatever their times. Any two directories are the same."""
    if first.type is second.type is MemberType.DIRECTORY:
        return True
    if (first.type, first.mode, first.owner, first.link) != (second.type, second.mode, second.owner, second.link):
        return False
    if (first.capabilities, first.attributes) != (second.capabilities, second.attributes):
        return False
    return not first.content or not second.content or same_bytes(first.content, second.content)


def new_file(path: str, content: Span | bytes, mtime: int, mode: int = 0o644) -> Member:
    span = content if isinstance(content, Span) else Span.of_bytes(content, path)
    return Member(path, MemberType.FILE, mode, mtime, content=span)


def new_directory(path: str, mtime: int) -> Member:
    return Member(path, MemberType.DIRECTORY, 0o755, mtime)


@dataclass
class FileTree:
    """Members by path. `add` sees to it that each has its directories, and that none lies under a link."""

    # How messages name the tree: the path that it was read from.
    origin: str
    members: dict[str, Member] = field(default_factory=dict)

    @property
    def newest_time(self) -> int:
        return max((member.mtime for member in self.members.values()), default=FIXED_TIME)

    @property
    def disk_size(self) -> int:
        """Hard links count once."""
        return sum({member.inode: member.disk_size for member in self.members.values()}.values())

    def files(self) -> Iterator[tuple[Member, Span]]:
        """Each regular file once, under the first of its names."""
        for member in self.members.values():
            if member.content and member.inode == member.path:
                yield member, member.content

    def leaves(self) -> Iterator[Member]:
        """All but the directories that hold something, which go wherever their contents go."""
        parents = {posixpath.dirname(path) for path in self.members}
        for path, member in self.members.items():
            if member.type is not MemberType.DIRECTORY or path not in parents:
                yield member

    def resolve(self, path: str) -> Member | None:
        """What the path leads to if the tree is the root. None if that is nothing, or lies outside."""
        pending, here, hops = path.split("/")[::-1], "", 0
        while pending:
            name = pending.pop()
            if name == ".." and not here:
                return None
            step = (
                posixpath.dirname(here) if name == ".." else here if name in ("", ".") else posixpath.join(here, name)
            )
            member = self.members.get(step)
            if member and member.type is MemberType.SYMLINK:
                hops += 1
                if hops > MOST_LINKS:
                    return None
                pending += member.link.split("/")[::-1]
                here = "" if member.link.startswith("/") else here
            else:
                here = step
        return self.members.get(here)

    def add(self, member: Member, like: "FileTree | None" = None) -> None:
        """Adds a member, and any directory above it that is missing: as `like` has it, or else a plain one."""
        if member.path in self.members:
            if member.type is self.members[member.path].type is MemberType.DIRECTORY:
                self.members[member.path] = member
                return
            raise BadInputError(self.origin, f"the path {member.path} is there twice")
        if member.path:
            self.add_parents(member.path, member.mtime, like)
        self.members[member.path] = member
        limits.MEMBERS.check(len(self.members), self.origin)

    def add_parents(self, path: str, mtime: int, like: "FileTree | None" = None) -> None:
        """Adds the directories that a member at `path` would need."""
        missing = []
        parent = path
        while parent and (parent := posixpath.dirname(parent)) not in self.members:
            missing.append(parent)
        if parent in self.members and self.members[parent].type is not MemberType.DIRECTORY:
            raise BadInputError(self.origin, f"{path} lies under {parent or '/'}, which is not a directory")
        for parent in reversed(missing):
            model = like.members.get(parent) if like else None
            if model and model.type is not MemberType.DIRECTORY:
                raise BadInputError(self.origin, f"{path} lies under {parent}, which is not a directory")
            self.members[parent] = model or replace(new_directory(parent, mtime), is_implied=True)

    def with_metadata(self, directory: str, files: Mapping[str, Member]) -> "FileTree":
        """A copy that also has those files, below that directory."""
        whole = FileTree(self.origin, dict(self.members))
        if files and directory not in whole.members:
            whole.add(new_directory(directory, self.newest_time))
        for name, member in files.items():
            whole.add(replace(member, path=posixpath.join(directory, name)))
        return whole

    def with_contents(self, contents: Mapping[str, Span]) -> "FileTree":
        """A copy in which some files, given by their first names, have other bytes under all their names."""
        members = {
            path: replace(member, content=contents[member.inode]) if member.inode in contents else member
            for path, member in self.members.items()
        }
        return FileTree(self.origin, members)

    def only(self, paths: Container[str]) -> "FileTree":
        """A view for reading, which need not have the directories above those paths."""
        return FileTree(self.origin, {path: member for path, member in self.members.items() if path in paths})


def in_archive_order(members: Iterable[Member]) -> list[Member]:
    """The order of all output: by name, with symlinks last, and each file's first name as its hard links' target.

    Times are capped by SOURCE_DATE_EPOCH.
    """
    first_names: dict[str, str] = {}
    latest = source_date_epoch()
    ordered = []
    for member in sorted(members, key=lambda m: (m.type is MemberType.SYMLINK, os.fsencode(m.path).split(b"/"))):
        if member.content:
            first = first_names.setdefault(member.inode, member.path)
            link = "" if first == member.path else first
            member = member if link == member.link else replace(member, link=link)
        ordered.append(member if latest is None else replace(member, mtime=min(member.mtime, latest)))
    return ordered


def source_date_epoch() -> int | None:
    """The latest time that output may have. None if the variable is not set."""
    text = os.environ.get("SOURCE_DATE_EPOCH")
    if text and not (text.isascii() and text.isdigit()):
        raise ArchsplitError(f"SOURCE_DATE_EPOCH must be a number of seconds, not '{text}'")
    return int(text) if text else None


def paths_under(ordered: Sequence[str], directory: str) -> Sequence[str]:
    """Those of the sorted paths that lie in the directory, at any depth."""
    # "0" is the character after "/".
    return ordered[bisect_left(ordered, f"{directory}/") : bisect_left(ordered, f"{directory}0")]


def safe_path(name: str, origin: str) -> str:
    """A member's name as a path that stays inside any directory that it is joined to."""
    limits.PATH_LENGTH.check(len(name), origin)
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise BadInputError(origin, f"the path {name} leads outside the package")
    if "\n" in name or "\0" in name:
        raise BadInputError(origin, f"a package cannot hold the path {name}")
    return "/".join(parts)
