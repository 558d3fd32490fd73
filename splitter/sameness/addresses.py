"""Addresses in one build, and what they correspond to in another."""

import bisect
from collections.abc import Hashable

from splitter.elf.host import GPU_SECTIONS, Host
from splitter.elf.reader import Section


class DifferenceError(Exception):
    """The builds differ, or cannot be shown not to."""


class AddressMap:
    """What each address of one build stands for, so that builds whose addresses differ can be compared."""

    def __init__(self, host: Host) -> None:
        self.host, self.elf = host, host.elf
        loaded = [section for section in host.elf.sections if section.loaded]
        self.sections = {section.name: section for section in loaded}
        if len(self.sections) < len(loaded):
            raise DifferenceError("two of its sections have one name")
        # A split file's .dynstr lies where its GPU code was, and .tbss takes no room.
        placed = (s for s in loaded if s.name not in (".dynstr", ".tbss"))
        self._ordered = sorted(placed, key=lambda section: (section.sh_addr, section.sh_size))
        self._starts = [section.sh_addr for section in self._ordered]
        addresses = [address for gpu in host.gpu_sections for address in gpu.containers]
        self.containers = sorted([*addresses, *(a for a, _ in (host.descriptor.slots if host.descriptor else ()))])
        self.gpu_names = {*GPU_SECTIONS, *(gpu.section.name for gpu in host.gpu_sections)}
        # The words of OpenMP's table that the loader writes anew, whatever they held.
        table = host.image_table
        self.replaced = frozenset([table.address, *table.places] if table else ())
        self._numbers = {address: number for number, address in enumerate(self.containers)}

    def _near(self, address: int) -> list[Section]:
        """The section that holds an address; at an edge or in a gap, both neighbours."""
        index = bisect.bisect_right(self._starts, address) - 1
        if index < 0:
            return []
        section = self._ordered[index]
        if address == section.sh_addr:
            return [section, *(s for s in self._ordered[max(index - 2, 0) : index] if s.end_address == address)]
        return [section] if address < section.end_address else self._ordered[index : index + 2]

    def locate(self, address: int) -> Hashable:
        """An address in terms that do not depend on the size of the GPU code."""
        if address in self._numbers:
            return f"container {self._numbers[address]}"
        near = self._near(address)
        if not near:
            return hex(address)
        return near[0].name if near[0].name in self.gpu_names else f"{near[0].name}+{address - near[0].sh_addr:#x}"

    def counterparts(self, address: int, other: "AddressMap") -> set[int]:
        """Where the other build may have what this one has at `address`."""
        near = self._near(address)
        found = {other.containers[self._numbers[address]]} if address in self._numbers else set()
        found |= {address - s.sh_addr + other.sections[s.name].sh_addr for s in near if s.name not in self.gpu_names}
        return found if near else {address}
