"""Finding the GPU code of a library, a program or an object file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from splitter.base import limits
from splitter.base.span import Span
from splitter.containers import bundle, find, loose
from splitter.containers.model import Container, Format
from splitter.containers.placeholder import STUB_SECTION, ShardPromise, promises_in_note
from splitter.elf.code_objects import with_cubin_suffix
from splitter.elf.descriptor import Descriptor, find_descriptor
from splitter.elf.images import ImageTable, find_images, table_at
from splitter.elf.kpack import KpackReference, read_reference
from splitter.elf.reader import Elf, Section
from splitter.elf.reshape import original_name
from splitter.elf.wrappers import ALL_WRAPPER_SECTIONS, WRAPPER_SECTIONS, Wrapper, read_wrappers

# What nvcc compiles with -dc, for nvlink to read.
RELOCATABLE_SECTION = "__nv_relfatbin"
GPU_SECTIONS = tuple(WRAPPER_SECTIONS)
# It is a GPU section too where OpenMP's table leads to all that it holds.
OFFLOAD_SECTION = ".llvm.offloading"
_LONGEST_NOTE = 1 << 16
# Large, and never a home of GPU code.
_UNSEARCHED = (".debug", ".zdebug", ".gnu.lto_", ".eh_frame", bundle.decode_id(bundle.MAGIC))


@dataclass(frozen=True)
class GpuSection:
    """A section in which the compiler puts containers."""

    section: Section
    # By address; by offset within the section in an object file.
    containers: dict[int, Container]
    # Bytes that the containers, the zeros between them and other data take.
    size: int
    unknown_bytes: int


@dataclass(frozen=True)
class Host:
    """An ELF file of host code, and the GPU code that it has. Only a split one has a descriptor."""

    elf: Elf
    gpu_sections: list[GpuSection]
    # Containers and code objects in any other section, by its name.
    embedded: list[tuple[str, Container]]
    wrappers: list[Wrapper]
    descriptor: Descriptor | None
    image_table: ImageTable | None = None
    kpack: KpackReference | None = None

    @property
    def stub_note(self) -> list[str]:
        """Its words, of which there are none unless it is a stub that `compile --skip-others` has left."""
        section = self.elf.section(STUB_SECTION)
        return os.fsdecode(self.elf.content(section).head(_LONGEST_NOTE).rstrip(b"\0")).split() if section else []

    @property
    def skipped(self) -> list[ShardPromise]:
        return promises_in_note(self.stub_note)

    def gpu_section_at(self, address: int) -> str | None:
        """The name of the one that has a container at that address, or had one before a split."""
        earlier = (gpu.section for gpu in self.gpu_sections if gpu.section.sh_addr <= address)
        section = max(earlier, key=lambda each: each.sh_addr, default=None)
        return section.name if section else None

    @property
    def is_debug_file(self) -> bool:
        # ROCm's kpack also takes the GPU section out of the file, but leaves the code.
        return any(section.name in GPU_SECTIONS and not section.in_file for section in self.elf.sections) and not any(
            section.executable and section.in_file and section.sh_size for section in self.elf.sections
        )


def read_host(span: Span) -> Host:
    """Raises if the file is damaged, or if a wrapper leads to no container."""
    elf = Elf(span)
    _check_sections_are_disjoint(elf)
    descriptor_address, descriptor = find_descriptor(elf) or (-1, None)
    gpu_sections = [
        _read_gpu_section(elf, section, descriptor_address)
        for section in elf.sections
        if section.name in GPU_SECTIONS and section.in_file
    ]
    wrappers = [
        wrapper
        for section in elf.sections
        if elf.is_linked and section.name in ALL_WRAPPER_SECTIONS
        for wrapper in read_wrappers(elf, section)
    ]
    offload, table = _read_images(elf, descriptor, descriptor_address)
    gpu_sections += [offload] if offload else []
    wrappers += [Wrapper(table.rows, address) for address in offload.containers] if offload and table else []
    host = Host(
        elf, gpu_sections, list(_embedded(elf, bool(offload))), wrappers, descriptor, table, read_reference(elf)
    )
    _check_wrappers(host)
    return host


def data_spans(elf: Elf) -> Iterator[tuple[str, Span]]:
    """The named ranges of ordinary data, where strings may lie."""
    if not elf.sections:
        yield "(no section)", elf.span
    for section in elf.of_type("SHT_PROGBITS"):
        if section.loaded and not section.executable and section.name not in (*GPU_SECTIONS, OFFLOAD_SECTION):
            yield section.name, elf.content(section)


def _check_sections_are_disjoint(elf: Elf) -> None:
    """Otherwise a small file could have the same bytes read over and over, and counted twice."""
    end = 0
    for section in sorted((s for s in elf.sections if s.in_file and s.sh_size), key=lambda s: s.sh_offset):
        if section.sh_offset < end:
            raise elf.span.error(f"damaged ELF file: section {section.name} overlaps another")
        end = elf.content(section).end - elf.span.offset


def _read_gpu_section(elf: Elf, section: Section, descriptor_address: int) -> GpuSection:
    content = elf.content(section)
    if section.sh_addr <= descriptor_address < section.end_address:
        content = content.part(0, descriptor_address - section.sh_addr)
    containers, unknown = find.read_sequence(content.named(f"{content.name}: {section.name}"))
    by_address = {section.sh_addr + container.span.offset - content.offset: container for container in containers}
    return GpuSection(section, by_address, content.size, unknown)


def _read_images(
    elf: Elf, descriptor: Descriptor | None, descriptor_address: int
) -> tuple[GpuSection | None, ImageTable | None]:
    """OpenMP's section with its images as one container, and the table that leads to them."""
    section = elf.section(OFFLOAD_SECTION)
    if not section or not elf.is_linked or not section.loaded or not section.in_file:
        return None, None
    gpu = _read_gpu_section(elf, section, descriptor_address)
    if descriptor and any(descriptor.image_table):
        return gpu, table_at(elf, *descriptor.image_table)
    if gpu.unknown_bytes or any(each.format is not Format.OFFLOAD_BINARY for each in gpu.containers.values()):
        return None, None
    if not gpu.containers:
        # Pruning has left it no image.
        return replace(
            gpu, containers={section.sh_addr: Container(Format.OFFLOAD_BINARY, elf.content(section), ())}
        ), None
    table, images = find_images(elf, section, gpu.containers) or (None, None)
    return (replace(gpu, containers={min(gpu.containers): images}), table) if images else (None, None)


