"""Deciding whether a host file can be hollowed, and which of its containers can leave."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from splitter.base.reasons import Reason, UnsplittableError
from splitter.base.span import align_up
from splitter.containers.model import Container
from splitter.elf.blobs import Blob
from splitter.elf.descriptor import WRAPPED_FORMATS
from splitter.elf.host import OFFLOAD_SECTION, GpuSection, Host
from splitter.elf.images import ImageTable
from splitter.elf.machines import Machine
from splitter.elf.pointers import pointers
from splitter.elf.reader import WORD, Elf, Section, string_at
from splitter.elf.wrappers import TILE_WRAPPERS, WRAPPER_SECTIONS

# glibc's `_init` calls this weak symbol before any constructor runs.
_HOOK = "__gmon_start__"
_ROOM_FOR_HEADERS = 256
# musl's names, of which the first is also Android's, and uClibc's.
_OTHER_LIBC = re.compile(r"libc\.so|libc\.musl-.*|ld-musl-.*|libc\.so\.[01]|libuClibc.*")


@dataclass(frozen=True)
class VacatedTail:
    """The end of a GPU section, and the containers that leave it, by address."""

    section: Section
    containers: dict[int, Container]
    # The bytes that the section gives up at its start, for more program headers.
    given_up: int = 0

    @cached_property
    def first(self) -> int:
        """The address of the first container that leaves."""
        return min(self.containers)

    @property
    def start(self) -> int:
        return align_up(self.first + self.given_up, WORD.size)

    def has(self, address: int) -> bool:
        return self.first <= address < self.section.end_address


@dataclass(frozen=True)
class Survey:
    """What the rewrite needs to know of a file that can be hollowed."""

    elf: Elf
    machine: Machine
    # The largest first.
    vacancies: Sequence[VacatedTail]
    # Those that lead into the vacancies. They lie in one segment, so the loader can take them for one.
    wrapper_sections: Sequence[Section]
    table: ImageTable | None
    blobs: Sequence[Blob]
    # The index in .dynsym of the symbol that becomes the loader's entry point. Programs can do without.
    hook: int | None
    # Why each of the other GPU sections stays, by its name.
    refusals: Mapping[str, UnsplittableError] = field(default_factory=dict)

    @property
    def wrapped(self) -> dict[int, Container]:
        """The containers that leave the GPU sections, by rising address."""
        found = {address: each for vacancy in self.vacancies for address, each in vacancy.containers.items()}
        return {address: found[address] for address in sorted(found)}

    @cached_property
    def containers(self) -> list[Container]:
        """All that leave, by container number."""
        return [*self.wrapped.values(), *(blob.container.in_place(blob.span) for blob in self.blobs)]


def survey(host: Host, blobs: Sequence[Blob] = (), to_prune: Sequence[GpuSection] | None = None) -> Survey:
    """Finds what can leave the file, with those blobs. Pruning names its sections, and needs no loader."""
    elf = host.elf
    if host.is_debug_file:
        raise UnsplittableError(Reason.DEBUG_FILE)
    if not elf.is_linked:
        raise UnsplittableError(Reason.OBJECT_FILE)
    if not elf.machine or not elf.machine.splittable:
        name = elf.machine.debian_name if elf.machine else elf.header.e_machine
        raise UnsplittableError(Reason.OTHER_MACHINE, machine=name)
    if not elf.dynamic_section or not elf.dynamic_symbols or not elf.needed:
        raise UnsplittableError(Reason.STATICALLY_LINKED)
    if to_prune is None and (libc := next(filter(_OTHER_LIBC.fullmatch, elf.needed), None)):
        raise UnsplittableError(Reason.OTHER_LIBC, libc=libc)
    if elf.has_appended_data:
        # It may be found from the file's end, from the end of the ELF, or at a stored offset. No cut keeps all three.
        raise UnsplittableError(Reason.APPENDED_DATA)

    vacancies, wrapper_sections, refusals = [], dict[int, Section](), {}
    for gpu in sorted(host.gpu_sections if to_prune is None else to_prune, key=lambda gpu: -gpu.size):
        try:
            own = _wrapper_sections(host, gpu, list(wrapper_sections.values()))
            vacancies.append(_vacancy(host, gpu, own))
            wrapper_sections |= {section.index: section for section in own}
        except UnsplittableError as refusal:
            refusals[gpu.section.name] = refusal
    if not vacancies and not blobs:
        raise next(iter(refusals.values()), UnsplittableError(Reason.NO_GPU_SECTION))
    table = host.image_table if any(each.section.name == OFFLOAD_SECTION for each in vacancies) else None
    hook = _hook(elf, elf.machine) if to_prune is None else None
    return Survey(elf, elf.machine, vacancies, list(wrapper_sections.values()), table, blobs, hook, refusals)


def _wrapper_sections(host: Host, gpu: GpuSection, earlier: Sequence[Section]) -> list[Section]:
    elf, name = host.elf, WRAPPER_SECTIONS.get(gpu.section.name)
    if not name:
        return []
    names = (name, TILE_WRAPPERS) if name.startswith(".nv") else (name,)
    found = [section for each in names if (section := elf.section(each)) and section.in_file]
    if not found:
        raise UnsplittableError(Reason.NO_WRAPPERS, wrappers=name)
    segment = elf.segment_at([*earlier, *found][0].sh_addr)
    return [section for section in found if elf.segment_at(section.sh_addr) is segment]


def _vacancy(host: Host, gpu: GpuSection, wrapper_sections: Sequence[Section]) -> VacatedTail:
    name = gpu.section.name
    if gpu.unknown_bytes:
        raise UnsplittableError(Reason.UNKNOWN_BYTES, section=name, size=gpu.unknown_bytes)
    if name == OFFLOAD_SECTION:
        if not host.image_table or not gpu.containers:
            raise UnsplittableError(Reason.EMPTY_CONTAINERS)
        # lld puts this section before the linker's tables, which then cannot slide.
        is_in_the_way = host.elf.dynamic_symbols and gpu.section.sh_offset < host.elf.dynamic_symbols.sh_offset
        vacancy = VacatedTail(gpu.section, gpu.containers, _ROOM_FOR_HEADERS if is_in_the_way else 0)
        expected = set(host.image_table.places)
    else:
        own = [w for w in host.wrappers if any(s.sh_addr <= w.place < s.end_address for s in wrapper_sections)]
        vacancy = VacatedTail(gpu.section, _movable(gpu, {wrapper.container for wrapper in own}))
        expected = {wrapper.place for wrapper in own if wrapper.container in vacancy.containers}
        if any(w.container in vacancy.containers and w.place not in expected for w in host.wrappers):
            raise UnsplittableError(Reason.STRAY_WRAPPER, wrappers=WRAPPER_SECTIONS[name], section=name)
    vacated = range(vacancy.first, gpu.section.end_address)
    for place, target in pointers(host.elf):
        if place in vacated or (target in vacated and place not in expected):
            raise UnsplittableError(Reason.STRAY_RELOCATION, place=place, section=name)
    return vacancy


def _movable(gpu: GpuSection, wrapped: set[int]) -> dict[int, Container]:
    """Code may reach a container without a wrapper by address, so it stays, and so does all before it."""
    movable: dict[int, Container] = {}
    for address, container in gpu.containers.items():
        if address in wrapped and container.format in WRAPPED_FORMATS:
            movable[address] = container
        else:
            movable.clear()
    if not movable:
        raise UnsplittableError(Reason.UNWRAPPED_END, section=gpu.section.name)
    return movable


def _hook(elf: Elf, machine: Machine) -> int | None:
    assert elf.dynamic_symbols
    referenced = {symbol for _, kind, symbol, _ in elf.relocations() if kind == machine.global_data}
    for index, symbol in enumerate(elf.symbols(elf.dynamic_symbols)):
        undefined = not symbol.section and not symbol.value
        if undefined and index in referenced and string_at(elf.dynamic_strings, symbol.name) == _HOOK:
            init = elf.section(".init")
            if init and elf.tags("DT_INIT") == [init.sh_addr]:
                return index
    if elf.is_program:
        return None
    raise UnsplittableError(Reason.NO_HOOK, hook=_HOOK)
