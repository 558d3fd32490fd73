"""OpenMP's table of device images, through which a linked file hands its code to the runtime."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass

from splitter.base import limits
from splitter.containers import offload_binary
from splitter.containers.model import Container, Format
from splitter.elf.pointers import pointers
from splitter.elf.reader import WORD, Elf, Section

# Each row starts with the image's first address and its end. The runtime calls it __tgt_device_image.
ROW_SIZE = 32
# The table starts with the number of rows, and its next word points at them. That is __tgt_bin_desc.
COUNT = struct.Struct("<I")


@dataclass(frozen=True)
class ImageTable:
    address: int
    rows: int
    count: int

    @property
    def places(self) -> list[int]:
        """Those of the pointers to each image's start and end."""
        return [self.rows + number * ROW_SIZE + field for number in range(self.count) for field in (0, WORD.size)]


def table_at(elf: Elf, address: int, count: int) -> ImageTable:
    """OpenMP's table in a split file, whose descriptor says where it is and how many rows it had."""
    limits.CONTAINER_ENTRIES.check(count, elf.span.name)
    return ImageTable(address, _word(elf, dict(pointers(elf)), address + WORD.size), count)


def find_images(elf: Elf, section: Section, binaries: Mapping[int, Container]) -> tuple[ImageTable, Container] | None:
    """The one table that leads to all of the section's offload binaries, with its images as one container."""
    # Up to clang 17 a row has a whole binary, and since then the image within it.
    images = {
        start: (address, entry)
        for address, binary in binaries.items()
        for entry in binary.entries
        for start in (address + entry.offset, *([address] if len(binary.entries) == 1 else []))
    }
    relocated = dict(pointers(elf))
    rows = _places_of(elf, relocated, set(images))
    wanted = {(address, entry) for address, binary in binaries.items() for entry in binary.entries}
    for place, first_row in sorted(_places_of(elf, relocated, set(rows)).items()):
        count = int.from_bytes(elf.at_address(place - WORD.size).head(COUNT.size), "little")
        table = ImageTable(place - WORD.size, first_row, count)
        if count != len(wanted) or {images.get(rows.get(row, -1)) for row in table.places[::2]} != wanted:
            continue
        first = min(binaries)
        span = elf.content(section).after(first - section.sh_addr)
        entries = []
        for row in table.places[::2]:
            start, end = rows[row], _word(elf, relocated, row + WORD.size)
            address, entry = images[start]
            if not start < end <= address + binaries[address].span.size:
                return None
            entries.append(offload_binary.image_at(span, start - first, end - start, entry.id))
        return table, Container(Format.OFFLOAD_BINARY, span, tuple(entries))
    return None


def _word(elf: Elf, relocated: Mapping[int, int], place: int) -> int:
    return relocated[place] if place in relocated else elf.at_address(place).unpack(WORD, 0, "a pointer")[0]


def _places_of(elf: Elf, relocated: Mapping[int, int], targets: set[int]) -> dict[int, int]:
    """The pointers to any of the targets, by their place. A program at a fixed address has no relocations for them."""
    found = {place: target for place, target in relocated.items() if target in targets}
    fixed = elf.header.e_type == "ET_EXEC" and targets
    for section in (s for s in elf.sections if fixed and s.name in (".rodata", ".data.rel.ro")):
        for position in elf.content(section).find_all(map(WORD.pack, targets)):
            found[section.sh_addr + position] = _word(elf, {}, section.sh_addr + position)
    return found