def _searched_spans(elf: Elf) -> Iterator[tuple[str, Span]]:
    if not elf.sections:
        yield "(no section)", elf.span
    for section in elf.of_type("SHT_PROGBITS"):
        if section.name not in (*GPU_SECTIONS, OFFLOAD_SECTION) and not section.name.startswith(_UNSEARCHED):
            yield original_name(section.name), elf.content(section)


def _embedded(elf: Elf, has_images: bool) -> Iterator[tuple[str, Container]]:
    for name, span in _searched_spans(elf):
        yield from ((name, with_cubin_suffix(container)) for container in find.search(span))
    for section in elf.sections:
        if section.name == OFFLOAD_SECTION and not has_images:
            yield from ((section.name, container) for container in find.read_sequence(elf.content(section))[0])

    # An object built with -fgpu-rdc has a section for each entry of its bundle.
    prefix = bundle.decode_id(bundle.MAGIC)
    for section in elf.sections:
        if section.name.startswith(prefix):
            limits.ID_LENGTH.check(len(section.name), elf.span.name)
            content = elf.content(section)
            entry = bundle.make_entry(section.name.removeprefix(prefix), 0, content.size, content.head(loose.HEAD_SIZE))
            container = Container(Format.BUNDLE_SECTIONS, content, (entry,))
            if container.code:
                yield section.name, container


def _check_wrappers(host: Host) -> None:
    known = {address for section in host.gpu_sections for address in section.containers}
    known.update(address for address, _ in (host.descriptor.slots if host.descriptor else ()))
    embedded = {container.span.offset for _, container in host.embedded}
    for wrapper in host.wrappers:
        if wrapper.container not in known and host.elf.at_address(wrapper.container).offset not in embedded:
            place = f"the wrapper at {wrapper.place - 8:#x} points at {wrapper.container:#x}"
            if _leads_to_unknown_data(host, wrapper):
                raise host.elf.span.unread(f"{place}, where there is no container in a known format")
            raise host.elf.span.error(f"damaged: {place}, where there is no container")


def _leads_to_unknown_data(host: Host, wrapper: Wrapper) -> bool:
    in_section = any(
        gpu.unknown_bytes and gpu.section.sh_addr <= wrapper.container < gpu.section.end_address
        for gpu in host.gpu_sections
    )
    return in_section and any(host.elf.at_address(wrapper.container).head(4))
