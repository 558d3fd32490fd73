"""A checked view of a little-endian 64-bit ELF file.

pyelftools reads and builds the headers. Symbols, relocations and an archive's sections come by the hundred thousand,
where it is fifty times slower than `struct`, so those tables are unpacked directly.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.enums import ENUM_D_TAG_COMMON as TAGS
from elftools.elf.enums import ENUM_SH_TYPE_BASE
from elftools.elf.structs import ELFStructs

from splitter.base import limits
from splitter.base.span import Span
from splitter.elf.machines import MACHINES

MAGIC = b"\x7fELF\x02\x01"
HEADER_SIZE, SECTION_HEADER_SIZE, SEGMENT_HEADER_SIZE = 64, 64, 56
WORD = struct.Struct("<Q")
SYMBOL = struct.Struct("<IBBHQQ")
DYNAMIC_ENTRY = struct.Struct("<qQ")
RELOCATION = struct.Struct("<QIIq")
_SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
_SECTION_TYPES = {number: name for name, number in ENUM_SH_TYPE_BASE.items()}
_EXTENDED_INDEX = 0xFFFF
_LONGEST_PADDING = 64
_DF_1_PIE = 0x08000000


@dataclass
class Section:
    index: int
    name: str
    sh_name: int
    sh_type: str | int
    sh_flags: int
    sh_addr: int
    sh_offset: int
    sh_size: int
    sh_link: int
    sh_info: int
    sh_addralign: int
    sh_entsize: int

    @property
    def loaded(self) -> bool:
        return bool(self.sh_flags & SH_FLAGS.SHF_ALLOC)

    @property
    def executable(self) -> bool:
        return bool(self.sh_flags & SH_FLAGS.SHF_EXECINSTR)

    @property
    def in_file(self) -> bool:
        return self.sh_type not in ("SHT_NOBITS", "SHT_NULL")

    @property
    def end_address(self) -> int:
        return self.sh_addr + self.sh_size

    @property
    def end_offset(self) -> int:
        return self.sh_offset + self.sh_size


@dataclass
class Segment:
    p_type: str | int
    p_flags: int
    p_offset: int
    p_vaddr: int
    p_paddr: int
    p_filesz: int
    p_memsz: int
    p_align: int

    def holds(self, address: int) -> bool:
        return self.p_vaddr <= address < self.p_vaddr + self.p_memsz

    def offset_of(self, address: int) -> int:
        return self.p_offset + address - self.p_vaddr


class Symbol(NamedTuple):
    name: int
    info: int
    other: int
    section: int
    value: int
    size: int


@cache
def _structs() -> Any:
    structs: Any = ELFStructs(little_endian=True, elfclass=64)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs


def build_header(header: SimpleNamespace | Section | Segment) -> bytes:
    """A header's bytes, as they are stored in a file."""
    layouts = {SimpleNamespace: _structs().Elf_Ehdr, Section: _structs().Elf_Shdr, Segment: _structs().Elf_Phdr}
    return bytes(layouts[type(header)].build(header))


def string_at(table: bytes, offset: int) -> str:
    """The string at an offset in a string table. Empty if it has no end."""
    end = table.find(b"\0", offset, offset + (1 << 16))
    return table[offset:end].decode(errors="surrogateescape") if end >= 0 else ""


