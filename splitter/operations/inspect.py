"""`archsplit inspect`: what GPU code each file holds, and what it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from splitter.base.output import Scratch
from splitter.containers.model import Container
from splitter.deb.package import Package, new_file
from splitter.elf.needs import Needs, gpu_needs
from splitter.gpu.targets import Target
from splitter.scan.inventory import Inventory, ScannedFile, scan_package
from splitter.scan.kernels import kernels_by_entry
from splitter.scan.requirements import Requirement, requirements
from splitter.scan.split_output import SplitOutput


@dataclass
class TargetSummary:
    target: Target
    objects: int = 0
    stored_bytes: int = 0
    unpacked_bytes: int = 0
    kinds: set[str] = field(default_factory=set)
    versions: set[str] = field(default_factory=set)
    compression: set[str] = field(default_factory=set)
    kernels: set[str] | None = None


@dataclass(frozen=True)
class FileSummary:
    file: ScannedFile
    targets: list[TargetSummary]
    embedded_targets: list[TargetSummary]
    # Every byte of the file under one of: host, code, embedded, overhead, unknown.
    layout: dict[str, int]
    requirements: list[Requirement]
    needs: Needs | None

    @property
    def has_code(self) -> bool:
        return self.file.inventory.has_code or self.file.inventory.is_split


def inspect(packages: Sequence[Package], kernel_scratch: Scratch | None = None) -> list[FileSummary]:
    """A summary of each file that holds GPU code or uses a GPU library. With scratch space it lists kernels."""
    summaries = [_summarise(file, kernel_scratch) for file in scan_all(packages)]
    return [s for s in summaries if s.has_code or (s.needs and (s.needs.linked or s.needs.likely))]


def scan_all(packages: Sequence[Package]) -> list[ScannedFile]:
    """Scans the packages. A split library that is given alone brings its packs along."""
    files = [file for package in packages for file in scan_package(package)]
    seen = {file.inventory.span for file in files}
    for file in list(files):
        host = file.inventory.host
        if file.package.bare and host and host.descriptor:
            for pack in SplitOutput(packages).pack_directory_of(host.descriptor, file.inventory.span).packs.values():
                if pack not in seen:
                    name = Path(pack.name).name
                    files += scan_package(Package(pack.name, {name: new_file(name, pack, 0)}, bare=True))
    return files


def _summarise(file: ScannedFile, kernel_scratch: Scratch | None) -> FileSummary:
    inventory = file.inventory
    targets = _by_target(inventory.containers, kernel_scratch)
    embedded = _by_target([container for _, container in inventory.embedded], kernel_scratch)
    needs = gpu_needs(inventory.host.elf) if inventory.host and inventory.host.elf.is_linked else None
    return FileSummary(
        file,
        targets,
        embedded,
        dict(_layout(inventory, targets, embedded)),
        requirements(inventory.all_containers),
        needs,
    )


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
            codec = container.compression.codec if container.compression else entry.header and entry.header.codec
            summary.compression.update([codec] if codec else [])
        for entry, names in kernels_by_entry(container, container.code, kernel_scratch) if kernel_scratch else ():
            summary = summaries[entry.target]
            summary.kernels = summary.kernels or set()
            summary.kernels.update(names)
    return sorted(summaries.values(), key=lambda summary: summary.target.order)


def _layout(
    inventory: Inventory, targets: list[TargetSummary], embedded: list[TargetSummary]
) -> Iterator[tuple[str, int]]:
    set_aside = inventory.gpu_bytes + sum(container.span.size for _, container in inventory.embedded)
    code, embedded_code = (sum(summary.stored_bytes for summary in rows) for rows in (targets, embedded))
    yield "host", inventory.span.size - set_aside
    yield "code", code
    yield "embedded", embedded_code
    yield "overhead", set_aside - code - embedded_code - inventory.unknown_bytes
    yield "unknown", inventory.unknown_bytes
