"""What GPU code one file holds, whatever kind of file it is."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from splitter.base import archive, limits
from splitter.base.span import Span
from splitter.containers import find, loose
from splitter.containers.model import Container, Kind
from splitter.deb.package import Package
from splitter.elf import code_objects, reader
from splitter.elf.host import Host, read_host
from splitter.gpu.targets import parse_target
from splitter.packs import format as pack_format
from splitter.packs.reader import Pack


@dataclass
class Inventory:
    span: Span
    # library, program, object, archive, container, code-object or pack
    kind: str
    # Those of the GPU sections, or of the whole of a loose file or a pack.
    containers: list[Container] = field(default_factory=list)
    # Those found in any other section, with its name.
    embedded: list[tuple[str, Container]] = field(default_factory=list)
    # The bytes set aside for `containers`, padding included, and how many of them could not be read.
    gpu_bytes: int = 0
    unknown_bytes: int = 0
    host: Host | None = None
    pack: Pack | None = None

    @property
    def all_containers(self) -> list[Container]:
        return [*self.containers, *(container for _, container in self.embedded)]

    @property
    def is_split(self) -> bool:
        return bool(self.host and self.host.descriptor)

    @property
    def has_code(self) -> bool:
        return any(container.code for container in self.all_containers)


@dataclass(frozen=True)
class ScannedFile:
    package: Package
    path: str
    inventory: Inventory

    @property
    def label(self) -> str:
        """The path as reports show it: as it was typed for a bare file, and otherwise within its package."""
        return self.package.origin if self.package.bare else self.path


def scan_package(package: Package, wanted: Callable[[str], bool] = lambda path: True) -> list[ScannedFile]:
    scanned = ((member.path, scan_file(content)) for member, content in package.files() if wanted(member.path))
    return [ScannedFile(package, path, inventory) for path, inventory in scanned if inventory]


def scan_file(span: Span, depth: int = 0) -> Inventory | None:
    """None for a file of a kind that never holds GPU code."""
    if container := loose.read_loose(span):
        return Inventory(span, "code-object", [_with_cubin_suffix(container)], gpu_bytes=span.size)
    head = span.head(8)
    if head.startswith(reader.MAGIC):
        return _scan_host(span)
    if head == archive.MAGIC:
        return _scan_archive(span, depth + 1)
    if head == pack_format.MAGIC:
        pack = Pack(span)
        return Inventory(span, "pack", list(map(pack.container, pack.index.pieces)), gpu_bytes=span.size, pack=pack)
    if find.read_container(span):
        containers, unknown = find.read_sequence(span)
        return Inventory(span, "container", containers, gpu_bytes=span.size, unknown_bytes=unknown)
    return None


def _with_cubin_suffix(container: Container) -> Container:
    (entry,) = container.entries
    if entry.kind is Kind.CUBIN and not entry.id.endswith("a") and code_objects.is_arch_specific(container.span):
        return replace(container, entries=(replace(entry, id=f"{entry.id}a", target=parse_target(f"{entry.id}a")),))
    return container


def _scan_host(span: Span) -> Inventory:
    host = read_host(span)
    return Inventory(
        span,
        "object" if not host.elf.is_linked else "program" if host.elf.is_program else "library",
        [container for section in host.gpu_sections for container in section.containers.values()],
        host.embedded,
        sum(section.size for section in host.gpu_sections),
        sum(section.unknown_bytes for section in host.gpu_sections),
        host,
    )


def _scan_archive(span: Span, depth: int) -> Inventory:
    limits.ARCHIVE_DEPTH.check(depth, span.name)
    whole = Inventory(span, "archive")
    for _, content in archive.members(span):
        if member := scan_file(content, depth):
            whole.containers += member.containers
            whole.embedded += member.embedded
            whole.gpu_bytes += member.gpu_bytes
            whole.unknown_bytes += member.unknown_bytes
            limits.FILE_ENTRIES.check(len(whole.containers) + len(whole.embedded), span.name)
    return whole