class Elf:
    """The headers of a 64-bit, little-endian file. Everything else is read when it is asked for."""

    def __init__(self, span: Span) -> None:
        self.span = span
        raw = span.part(0, HEADER_SIZE, "the ELF header").read()
        self.header = SimpleNamespace(**_structs().Elf_Ehdr.parse(raw))
        self.machine = MACHINES.get(self.header.e_machine)
        self.sections = self._read_sections()
        self.segments = [
            Segment(**_structs().Elf_Phdr.parse(row))
            for row in self._table(self.header.e_phoff, self.header.e_phnum, SEGMENT_HEADER_SIZE, "program headers")
        ]
        self.loads = [segment for segment in self.segments if segment.p_type == "PT_LOAD"]

    def _table(self, offset: int, count: int, size: int, what: str) -> Iterator[bytes]:
        limits.ELF_HEADERS.check(count, self.span.name)
        if count:
            rows = self.span.part(offset, count * size, f"the table of {what}").rows(struct.Struct(f"{size}s"))
            yield from (row for (row,) in rows)

    def _read_sections(self) -> list[Section]:
        def read(count: int) -> list[Section]:
            rows = self._table(self.header.e_shoff, count, SECTION_HEADER_SIZE, "sections")
            return [
                Section(index, "", name, _SECTION_TYPES.get(kind, kind), *rest)
                for index, (name, kind, *rest) in enumerate(map(_SECTION_HEADER.unpack, rows))
            ]

        if not self.header.e_shoff:
            return []
        # The first header holds the numbers that are too large for the ELF header.
        (first,) = read(1)
        sections = read(self.header.e_shnum or first.sh_size)
        names_index = first.sh_link if self.header.e_shstrndx == _EXTENDED_INDEX else self.header.e_shstrndx
        if names_index >= len(sections):
            raise self.span.error("damaged ELF file: the table of section names does not exist")
        names = self.table(sections[names_index])
        for section in sections:
            section.name = string_at(names, section.sh_name)
        return sections

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def of_type(self, *types: str | int) -> list[Section]:
        return [section for section in self.sections if section.sh_type in types]

    def linked(self, section: Section) -> Section:
        """The section that this one's header refers to, such as a symbol table's strings."""
        if section.sh_link >= len(self.sections):
            raise self.span.error(f"damaged ELF file: section {section.name} links to no section")
        return self.sections[section.sh_link]

    def content(self, section: Section) -> Span:
        """A section's bytes. Empty for one that takes no room in the file."""
        if not section.in_file:
            return self.span.part(0, 0)
        return self.span.part(section.sh_offset, section.sh_size, f"section {section.name}")

    def table(self, section: Section) -> bytes:
        """The content in memory, within a limit."""
        content = self.content(section)
        limits.ELF_TABLE_SIZE.check(content.size, self.span.name)
        return content.read()

    def segment_at(self, address: int) -> Segment | None:
        return next((segment for segment in self.loads if segment.holds(address)), None)

    def at_address(self, address: int) -> Span:
        """The file's bytes from an address to the end of its segment; empty if the file has none there."""
        segment = self.segment_at(address)
        left = segment.p_vaddr + segment.p_filesz - address if segment else 0
        if not segment or left <= 0:
            return self.span.part(0, 0)
        return self.span.part(segment.offset_of(address), left, "a segment")

    def offset_of(self, address: int) -> int:
        """The offset in the file of an address that a segment has or ends at."""
        segment = self.segment_at(address) or self.segment_at(address - 1)
        if not segment:
            raise self.span.error(f"damaged ELF file: the program headers do not load {address:#x}")
        return segment.offset_of(address)

    def symbols(self, table: Section) -> Iterator[Symbol]:
        return map(Symbol._make, self.content(table).rows(SYMBOL))

    def symbol(self, table: Section, index: int) -> Symbol:
        return Symbol._make(self.content(table).unpack(SYMBOL, index * SYMBOL.size, "a symbol"))

    def relocations(self) -> Iterator[tuple[Any, ...]]:
        """Place, type, symbol index and addend of each relocation that the dynamic linker applies."""
        for section in self.of_type("SHT_RELA"):
            if section.loaded:
                yield from self.content(section).rows(RELOCATION)

    def packed_relocations(self) -> Iterator[int]:
        """The places of RELR relocations, whose addends are the words at those places."""
        for section in self.of_type("SHT_RELR"):
            place = 0
            for (word,) in self.content(section).rows(WORD):
                if word & 1:
                    yield from (place + 8 * bit for bit in range(63) if word >> (bit + 1) & 1)
                    place += 8 * 63
                else:
                    yield word
                    place = word + 8

    @cached_property
    def dynamic_section(self) -> Section | None:
        return next(iter(self.of_type("SHT_DYNAMIC")), None)

    @cached_property
    def dynamic_symbols(self) -> Section | None:
        return next(iter(self.of_type("SHT_DYNSYM")), None)

    @cached_property
    def dynamic(self) -> list[tuple[int, int]]:
        """The tag and the value of each entry."""
        entries = []
        for tag, value in self.content(self.dynamic_section).rows(DYNAMIC_ENTRY) if self.dynamic_section else ():
            if tag == TAGS["DT_NULL"]:
                break
            entries.append((tag, value))
            limits.ELF_HEADERS.check(len(entries), self.span.name)
        return entries

    @cached_property
    def dynamic_strings(self) -> bytes:
        return self.table(self.linked(self.dynamic_section)) if self.dynamic_section else b""

    def tags(self, name: str) -> list[int]:
        """The values of the dynamic entries with that tag, such as DT_NEEDED."""
        return [value for tag, value in self.dynamic if tag == TAGS[name]]

    @property
    def needed(self) -> list[str]:
        return [string_at(self.dynamic_strings, offset) for offset in self.tags("DT_NEEDED")]

    @property
    def soname(self) -> str | None:
        return next((string_at(self.dynamic_strings, offset) for offset in self.tags("DT_SONAME")), None)

    @property
    def run_paths(self) -> dict[str, str]:
        """DT_RPATH and DT_RUNPATH, of which it may have either or both."""
        found = ((tag, offset) for tag in ("DT_RPATH", "DT_RUNPATH") for offset in self.tags(tag))
        return {tag: string_at(self.dynamic_strings, offset) for tag, offset in found}

    @property
    def has_appended_data(self) -> bool:
        """Whether the file goes on past all that its headers describe. patchelf leaves a few zeros, which are none."""
        ends = [
            self.header.e_shoff + len(self.sections) * SECTION_HEADER_SIZE,
            self.header.e_phoff + len(self.segments) * SEGMENT_HEADER_SIZE,
            *(section.end_offset for section in self.sections if section.in_file),
            *(segment.p_offset + segment.p_filesz for segment in self.segments),
        ]
        rest = self.span.after(min(max(ends), self.span.size))
        return rest.size > _LONGEST_PADDING or any(rest.read())

    @property
    def is_linked(self) -> bool:
        """A library or a program, and no object file."""
        return self.header.e_type in ("ET_DYN", "ET_EXEC")

    @property
    def is_program(self) -> bool:
        pie = any(flags & _DF_1_PIE for flags in self.tags("DT_FLAGS_1"))
        return self.header.e_type == "ET_EXEC" or pie or bool(self.tags("DT_DEBUG"))
