"""Deciding whether a host file can be hollowed, and which of its containers can leave."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from splitter.base.reasons import Reason, UnsplittableError
from splitter.base.span import align_up
from splitter.containers.model import Container
from splitter.elf import descriptor
from splitter.elf.host import GpuSection, Host
from splitter.elf.machines import Machine
from splitter.elf.reader import WORD, Elf, Section, string_at
from splitter.elf.wrappers import TILE_WRAPPERS, WRAPPER_SECTIONS

# glibc's `_init` calls this weak symbol before any constructor runs.
_HOOK = "__gmon_start__"
# musl's names, of which the first is also Android's, and uClibc's.
_OTHER_LIBC = re.compile(r"libc\.so|libc\.musl-.*|ld-musl-.*|libc\.so\.[01]|libuClibc.*")


@dataclass(frozen=True)
class Survey:
    """What the rewrite needs to know of a file that can be hollowed."""

    elf: Elf
    machine: Machine
    section: Section
    wrappers: Section
    # The containers that leave, by address. They fill the section from `start` to its end.
    containers: dict[int, Container]
    start: int
    # The index in .dynsym of the symbol that becomes the loader's entry point. Programs can do without.
    hook: int | None


def survey(host: Host, to_prune: GpuSection | None = None) -> Survey:
    """Pruning takes one section at a time, and needs no hook."""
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
    if not to_prune and (libc := next(filter(_OTHER_LIBC.fullmatch, elf.needed), None)):
        raise UnsplittableError(Reason.OTHER_LIBC, libc=libc)
    sections = [section for section in host.gpu_sections if section.section.name in WRAPPER_SECTIONS]
    if not sections:
        raise UnsplittableError(Reason.NO_GPU_SECTION)

    # The file can be cut in one place only.
    gpu = to_prune or max(sections, key=lambda section: section.size)
    wrapper_name = WRAPPER_SECTIONS[gpu.section.name]
    wrappers = elf.section(wrapper_name)
    if not wrappers:
        raise UnsplittableError(Reason.NO_WRAPPERS, wrappers=wrapper_name)
    if gpu.section.name == ".nv_fatbin":
        wrappers = _with_tile_wrappers(elf, wrappers)
    if gpu.unknown_bytes:
        raise UnsplittableError(Reason.UNKNOWN_BYTES, section=gpu.section.name, size=gpu.unknown_bytes)
    places = range(wrappers.sh_addr, wrappers.end_address)
    containers = _movable(gpu, {wrapper.container for wrapper in host.wrappers if wrapper.place in places})
    start = align_up(min(containers), WORD.size)
    if any(wrapper.container in containers and wrapper.place not in places for wrapper in host.wrappers):
        raise UnsplittableError(Reason.STRAY_WRAPPER, wrappers=wrapper_name, section=gpu.section.name)
    return Survey(
        elf, elf.machine, gpu.section, wrappers, containers, start, None if to_prune else _hook(elf, elf.machine)
    )


def _with_tile_wrappers(elf: Elf, wrappers: Section) -> Section:
    """Linkers put the two sections side by side, so the loader can take them for one."""
    tile = elf.section(TILE_WRAPPERS)
    if not tile or not tile.in_file:
        return wrappers
    first, second = sorted((wrappers, tile), key=lambda section: section.sh_addr)
    if not 0 <= second.sh_addr - first.end_address < WORD.size:
        return wrappers
    return replace(first, sh_size=second.end_address - first.sh_addr)


def _movable(gpu: GpuSection, wrapped: set[int]) -> dict[int, Container]:
    """Code may reach a container without a wrapper by address, so it stays, and so does all before it."""
    movable: dict[int, Container] = {}
    for address, container in gpu.containers.items():
        if address in wrapped and container.format in descriptor.FORMATS.values():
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


def pointers(elf: Elf, machine: Machine) -> Iterator[tuple[int, int]]:
    """The place and the target of each relocation that points into the file itself."""
    assert elf.dynamic_symbols
    values = [symbol.value if symbol.section else None for symbol in elf.symbols(elf.dynamic_symbols)]
    for place, kind, symbol, addend in elf.relocations():
        if kind == machine.relative:
            yield place, addend
        elif kind in (machine.absolute, machine.global_data) and symbol < len(values) and values[symbol] is not None:
            yield place, values[symbol] + addend
    for place in elf.packed_relocations():
        yield place, elf.at_address(place).unpack(WORD, 0, "a relocated word")[0]
