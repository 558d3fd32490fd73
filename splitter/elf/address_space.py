"""A host file as its code sees it, whether it is linked or not."""

import bisect
import struct
from functools import cached_property

from splitter.base.span import Span
from splitter.elf.reader import RELOCATION, WORD, Elf, Section

_LONGEST_STRING = 1 << 16
_FUNCTION = 2
_UNWIND_INDEX, _UNWIND_ROW = b"\x01\x1b\x03\x3b", struct.Struct("<i4x")
# x86-64's relocations that count from the end of their four bytes.
_RELATIVE_TO_NEXT = (2, 4, 9, 41, 42)
# What a pointer to another file holds.
ELSEWHERE = -1


class AddressSpace:
    """Reads a file by address. In an object file that is an offset, and relocations say what code refers to."""

    def __init__(self, elf: Elf) -> None:
        self.elf = elf

    def start_of(self, section: Section) -> int:
        return section.sh_addr if self.elf.is_linked else section.sh_offset

    def at(self, address: int) -> Span:
        """The bytes from there on; empty if the file has none."""
        if self.elf.is_linked:
            return self.elf.at_address(address)
        return self.elf.span.after(address if 0 <= address < self.elf.span.size else self.elf.span.size)

    def string_at(self, address: int) -> str:
        span = self.at(address)
        text = span.head(512)
        text = text if b"\0" in text else span.head(_LONGEST_STRING)
        return text.partition(b"\0")[0].decode(errors="surrogateescape")

    def is_code(self, address: int) -> bool:
        starts, ends = self._code
        index = bisect.bisect_right(starts, address) - 1
        return index >= 0 and address < ends[index]

    def pointers_in(self, section: Section) -> dict[int, int]:
        """Each word of the section once relocated, by its address."""
        start = self.start_of(section)
        words = {start + WORD.size * n: word for n, (word,) in enumerate(self.elf.content(section).rows(WORD))}
        if not self.elf.is_linked:
            return {place: self.references.get(place, word) for place, word in words.items()}
        relocated = (row for row in self.elf.relocations() if row[0] in words)
        return words | {place: ELSEWHERE if symbol else addend for place, _, symbol, addend in relocated}

    def function_end(self, address: int) -> int | None:
        """Where the next function starts, as far as the file says."""
        index = bisect.bisect_right(self._function_starts, address)
        return self._function_starts[index] if index < len(self._function_starts) else None

    @cached_property
    def references(self) -> dict[int, int]:
        """For an object file: the address that each relocated place refers to."""
        elf, found = self.elf, {}
        for table in () if elf.is_linked else elf.of_type("SHT_RELA"):
            if table.sh_info >= len(elf.sections) or not elf.sections[table.sh_info].loaded:
                continue
            base = elf.sections[table.sh_info].sh_offset
            for place, kind, symbol, addend in elf.content(table).rows(RELOCATION):
                target = self._symbols[symbol][0] if symbol < len(self._symbols) else ELSEWHERE
                counts_from_next = elf.header.e_machine == "EM_X86_64" and kind in _RELATIVE_TO_NEXT
                found[base + place] = target if target == ELSEWHERE else target + addend + 4 * counts_from_next
        return found

    @cached_property
    def _symbols(self) -> list[tuple[int, bool]]:
        """For an object file: each one's address, and whether it is a function."""
        sections = self.elf.sections
        return [
            (
                sections[symbol.section].sh_offset + symbol.value if 0 < symbol.section < len(sections) else ELSEWHERE,
                symbol.info & 0xF == _FUNCTION,
            )
            for table in self.elf.of_type("SHT_SYMTAB")[:1]
            for symbol in self.elf.symbols(table)
        ]

    @cached_property
    def _code(self) -> tuple[list[int], list[int]]:
        ranges = sorted((self.start_of(s), s.sh_size) for s in self.elf.sections if s.executable and s.sh_size)
        return [start for start, _ in ranges], [start + size for start, size in ranges]

    @cached_property
    def _function_starts(self) -> list[int]:
        starts = list(self._code[1])
        index = self.elf.section(".eh_frame_hdr")
        if not self.elf.is_linked:
            starts += (address for address, is_function in self._symbols if is_function)
        elif index and (table := self.elf.content(index)).head(len(_UNWIND_INDEX)) == _UNWIND_INDEX:
            starts += (index.sh_addr + offset for (offset,) in table.after(min(12, table.size)).rows(_UNWIND_ROW))
        return sorted(starts)
