"""One file's GPU code, added up. A summary is plain data, and outlives the file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from splitter.base.scratch import Scratch
from splitter.containers.model import Container, Format
from splitter.elf.descriptor import Descriptor
from splitter.elf.needs import Needs, gpu_needs
from splitter.features.inspect.requirements import Requirement, requirements
from splitter.gpu.targets import Target
from splitter.package import Package
from splitter.scan.evidence import DataFile
from splitter.scan.inventory import CodeFileKind, Inventory
from splitter.scan.kernels import kernels_by_entry


class ByteClass(StrEnum):
    """Every byte of a file counts under one of these. The values are part of the JSON."""

    HOST = "host"
    CODE = "code"
    EMBEDDED = "embedded"
    OVERHEAD = "overhead"
    UNKNOWN = "unknown"


@dataclass
class TargetSummary:
    target: Target
    objects: int = 0
    stored_bytes: int = 0
    unpacked_bytes: int = 0
    kinds: set[str] = field(default_factory=set)
    versions: set[str] = field(default_factory=set)
    compression: set[str] = field(default_factory=set)
    # None unless they were asked for.
    kernels: set[str] | None = None


@dataclass(frozen=True)
class PackSummary:
    identity: bytes
    gpus: Sequence[str]


@dataclass(frozen=True)
class UnreadFile:
    """A file that may hold GPU code, or lead to some, which was not read."""

    label: str
    origin: str
    package: str | None
    cause: str

    @property
    def warning(self) -> str:
        return f"{f'{self.package}: ' if self.package else ''}{self.label} is not read: {self.cause}"


@dataclass(frozen=True)
class PerGpuFile:
    """A file that is proved to be some GPUs' own."""

    label: str
    origin: str
    package: str | None
    size: int
    data: DataFile
    has_code: bool


@dataclass(frozen=True)
class FileSummary:
    label: str
    # The input that it is in, and that one's name if it is a package.
    origin: str
    package: str | None
    size: int
    carrier: CodeFileKind
    architecture: str | None
    containers: int
    formats: frozenset[Format]
    targets: Sequence[TargetSummary]
    # The section of each container that lies outside the GPU sections.
    embedded_sections: Sequence[str]
    embedded_targets: Sequence[TargetSummary]
    shares: Mapping[ByteClass, int]
    requirements: Sequence[Requirement]
    needs: Needs | None
    descriptor: Descriptor | None
    pack: PackSummary | None
    # Where its code is, if kpack has split it.
    kpack_paths: Sequence[str] = ()

    @property
    def all_targets(self) -> list[TargetSummary]:
        return [*self.targets, *self.embedded_targets]

    @property
    def has_code(self) -> bool:
        """In itself, or in its packs."""
        return bool(self.all_targets or self.descriptor)


def summarise(package: Package, path: str, inventory: Inventory, kernel_scratch: Scratch | None) -> FileSummary:
    """What `inspect` says of one file. With scratch space it lists the kernels too."""
    targets = _by_target(inventory.containers, kernel_scratch)
    embedded = _by_target([container for _, container in inventory.embedded], kernel_scratch)
    elf, pack = inventory.host.elf if inventory.host else None, inventory.pack
    return FileSummary(
        label=package.label(path),
        origin=package.origin,
        package=package.name or None,
        size=inventory.span.size + _size_in_kpacks(inventory),
        carrier=inventory.carrier,
        architecture=elf.machine.debian_name if elf and elf.machine else None,
        containers=inventory.container_count,
        formats=frozenset(container.format for container in inventory.all_containers),
        targets=targets,
        embedded_sections=[section for section, _ in inventory.embedded],
        embedded_targets=embedded,
        shares=_shares(inventory, targets, embedded),
        requirements=requirements(inventory.all_containers),
        needs=gpu_needs(elf) if elf and elf.is_linked else None,
        descriptor=inventory.descriptor,
        pack=PackSummary(pack.index.identity, pack.index.gpus) if pack else None,
        kpack_paths=inventory.kpack.search_paths if inventory.kpack else (),
    )


def _size_in_kpacks(inventory: Inventory) -> int:
    """A library's code counts as part of it, wherever kpack has put that."""
    pieces = (each for each in inventory.containers if inventory.kpack and each.format is Format.KPACK)
    return sum(entry.size for piece in pieces for entry in piece.entries)


def _by_target(containers: Sequence[Container], kernel_scratch: Scratch | None) -> list[TargetSummary]:
    summaries: dict[Target, TargetSummary] = {}
    for container in containers:
        for entry in container.code:
            summary = summaries.get(entry.target) or summaries.setdefault(entry.target, TargetSummary(entry.target))
            summary.objects += 1
            summary.stored_bytes += container.stored_size(entry)
            summary.unpacked_bytes += entry.plain_size
            summary.kinds.add(entry.kind.value)
            summary.versions.update([entry.version] if entry.version else [])
            header = container.holder_of(entry).header
            codec = container.compression.codec if container.compression else header and header.codec
            summary.compression.update([codec] if codec else [])
        for entry, names in kernels_by_entry(container, container.code, kernel_scratch) if kernel_scratch else ():
            summary = summaries[entry.target]
            summary.kernels = summary.kernels or set()
            summary.kernels.update(names)
    return sorted(summaries.values(), key=lambda summary: summary.target.order)


def _shares(inventory: Inventory, targets: list[TargetSummary], embedded: list[TargetSummary]) -> dict[ByteClass, int]:
    set_aside = inventory.gpu_bytes + sum(container.span.size for _, container in inventory.embedded)
    code, embedded_code = (sum(summary.stored_bytes for summary in rows) for rows in (targets, embedded))
    return {
        ByteClass.HOST: inventory.span.size - set_aside,
        ByteClass.CODE: code,
        ByteClass.EMBEDDED: embedded_code,
        ByteClass.OVERHEAD: set_aside + _size_in_kpacks(inventory) - code - embedded_code - inventory.unknown_bytes,
        ByteClass.UNKNOWN: inventory.unknown_bytes,
    }
