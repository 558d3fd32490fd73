"""What each file of a package is. Every command asks here, so that they agree on rules, links and damage."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import TypeVar

from splitter.base import limits
from splitter.base.errors import BadInputError, ChangedError, UnreadError
from splitter.base.scratch import Scratch
from splitter.base.span import Span
from splitter.base.workers import Workers
from splitter.config.data_rules import gpu_in
from splitter.config.settings import Settings
from splitter.containers import bundle, find, kpack, loose
from splitter.elf.host import Host
from splitter.package import Package
from splitter.scan import foreign, packed
from splitter.scan.evidence import DataFile, Ground, evidence_for, evidence_for_directory, is_named_like_code
from splitter.scan.inventory import Inventory, take_inventory
from splitter.tree import Member, MemberType, new_file

Result = TypeVar("Result")
_LIBRARY_NAME = re.compile(r"\.(?:a|so(?:\.[0-9][\w.]*)?)$")


class FileKind(Enum):
    # A library, a program, an object file or a static archive, with or without GPU code.
    HOST = auto()
    # Containers or a code object on their own.
    LOOSE_CODE = auto()
    # A file or a symlink that is proved to be some GPUs' own, whatever it holds.
    GPU_DATA = auto()
    PLAIN = auto()
    # A split library or program, or a pack.
    SPLIT = auto()
    # A wheel, a zip or tar file or a compressed file, whose contents are classified in their turn.
    PACKED = auto()
    # It may hold GPU code, in a format, in a version or of a size that archsplit does not read.
    UNREAD = auto()
    DAMAGED = auto()


@dataclass(frozen=True)
class Reading:
    """What a file's bytes say, apart from its names."""

    kind: FileKind
    inventory: Inventory | None = None
    # Why it is unread or damaged.
    problem: BadInputError | None = None
    # The bytes of a plain file.
    content: Span | None = None
    # It is damaged, and is a file of GPU code rather than a library. Test suites ship such files on purpose.
    is_cut_code: bool = False

    @property
    def unread(self) -> list[str]:
        """A sentence for all of it, or for each part, that may be GPU code and was not read."""
        if self.problem and (self.kind is FileKind.UNREAD or self.is_cut_code):
            return [self.problem.cause]
        return self.inventory.unread if self.inventory else []

    def unless_damaged(self) -> Inventory | None:
        """The inventory, or None for a file that is plain or unread. Raises if it is a damaged library."""
        return None if self.kind is FileKind.UNREAD or self.is_cut_code else self.require_sound()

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
    # Whose it is or seems to be. See `data`.
    evidence: DataFile | None
    # It is to be passed on untouched, because a setting names it or another hard link to it.
    excluded: bool
    # For a symlink or a compressed file: what a program finds that opens it. None if that is nothing.
    leads_to: Reading | None = None
    # For a file that is no member of the package: the archive that it is in, or the link that leads out to it.
    holder: str | None = None
    # For a symlink that was not followed, and may lead to GPU code: why not.
    unfollowed: str | None = None

    @property
    def path(self) -> str:
        return self.member.path

    @property
    def data(self) -> DataFile | None:
        """Whose it is, if that is proved."""
        return self.evidence if self.evidence and self.evidence.ground is not Ground.NONE else None

    @property
    def code(self) -> Inventory | None:
        """What a program finds that opens it."""
        return (self.leads_to or self.reading).inventory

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


def classify(
    package: Package, settings: Settings | None = None, scratch: Scratch | None = None
) -> Iterator[ClassifiedFile]:
    """Each file and symlink, in the tree's order. What cannot be read is an answer, and is never raised.

    Without settings nothing is excluded, and nothing is per-GPU data. With scratch space, each archive is followed
    by what it holds, and each link that leaves a directory by what it leads to.
    """
    return _Classifier(package, settings, scratch, 0).files()


