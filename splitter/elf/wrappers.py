"""Wrappers: the host's records that point the runtime at each container."""

import struct
from dataclasses import dataclass

from splitter.base import limits
from splitter.elf.reader import WORD, Elf, Section

# The section of wrappers that belongs to each section of containers.
WRAPPER_SECTIONS = {
    ".hip_fatbin": ".hipFatBinSegment",
    ".nv_fatbin": ".nvFatBinSegment",
    "__nv_relfatbin": ".nvFatBinSegment",
}
# `nvcc --enable-tile` has the wrappers of its tile code in a section of their own.
TILE_WRAPPERS = ".nvFatBinSegmentAlt"
ALL_WRAPPER_SECTIONS = (".hipFatBinSegment", ".nvFatBinSegment", TILE_WRAPPERS)
_DEVICE_LINKED = 2
_MAGICS = (0x48495046, 0x466243B1)
_WRAPPER = struct.Struct("<IIQ8x")


@dataclass(frozen=True)
class Wrapper:
    # The address of the pointer, and what it holds once relocated, less the load address.
    place: int
    container: int
    # The container is what nvlink made of relocatable code.
    is_device_linked: bool = False


def is_wrapper_start(word: bytes) -> bool:
    return int.from_bytes(word[:4], "little") in _MAGICS


def read_wrappers(elf: Elf, section: Section) -> list[Wrapper]:
    """Leaves out those whose container is in another file."""
    limits.FILE_ENTRIES.check(section.sh_size // _WRAPPER.size, elf.span.name)
    data = elf.table(section)
    pointers: dict[int, int] = {}
    device_linked = set()
    position = 0
    while position + _WRAPPER.size <= len(data):
        magic, version, word = _WRAPPER.unpack_from(data, position)
        if magic in _MAGICS:
            pointers[section.sh_addr + position + WORD.size] = word
            if version == _DEVICE_LINKED:
                device_linked.add(section.sh_addr + position + WORD.size)
        position += _WRAPPER.size if magic in _MAGICS else WORD.size

    # With packed relocations, or none, the word itself is the address.
    for place, _, symbol_index, addend in elf.relocations():
        if place not in pointers:
            continue
        symbol = elf.symbol(elf.dynamic_symbols, symbol_index) if symbol_index and elf.dynamic_symbols else None
        if symbol and not symbol.section:
            del pointers[place]  # The container is in another file.
        else:
            pointers[place] = addend + (symbol.value if symbol else 0)
    return [Wrapper(place, container, place in device_linked) for place, container in pointers.items()]
