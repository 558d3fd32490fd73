"""A package in memory: its metadata, and where each file's bytes can be read."""

import os
import posixpath
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum

from splitter.base import limits
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.span import Span
from splitter.deb.control import Fields, format_control

CONTROL_DIRECTORY = "DEBIAN"
# For output that has no input to take a time from. Tools distrust times near 1970.
FIXED_TIME = 1735689600


class MemberType(Enum):
    FILE = tarfile.REGTYPE
    DIRECTORY = tarfile.DIRTYPE
    SYMLINK = tarfile.SYMTYPE
    FIFO = tarfile.FIFOTYPE
    CHARACTER_DEVICE = tarfile.CHRTYPE
    BLOCK_DEVICE = tarfile.BLKTYPE


@dataclass(frozen=True)
class Owner:
    uid: int = 0
    gid: int = 0
    user: str = "root"
    group: str = "root"


@dataclass(frozen=True)
class Member:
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

    @property
    def inode(self) -> str:
        """The same for all hard links of one file."""
        return self.link if self.content and self.link else self.path

    @property
    def link_target(self) -> str:
        """The path within the package that a symlink names."""
        return posixpath.normpath(posixpath.join("/", posixpath.dirname(self.path), self.link)).lstrip("/")


def new_file(path: str, content: Span | bytes, mtime: int, mode: int = 0o644) -> Member:
    span = content if isinstance(content, Span) else Span.of_bytes(content, path)
    return Member(path, MemberType.FILE, mode, mtime, content=span)


@dataclass
class Package:
    # How messages name the package: the path that it was read from.
    origin: str
    members: dict[str, Member] = field(default_factory=dict)
    # Empty for a plain directory or a bare file.
    fields: Fields = field(default_factory=Fields)
    control_files: dict[str, Member] = field(default_factory=dict)
    # Whether the input was a single file that is not a package.
    bare: bool = False
    download_size: int | None = None

    @property
    def name(self) -> str:
        return str(self.fields.get("Package", ""))

    @property
    def version(self) -> str:
        return str(self.fields.get("Version", ""))

    @property
    def newest_time(self) -> int:
        return max((member.mtime for member in self.members.values()), default=FIXED_TIME)

    def files(self) -> Iterator[tuple[Member, Span]]:
        """Each regular file once, under the first of its names."""
        for member in self.members.values():
            if member.content and member.inode == member.path:
                yield member, member.content

    def add(self, member: Member, like: "Package | None" = None) -> None:
        """Adds a member, and any directory above it that is missing: as `like` has it, or else a plain one."""
        if member.path in self.members:
            if member.type is self.members[member.path].type is MemberType.DIRECTORY:
                self.members[member.path] = member
                return
            raise BadInputError(self.origin, f"the path {member.path} is there twice")
        missing = []
        path = member.path
        while path and (path := posixpath.dirname(path)) not in self.members:
            missing.append(path)
        if member.path and path in self.members and self.members[path].type is not MemberType.DIRECTORY:
            raise BadInputError(self.origin, f"{member.path} lies under {path or '/'}, which is not a directory")
        for path in reversed(missing):
            model = like.members.get(path) if like else None
            self.members[path] = model or Member(path, MemberType.DIRECTORY, 0o755, member.mtime)
        self.members[member.path] = member
        limits.MEMBERS.check(len(self.members), self.origin)

    def conffiles(self) -> set[str]:
        listed = self.control_files.get("conffiles")
        lines = os.fsdecode(listed.content.read()).split("\n") if listed and listed.content else []
        return {line.strip().lstrip("/") for line in lines}

    def installed_kib(self) -> int:
        """Installed-Size as dpkg-gencontrol counts it, which includes DEBIAN/ as it is at that time."""
        early = [member for name, member in self.control_files.items() if name not in ("control", "md5sums")]
        sizes = {member.inode: _kib(member) for member in self.members.values()}
        return 1 + sum(sizes.values()) + sum(map(_kib, early))

    def write_control(self) -> None:
        """Brings Installed-Size and the control file up to date with the members and the fields."""
        description = self.fields.pop("Description", "")
        self.fields["Installed-Size"] = str(self.installed_kib())
        self.fields["Description"] = description
        self.control_files["control"] = new_file("control", format_control(self.fields).encode(), self.newest_time)


def _kib(member: Member) -> int:
    return -(-member.content.size // 1024) if member.content else 1


def in_archive_order(members: Iterable[Member]) -> list[Member]:
    """dpkg-deb's order, with symlinks last, and with each file's first name as the target of its hard links."""
    first_names: dict[str, str] = {}
    latest = source_date_epoch()
    ordered = []
    for member in sorted(members, key=lambda m: (m.type is MemberType.SYMLINK, os.fsencode(m.path).split(b"/"))):
        if member.content:
            first = first_names.setdefault(member.inode, member.path)
            member = replace(member, link="" if first == member.path else first)
        ordered.append(member if latest is None else replace(member, mtime=min(member.mtime, latest)))
    return ordered


def source_date_epoch() -> int | None:
    text = os.environ.get("SOURCE_DATE_EPOCH")
    if text and not (text.isascii() and text.isdigit()):
        raise ArchsplitError(f"SOURCE_DATE_EPOCH must be a number of seconds, not '{text}'")
    return int(text) if text else None


def safe_path(name: str, origin: str) -> str:
    """A member's name as a path that stays inside any directory that it is joined to."""
    limits.PATH_LENGTH.check(len(name), origin)
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise BadInputError(origin, f"the path {name} leads outside the package")
    if "\n" in name or "\0" in name or parts[:1] == [CONTROL_DIRECTORY]:
        raise BadInputError(origin, f"a package cannot hold the path {name}")
    return "/".join(parts)
