"""Rewriting a host file without its GPU code. docs/elf.md gives the recipe and the reason for each step."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.enums import ENUM_D_TAG_COMMON as TAGS

from splitter.base.reasons import Reason, UnsplittableError
from splitter.base.span import Span
from splitter.elf.descriptor import Descriptor, marker
from splitter.elf.editor import Editor
from splitter.elf.machines import LOADER_SONAME
from splitter.elf.reader import (
    DYNAMIC_ENTRY,
    SECTION_HEADER_SIZE,
    SEGMENT_HEADER_SIZE,
    SYMBOL,
    Section,
    Segment,
    Symbol,
    build_header,
)
from splitter.elf.survey import Survey, pointers

# What is to lie at each address, in parts.
Contents = Mapping[int, Sequence[Span]]

_ATTACH = b"archsplit_attach"
_GLOBAL_BINDING = 1 << 4
_SLIDING_TYPES = (
    *("SHT_NOTE", "SHT_HASH", "SHT_GNU_HASH", "SHT_DYNSYM"),
    *("SHT_GNU_versym", "SHT_GNU_verdef", "SHT_GNU_verneed"),
)
_SLIDING_SEGMENTS = ("PT_INTERP", "PT_NOTE", "PT_GNU_PROPERTY")
_SLIDING_TAGS = {TAGS[f"DT_{name}"] for name in ("HASH", "GNU_HASH", "SYMTAB", "VERSYM", "VERDEF", "VERNEED")}


def hollow(survey: Survey, descriptor: Descriptor) -> tuple[Editor, list[Segment]]:
    """The edits that make the split file, and its segments. Raises UnsplittableError where the recipe fails."""
    content = Span.of_bytes(descriptor.encode())
    rewrite = Rewrite(survey, {survey.start: [content]}, survey.start + content.size, with_loader=True)
    return rewrite.run(), rewrite.segments


class Rewrite:
    """Fills the start of the GPU section with `contents`, by address, which reach to `end`, and cuts the rest."""

    def __init__(self, survey: Survey, contents: Contents, end: int, with_loader: bool = False) -> None:
        self.survey = survey
        self.elf = elf = survey.elf
        assert elf.dynamic_section and elf.dynamic_symbols
        self.dynamic = elf.dynamic_section
        self.strings = elf.linked(elf.dynamic_section)
        self.contents = contents
        self.with_loader = with_loader
        self.editor = Editor(elf.span)
        # Copies to change. Their offsets stay those of the original until `_write_headers`.
        self.sections = [replace(section) for section in elf.sections]
        self.segments = [replace(segment) for segment in elf.segments]

        names = (LOADER_SONAME.encode(), _ATTACH, marker(survey.start), b"")
        self.added_strings = b"\0".join(names) if with_loader else b""
        self.strings_address = end
        self.used_end = end + self.strings.sh_size + len(self.added_strings)
        # Without the loader, .dynstr moves only to make room for a program header.
        self.moves_strings = with_loader or self.used_end <= survey.section.end_address
        self.cut_size = 0
        self.slid: list[Section] = []

    def run(self) -> Editor:
        self._check_layout()
        self._fill_section()
        if self.moves_strings:
            self._move_strings()
            self._cut()
            if len(self.segments) > len(self.elf.segments):
                self._make_room_for_segment()
            self._write_dynamic()
        self._check_pointers()
        self._write_symbols()
        self.relink()
        self._write_headers()
        return self.editor

    def relink(self) -> None:
        """Points the wrappers at their containers. In a split file the loader does that."""

    def moved_symbol(self, symbol: Symbol, dynamic: bool) -> Symbol:
        """A wrapper may be relocated against a dynamic symbol, and the loader looks for the old address."""
        return symbol._replace(size=0, value=symbol.value if dynamic else self.survey.section.sh_addr)

    def _offset(self, address: int) -> int:
        """The file offset of an address in the GPU section."""
        return self.survey.section.sh_offset + address - self.survey.section.sh_addr

    def _check_layout(self) -> None:
        elf, header = self.elf, self.elf.header
        if (header.e_phentsize, header.e_shentsize) != (SEGMENT_HEADER_SIZE, SECTION_HEADER_SIZE):
            raise elf.span.error("damaged ELF file: its headers have the wrong size")
        for section in (self.survey.section, self.survey.wrappers, self.strings, self.dynamic):
            loaded = elf.at_address(section.sh_addr)
            if loaded.offset != elf.content(section).offset or loaded.size < section.sh_size or not section.in_file:
                raise elf.span.error(f"damaged ELF file: the program headers do not load section {section.name}")
        if elf.tags("DT_STRTAB") != [self.strings.sh_addr] or self.strings.sh_type != "SHT_STRTAB":
            raise elf.span.error("damaged ELF file: DT_STRTAB does not point at .dynstr")
        if self.with_loader and self.used_end > self.survey.section.end_address:
            raise UnsplittableError(Reason.SECTION_TOO_SMALL, section=self.survey.section.name)

    def _fill_section(self) -> None:
        gpu = self.survey.section
        first = self._offset(min(self.survey.containers))
        self.editor.zero(first, gpu.end_offset - first)
        for address, content in self.contents.items():
            self.editor.place(self._offset(address), *content)
        self.sections[gpu.index].sh_size = self.strings_address - gpu.sh_addr

    def _move_strings(self) -> None:
        strings, editor = self.strings, self.editor
        editor.zero(strings.sh_offset, strings.sh_size)
        editor.copy(self._offset(self.strings_address), strings.sh_offset, strings.sh_size)
        editor.write(self._offset(self.strings_address) + strings.sh_size, self.added_strings)
        self.sections[strings.index] = replace(
            strings,
            sh_addr=self.strings_address,
            sh_offset=self._offset(self.strings_address),
            sh_size=self.used_end - self.strings_address,
            sh_addralign=1,
        )

    def _cut(self) -> None:
        gpu = self.survey.section
        unused = gpu.end_address - self.used_end
        self.cut_size = unused - unused % max(1, *(load.p_align for load in self.elf.loads))
        if not self.cut_size:
            return
        self.editor.cut(self._offset(self.used_end), self.cut_size)
        index = next(i for i, s in enumerate(self.segments) if s.p_type == "PT_LOAD" and s.holds(gpu.sh_addr))
        whole = self.segments[index]
        if any(s.p_type != "PT_LOAD" and s.p_filesz and s.holds(gpu.end_address - 1) for s in self.segments):
            raise UnsplittableError(Reason.SPECIAL_SEGMENT, section=gpu.name)

        kept = self.used_end - whole.p_vaddr
        halves = [replace(whole, p_filesz=kept, p_memsz=kept)]
        after = [section.sh_addr for section in self._sections_in(whole) if section.sh_addr >= gpu.end_address]
        if after:
            skipped = min(after) - whole.p_vaddr
            halves.append(
                replace(
                    whole,
                    p_offset=whole.p_offset + skipped,
                    p_vaddr=whole.p_vaddr + skipped,
                    p_paddr=whole.p_paddr + skipped,
                    p_filesz=max(whole.p_filesz - skipped, 0),
                    p_memsz=whole.p_memsz - skipped,
                )
            )
        for half in halves:
            if not any(section.executable for section in self._sections_in(half)):
                half.p_flags &= ~P_FLAGS.PF_X
        self.segments[index : index + 1] = halves

    def _sections_in(self, segment: Segment) -> list[Section]:
        return [
            section
            for section in self.sections
            # .tbss has an address but takes no room.
            if section.loaded and (section.in_file or not section.sh_flags & SH_FLAGS.SHF_TLS)
            if section.sh_size and segment.holds(section.sh_addr)
        ]

    def _make_room_for_segment(self) -> None:
        """Slides the linker's tables after the program headers up to the first gap, normally the old .dynstr."""
        header = self.elf.header
        start = end = header.e_phoff + header.e_phnum * SEGMENT_HEADER_SIZE
        segment = next((s for s in self.elf.loads if s.p_offset < start <= s.p_offset + s.p_filesz), None)
        following = (s for s in self.sections if s.in_file and s.sh_size and s.end_offset > start)
        for section in sorted(following, key=lambda section: section.sh_offset):
            if section.sh_offset >= end + SEGMENT_HEADER_SIZE:
                break
            movable = section.sh_type in _SLIDING_TYPES or section.name == ".interp"
            if not movable or section.sh_addralign > 8 or section.sh_offset < start:
                raise UnsplittableError(Reason.FIXED_SECTION, section=section.name)
            self.slid.append(self.elf.sections[section.index])
            end = section.end_offset
        if not segment or end + SEGMENT_HEADER_SIZE > segment.p_offset + segment.p_filesz:
            raise UnsplittableError(Reason.NO_ROOM_FOR_HEADER)

        self.editor.copy(start + SEGMENT_HEADER_SIZE, start, end - start)
        for old in self.slid:
            self.sections[old.index].sh_offset += SEGMENT_HEADER_SIZE
            self.sections[old.index].sh_addr += SEGMENT_HEADER_SIZE
        for other in self.segments:
            if other.p_type == "PT_PHDR":
                other.p_filesz += SEGMENT_HEADER_SIZE
                other.p_memsz += SEGMENT_HEADER_SIZE
            elif other.p_type in _SLIDING_SEGMENTS and start <= other.p_offset < end:
                other.p_offset += SEGMENT_HEADER_SIZE
                other.p_vaddr += SEGMENT_HEADER_SIZE
                other.p_paddr += SEGMENT_HEADER_SIZE

    @property
    def _slid_addresses(self) -> range:
        return range(self.slid[0].sh_addr, self.slid[-1].end_address) if self.slid else range(0)

    def _check_pointers(self) -> None:
        gpu, wrappers, slid = self.survey.section, self.survey.wrappers, self._slid_addresses
        vacated = range(min(self.survey.containers), gpu.end_address)
        strings = range(self.strings.sh_addr, self.strings.end_address)
        for place, target in pointers(self.elf, self.survey.machine):
            in_wrapper = wrappers.sh_addr <= place < wrappers.end_address and target in self.survey.containers
            if place in vacated or (target in vacated and not in_wrapper):
                raise UnsplittableError(Reason.STRAY_RELOCATION, place=place, section=gpu.name)
            if target in slid or target in strings:
                raise UnsplittableError(Reason.FIXED_TABLE, place=place)

    def _with_dependency(self) -> list[tuple[int, int]]:
        entries = list(self.elf.dynamic)
        if (len(entries) + 2) * DYNAMIC_ENTRY.size > self.dynamic.sh_size:
            dispensable = self._dispensable_tag()
            entries = [(tag, value) for tag, value in entries if tag != dispensable]
        # After the others, so that symbols are still looked up in the same order.
        last_needed = max(index for index, (tag, _) in enumerate(entries) if tag == TAGS["DT_NEEDED"])
        entries.insert(last_needed + 1, (TAGS["DT_NEEDED"], self.strings.sh_size))
        return entries

    def _write_dynamic(self) -> None:
        entries = self._with_dependency() if self.with_loader else self.elf.dynamic
        new_values = {TAGS["DT_STRTAB"]: self.strings_address, TAGS["DT_STRSZ"]: self.used_end - self.strings_address}
        for tag, value in entries:
            if tag in _SLIDING_TAGS and value in self._slid_addresses:
                new_values[tag] = value + SEGMENT_HEADER_SIZE
        table = b"".join(DYNAMIC_ENTRY.pack(tag, new_values.get(tag, value)) for tag, value in [*entries, (0, 0)])
        if len(table) > self.dynamic.sh_size:
            raise self.elf.span.error("damaged ELF file: .dynamic has no end")
        self.editor.write(self.dynamic.sh_offset, table)

    def _dispensable_tag(self) -> int:
        if self.elf.tags("DT_RELACOUNT"):
            return TAGS["DT_RELACOUNT"]
        fini, empty = self.elf.section(".fini"), self.survey.machine.empty_fini
        if fini and empty and self.elf.tags("DT_FINI") == [fini.sh_addr] and empty.fullmatch(self.elf.table(fini)):
            return TAGS["DT_FINI"]
        raise UnsplittableError(Reason.NO_ROOM_FOR_DEPENDENCY)

    def _write_symbols(self) -> None:
        gpu = self.survey.section
        vacated = min(self.survey.containers)
        shifts = {old.index: self.sections[old.index].sh_addr - old.sh_addr for old in (*self.slid, self.strings)}
        for table in self.elf.of_type("SHT_DYNSYM", "SHT_SYMTAB"):
            dynamic = table is self.elf.dynamic_symbols
            for index, old in enumerate(self.elf.symbols(table)):
                if dynamic and index == self.survey.hook:
                    # No longer weak, so that a loader without the symbol is an error and not skipped.
                    name = self.strings.sh_size + self.added_strings.index(_ATTACH)
                    new = old._replace(name=name, info=_GLOBAL_BINDING | old.info & 0xF)
                elif old.section == gpu.index and old.value >= vacated:
                    new = self.moved_symbol(old, dynamic)
                elif old.section in shifts:
                    new = old._replace(value=(old.value + shifts[old.section]) % (1 << 64))
                else:
                    continue
                self.editor.write(self.sections[table.index].sh_offset + index * SYMBOL.size, SYMBOL.pack(*new))

    def _lowered(self, offset: int) -> int:
        return offset - self.cut_size if offset >= self.survey.section.end_offset else offset

    def _write_headers(self) -> None:
        for section in self.sections:
            # mold 1.10 leaves these at 0, which makes patchelf crash.
            if section.sh_type == "SHT_NOBITS" and not section.sh_offset:
                segment = self.elf.segment_at(section.sh_addr)
                section.sh_offset = segment.offset_of(section.sh_addr) if segment else 0
            section.sh_offset = self._lowered(section.sh_offset)
        for segment in self.segments:
            segment.p_offset = self._lowered(segment.p_offset)
        values = (value for header in (*self.sections, *self.segments) for value in vars(header).values())
        if any(isinstance(value, int) and value >> 64 for value in values):
            raise self.elf.span.error("damaged ELF file: an address or an offset is out of range")

        old = self.elf.header
        new = copy.copy(old)
        new.e_phnum = len(self.segments)
        new.e_phoff, new.e_shoff = self._lowered(old.e_phoff), self._lowered(old.e_shoff)
        identification = 16  # pyelftools would not keep its padding bytes.
        self.editor.write(identification, build_header(new)[identification:])
        self.editor.write(old.e_phoff, b"".join(map(build_header, self.segments)))
        self.editor.write(old.e_shoff, b"".join(map(build_header, self.sections)))
