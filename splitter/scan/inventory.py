"""What GPU code one file holds, whatever kind of file it is."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from splitter.base import archive, limits
from splitter.base.errors import UnreadError
from splitter.base.span import Span
from splitter.containers import find, kpack
from splitter.containers.model import Container, Format
from splitter.containers.placeholder import ShardPromise
from splitter.elf import code_objects, reader
from splitter.elf.descriptor import Descriptor
from splitter.elf.host import Host, read_host
from splitter.elf.kpack import KpackReference
from splitter.elf.unread import unread_code
from splitter.scan import foreign
from splitter.store import pack_format
from splitter.store.pack_reader import Pack


class CodeFileKind(StrEnum):
    """The kinds of file that can hold GPU code. The values are part of the JSON."""

    LIBRARY = "library"
    PROGRAM = "program"
    OBJECT = "object"
    ARCHIVE = "archive"
    CONTAINER = "container"
    CODE_OBJECT = "code-object"
    PACK = "pack"
    KPACK = "kpack"

    @property
    def is_loose_code(self) -> bool:
        """Whether such a file has GPU code and no host code, and is not archsplit's own output."""
        return self in (CodeFileKind.CONTAINER, CodeFileKind.CODE_OBJECT, CodeFileKind.KPACK)


@dataclass
class Inventory:
    """The containers of one file."""

    span: Span
    carrier: CodeFileKind
    # Those of the GPU sections, or of the whole of a loose file or a pack.
    containers: list[Container] = field(default_factory=list)
    # Those found in any other section, with its name.
    embedded: list[tuple[str, Container]] = field(default_factory=list)
    # The bytes set aside for `containers`, padding included, and how many of them could not be read.
    gpu_bytes: int = 0
    unknown_bytes: int = 0
    host: Host | None = None
    pack: Pack | None = None
    # Those of an archive's members that have containers, which the lists above hold too.
    # Only their places are kept, because the section headers of a large archive take gigabytes.
    members: list[Span] = field(default_factory=list)
    # A sentence for any GPU code that it has and that could not be read.
    unread: list[str] = field(default_factory=list)
    # What its stubs, or it as a stub, leave to other shards.
    skipped: set[ShardPromise] = field(default_factory=set)
    # Of a kpack archive: the key of each of `containers`.
    keys: list[str] = field(default_factory=list)
    # Of a file that kpack has split, once scan/kpacks.py has followed it: `containers` are then the archives' pieces,
    # and this has the number of the container that each is a piece of.
    numbers: list[int] | None = None

    @property
    def all_containers(self) -> list[Container]:
        return [*self.containers, *(container for _, container in self.embedded)]

    def number_of(self, index: int) -> int:
        """The number that reports give to that one of `all_containers`, as they would before kpack's split."""
        if self.numbers is None:
            return index
        return self.numbers[index] if index < len(self.numbers) else index - len(self.numbers) + self.container_count

    @property
    def container_count(self) -> int:
        if self.host and self.host.kpack:
            return len(self.host.kpack.numbers) + sum(len(gpu.containers) for gpu in self.host.gpu_sections)
        return len(self.containers)

    def readable(self) -> "Inventory":
        """Itself. Raises if one of its compressed bundles is damaged before its last code object."""
        for container in self.all_containers:
            container.require_readable()
        return self

    def parts(self) -> Iterator["Inventory"]:
        """Each member that has containers, or else the file itself."""
        return filter(None, map(take_inventory, self.members)) if self.members else iter([self])

    @property
    def descriptor(self) -> Descriptor | None:
        """Only a split library or program has one."""
        return self.host.descriptor if self.host else None

    @property
    def kpack(self) -> KpackReference | None:
        """Only a library or a program that ROCm's kpack has split has one."""
        return self.host.kpack if self.host else None

    @property
    def is_split_output(self) -> bool:
        return bool(self.descriptor or self.pack)

    @property
    def code_size(self) -> int:
        """The bytes that its code objects take in it."""
        return sum(container.stored_size(entry) for container in self.all_containers for entry in container.code)

    @property
    def has_code(self) -> bool:
        return any(container.code for container in self.all_containers)


def take_inventory(span: Span, depth: int = 0) -> Inventory | None:
    """Lists the GPU code in a file. None for one of a kind that never holds any."""
    if found := find.read_file(span):
        containers, unknown = list(map(code_objects.with_cubin_suffix, found[0])), found[1]
        carrier = CodeFileKind.CODE_OBJECT if containers[0].format is Format.LOOSE else CodeFileKind.CONTAINER
        return Inventory(span, carrier, containers, gpu_bytes=span.size, unknown_bytes=unknown).readable()
    head = span.head(8)
    if head.startswith(reader.MAGIC):
        return _scan_host(span)
    if head == archive.MAGIC:
        return _scan_archive(span, depth + 1)
    if head == pack_format.MAGIC:
        pack = Pack(span)
        containers = [each.inner or each for each in map(pack.container, pack.index.pieces)]
        return Inventory(span, CodeFileKind.PACK, containers, gpu_bytes=span.size, pack=pack).readable()
    if head.startswith(kpack.MAGIC):
        by_key = kpack.read_kpack(span)
        return Inventory(span, CodeFileKind.KPACK, list(by_key.values()), gpu_bytes=span.size, keys=list(by_key))
    if cause := foreign.why_unread(span):
        raise span.unread(cause)
    return None


def _host_carrier(host: Host) -> CodeFileKind:
    if not host.elf.is_linked:
        return CodeFileKind.OBJECT
    return CodeFileKind.PROGRAM if host.elf.is_program else CodeFileKind.LIBRARY


def _scan_host(span: Span) -> Inventory:
    host = read_host(span)
    return Inventory(
        span,
        _host_carrier(host),
        [container for section in host.gpu_sections for container in section.containers.values()],
        host.embedded,
        sum(section.size for section in host.gpu_sections),
        sum(section.unknown_bytes for section in host.gpu_sections),
        host,
        unread=list(unread_code(host)),
        skipped=set(host.skipped),
    )


def _scan_archive(span: Span, depth: int) -> Inventory:
    limits.ARCHIVE_DEPTH.check(depth, span.name)
    whole = Inventory(span, CodeFileKind.ARCHIVE)
    for name, content in archive.members(span):
        try:
            member = take_inventory(content, depth)
        except UnreadError as error:
            whole.unread.append(f"its member {name}: {error.cause}")
            continue
        if member:
            whole.unread += (f"its member {name}: {cause}" for cause in member.unread)
            whole.members += member.members or ([content] if member.all_containers else [])
            whole.skipped |= member.skipped
            whole.containers += member.containers
            whole.embedded += member.embedded
            whole.gpu_bytes += member.gpu_bytes
            whole.unknown_bytes += member.unknown_bytes
            limits.FILE_ENTRIES.check(len(whole.containers) + len(whole.embedded), span.name)
    return whole