class _Classifier:
    def __init__(self, package: Package, settings: Settings | None, scratch: Scratch | None, depth: int) -> None:
        self._package, self._settings, self._scratch, self._depth = package, settings, scratch, depth
        self._readings: dict[str | Path, Reading] = {}
        self._root = os.path.realpath(package.root).lstrip("/") if package.root else ""

    def files(self) -> Iterator[ClassifiedFile]:
        members = [m for m in self._package.tree.members.values() if m.type in (MemberType.FILE, MemberType.SYMLINK)]
        excluded = {member.inode for member in members if self._settings and self._settings.excludes(member.path)}
        for member in members:
            try:
                file = ClassifiedFile(member, self._reading_of(member), None, member.inode in excluded)
                yield from list(self._follow(file) if member.type is MemberType.SYMLINK else self._open(file))
            except (ChangedError, OSError) as error:
                if not self._package.is_live:
                    raise
                cause = error.strerror if isinstance(error, OSError) else "another program is writing to it"
                problem = BadInputError(member.path, str(cause))
                yield ClassifiedFile(member, Reading(FileKind.UNREAD, problem=problem), None, member.inode in excluded)

    def _reading_of(self, member: Member) -> Reading:
        if member.inode not in self._readings:
            self._readings[member.inode] = classify_bytes(member.content) if member.content else Reading(FileKind.PLAIN)
        return self._readings[member.inode]

    def _with_evidence(self, file: ClassifiedFile) -> ClassifiedFile:
        # A lone file is what was asked about, and has no directory in which a library would look for it.
        if not self._settings or self._package.bare:
            return file
        return replace(file, evidence=evidence_for(file.path, file.code, self._settings.data, self._root))

    def _follow(self, link: ClassifiedFile) -> Iterator[ClassifiedFile]:
        tree, root = self._package.tree, self._package.root if self._scratch else None
        inside = tree.resolve(link.path)
        outside = Path(os.path.realpath(root / link.path)) if root and not inside else None
        if root and outside and outside.is_relative_to(root.resolve()):
            # It names the tree's own place on this machine, as links in Nix's store do.
            inside = tree.members.get(str(outside.relative_to(root.resolve())))
        if inside:
            link = replace(link, leads_to=self._reading_of(inside))
            if inside.type is MemberType.DIRECTORY and self._settings:
                yield replace(link, evidence=evidence_for_directory(link.path, self._settings.data, self._root))
            else:
                yield self._with_evidence(link)
            return
        if not outside or not os.path.isfile(outside) or not os.access(outside, os.R_OK):
            yield self._with_evidence(replace(link, unfollowed=_why_unfollowed(link.member, outside)))
            return
        content = Span.of_file(outside, f"{root}/{link.path}")
        is_new = outside not in self._readings
        if is_new:
            self._readings[outside] = classify_bytes(content)
        link = self._with_evidence(replace(link, leads_to=self._readings[outside]))
        # What it leads to is not the input's, so only the link's own name can make it some GPU's.
        link = link if gpu_in(link.path) or (link.data and link.data.rule.gpus) else replace(link, evidence=None)
        yield link
        if is_new and not link.data:
            member = new_file(link.path, content, link.member.mtime)
            yield from self._open(
                _held(ClassifiedFile(member, self._readings[outside], None, link.excluded), link.path)
            )

    def _open(self, file: ClassifiedFile) -> Iterator[ClassifiedFile]:
        content, scratch = file.member.content, self._scratch
        if file.reading.kind is not FileKind.PACKED or not content or not scratch or file.excluded:
            yield file if file.holder else self._with_evidence(file)
            return
        try:
            limits.ARCHIVE_DEPTH.check(self._depth + 1, content.name)
            package = Package(self._package.format, packed.unpack(content, scratch, only_code=True))
        except BadInputError as error:
            # Packages hold broken archives on purpose, as test data, so that must not stop the rest.
            yield self._with_evidence(replace(file, reading=Reading(FileKind.UNREAD, problem=error)))
            return
        inner = list(_Classifier(package, self._settings, scratch, self._depth + 1).files())
        if packed.is_one_file(content):
            file = replace(file, leads_to=inner[0].reading)
        yield file if file.holder else self._with_evidence(file)
        for each in inner if file.is_first_name else ():
            member = each.member
            link = f"{file.path}/{member.link}" if member.inode != member.path else member.link
            yield _held(replace(each, member=replace(member, path=f"{file.path}/{member.path}", link=link)), file.path)


