"""What each file of a package is. Every command asks here, so that they agree on rules, links and damage."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from splitter.base.errors import BadInputError, UnreadError
from splitter.base.span import Span
from splitter.config.settings import Settings
from splitter.elf.host import Host
from splitter.package import Package
from splitter.scan.data_files import DataFile, by_name
from splitter.scan.inventory import Carrier, Inventory, take_inventory
from splitter.tree import Member, MemberType


class FileKind(Enum):
    # A library, a program, an object file or a static archive, with or without GPU code.
    HOST = auto()
    # Containers or a code object on their own, which no rule ties to a GPU.
    LOOSE_CODE = auto()
    # A file or a symlink that a rule ties to some GPUs, whatever it holds.
    GPU_DATA = auto()
    PLAIN = auto()
    # A split library or program, or a pack.
    SPLIT = auto()
    # It may hold GPU code, in a version or of a size that archsplit does not read.
    UNREAD = auto()
    DAMAGED = auto()


@dataclass(frozen=True)
class Reading:
    """What a file's bytes say, apart from its names."""

    kind: FileKind
    inventory: Inventory | None = None
    # Why it is unread or damaged.
    problem: BadInputError | None = None

    def require_sound(self) -> Inventory | None:
        """The inventory, or None for a plain file. Raises if the file is unread or damaged."""
        if self.problem:
            raise self.problem
        return self.inventory

    def require_host(self) -> Host | None:
        """Like `require_sound`, but None for all that is not one ELF file of host code."""
        inventory = self.require_sound()
        return inventory.host if inventory else None


@dataclass(frozen=True)
class ClassifiedFile:
    """One name of a file, or a symlink."""

    member: Member
    reading: Reading
    data: DataFile | None
    # It is to be passed on untouched, because a setting names it or another hard link to it.
    excluded: bool

    @property
    def path(self) -> str:
        return self.member.path

    @property
    def kind(self) -> FileKind:
        return FileKind.GPU_DATA if self.data else self.reading.kind

    @property
    def is_first_name(self) -> bool:
        """False for the further hard links to a file, whose code must not count again."""
        return self.member.inode == self.member.path

    @property
    def has_code(self) -> bool:
        return bool(self.reading.inventory and self.reading.inventory.has_code)


def classify(package: Package, settings: Settings | None = None) -> Iterator[ClassifiedFile]:
    """Each file and symlink, in the tree's order. What cannot be read is an answer, and is never raised.

    Without settings nothing is excluded, and nothing is per-GPU data.
    """
    settings = settings or Settings()
    members = [m for m in package.tree.members.values() if m.type in (MemberType.FILE, MemberType.SYMLINK)]
    excluded = {member.inode for member in members if settings.excludes(member.path)}
    # A lone file has no directory, and its name says nothing of where a library would look for it.
    rules = () if package.bare else settings.data
    readings: dict[str, Reading] = {}
    for member in members:
        if member.inode not in readings:
            readings[member.inode] = classify_bytes(member.content) if member.content else Reading(FileKind.PLAIN)
        yield ClassifiedFile(member, readings[member.inode], by_name(member.path, rules), member.inode in excluded)


def classify_bytes(span: Span) -> Reading:
    """For content without a place in a package, such as a member of an archive."""
    try:
        inventory = take_inventory(span)
    except BadInputError as error:
        return Reading(FileKind.UNREAD if isinstance(error, UnreadError) else FileKind.DAMAGED, problem=error)
    if not inventory:
        return Reading(FileKind.PLAIN)
    if inventory.is_split_output:
        return Reading(FileKind.SPLIT, inventory)
    is_loose = inventory.carrier in (Carrier.CONTAINER, Carrier.CODE_OBJECT)
    return Reading(FileKind.LOOSE_CODE if is_loose else FileKind.HOST, inventory)


def inventories(package: Package) -> Iterator[tuple[str, Inventory]]:
    """The path and the inventory of each file that can hold GPU code. Raises at one that is unread or damaged."""
    for file in classify(package):
        if file.is_first_name and (inventory := file.reading.require_sound()):
            yield file.path, inventory