def _held(file: ClassifiedFile, holder: str) -> ClassifiedFile:
    """Its damage is not the package's own, and so stops no command."""
    is_damaged = file.reading.kind is FileKind.DAMAGED
    return replace(
        file, holder=holder, reading=replace(file.reading, kind=FileKind.UNREAD) if is_damaged else file.reading
    )


def _why_unfollowed(link: Member, outside: Path | None) -> str | None:
    if outside and os.path.isdir(outside):
        return f"it is a link to the directory {outside}, outside the input"
    if outside and os.path.isfile(outside):
        return f"it is a link to {outside}, which may not be read"
    if _LIBRARY_NAME.search(link.path) or is_named_like_code(link.path):
        return f"it is a link to {link.link}, which is not in the input"
    return None


def classify_bytes(span: Span) -> Reading:
    """What some content is that has no place in a package, such as a member of an archive."""
    return span.known if isinstance(span.known, Reading) else _read(span)


def read_ahead(
    files: Iterable[Span], workers: Workers, also: Callable[[Inventory], Result | None] = lambda inventory: None
) -> dict[Span, Result]:
    """Reads the files on every core, so that classifying them later costs nothing.

    Returns what `also` has made of each inventory meanwhile. Errors are left for whoever then asks about that file.
    """

    def read(file: Span) -> tuple[Reading, Result | None] | None:
        with suppress(ChangedError, OSError):
            # With a span of its own, so that the file's does not refer to itself.
            reading = _read(file.named(file.name))
            with suppress(BadInputError):
                return reading, also(reading.inventory) if reading.inventory else None
            return reading, None
        return None

    unread, results = list({id(file): file for file in files if not file.known}.values()), dict[Span, Result]()
    for file, found in zip(unread, workers.map_apart("Scanning", read, unread, lambda file: file.size), strict=True):
        if found:
            file.known = found[0]
            results |= {} if found[1] is None else {file: found[1]}
    return results


def contents_of(*packages: Package) -> Iterator[Span]:
    return (content for package in packages for _, content in package.tree.files())


def _read(span: Span) -> Reading:
    if packed.is_packed(span):
        return Reading(FileKind.PACKED)
    try:
        inventory = take_inventory(span)
    except BadInputError as error:
        is_code = bool(loose.read_loose(span)) or span.head(len(bundle.MAGIC)).startswith((*find.MAGICS, kpack.MAGIC))
        # Most broken ELF files are test data and have nothing to do with GPUs, so they stop no command.
        if isinstance(error, UnreadError) or not (is_code or foreign.shows_gpu_code(span)):
            return Reading(FileKind.UNREAD, problem=error)
        return Reading(FileKind.DAMAGED, problem=error, is_cut_code=is_code)
    if not inventory:
        return Reading(FileKind.PLAIN, content=span)
    if inventory.is_split_output:
        return Reading(FileKind.SPLIT, inventory)
    is_loose = inventory.carrier.is_loose_code
    return Reading(FileKind.LOOSE_CODE if is_loose else FileKind.HOST, inventory)


def require_readable(package: Package, file: ClassifiedFile) -> Inventory | None:
    """Raises if the file is damaged. One that is unread stops nothing, unless it is the whole input."""
    return file.reading.require_sound() if package.bare and not file.holder else file.reading.unless_damaged()


def inventories(package: Package) -> Iterator[tuple[str, Inventory]]:
    """The path and the inventory of each of its own files that can hold GPU code, and that archsplit reads."""
    for file in classify(package):
        if file.is_first_name and (inventory := require_readable(package, file)):
            yield file.path, inventory
