"""Changing which of a linked file's addresses are in the file, while the addresses themselves stay."""

import copy
from collections.abc import Iterable
from dataclasses import replace

from elftools.elf.constants import P_FLAGS, SH_FLAGS

from splitter.base.reasons import Reason, UnsplittableError
from splitter.base.span import Span, align_up
from splitter.elf.editor import Editor
from splitter.elf.reader import SEGMENT_HEADER_SIZE, Elf, Section, Segment, build_header

# The sections that a hole adds are named after it. See `original_name`.
HOLE_NAME, _REST_MARK = ".archsplit.hole", ".archsplit."
_SLIDING_TYPES = (
    *("SHT_NOTE", "SHT_HASH", "SHT_GNU_HASH", "SHT_DYNSYM"),
    *("SHT_GNU_versym", "SHT_GNU_verdef", "SHT_GNU_verneed"),
)
_SLIDING_SEGMENTS = ("PT_INTERP", "PT_NOTE", "PT_GNU_PROPERTY")
# The kernel reads no more program headers than this page holds, and a core dump finds the build ID in it.
_FIRST_PAGE = 4096


def original_name(name: str) -> str:
    """The name of the section whose part after a hole has this name."""
    return name.partition(_REST_MARK)[0] or name


class HeaderEdits:
    """Copies of the headers to change. Their offsets stay those of the original until `write_headers`."""

    def __init__(self, elf: Elf, step: int) -> None:
        """Every cut is a multiple of `step`."""
        self.elf, self.step = elf, step
        self.editor = Editor(elf.span)
        self.sections = [replace(section) for section in elf.sections]
        self.segments = [replace(segment) for segment in elf.segments]
        # The linker's tables that made way for more program headers, as they were, and by how much.
        self.slid: list[Section] = []
        self.slide = 0

    def _load_at(self, address: int) -> int:
        return next(n for n, s in enumerate(self.segments) if s.p_type == "PT_LOAD" and s.holds(address))

    def _sections_in(self, segment: Segment) -> list[Section]:
        return [
            section
            for section in self.sections
            # .tbss has an address but takes no room.
            if section.loaded and (section.in_file or not section.sh_flags & SH_FLAGS.SHF_TLS)
            if section.sh_size and segment.holds(section.sh_addr)
        ]

    def is_special(self, addresses: range) -> bool:
        """Whether a segment such as RELRO covers some of them, which must not be divided."""
        special = (s for s in self.segments if s.p_type != "PT_LOAD" and s.p_filesz)
        return any(s.p_vaddr < addresses.stop and addresses.start < s.p_vaddr + s.p_memsz for s in special)

    def next_in_segment(self, address: int, end: int) -> int | None:
        """The first section from `end` on, in the segment that has `address`."""
        later = self._sections_in(self.segments[self._load_at(address)])
        return min((section.sh_addr for section in later if section.sh_addr >= end), default=None)

    def drop(self, addresses: range) -> None:
        """Gives up addresses that no section has any longer. The file loses as many whole steps as they hold."""
        index, resume = self._load_at(addresses.start), self.next_in_segment(addresses.start, addresses.stop)
        whole = self.segments[index]
        self.editor.cut(whole.offset_of(addresses.start), len(addresses) - len(addresses) % self.step)
        kept = addresses.start - whole.p_vaddr
        self._divide(index, replace(whole, p_filesz=kept, p_memsz=kept), resume)

    def make_hole(self, addresses: range) -> None:
        """Whole steps inside one section leave the file, and read as zeros. `strip` needs a section for each part."""
        index = self._load_at(addresses.start)
        whole = self.segments[index]
        first = next(s for s in self._sections_in(whole) if s.in_file and s.sh_addr < addresses.start < s.end_address)
        offset, number = whole.offset_of(addresses.start), len(self.sections)
        part = replace(first, sh_flags=first.sh_flags & ~(SH_FLAGS.SHF_MERGE | SH_FLAGS.SHF_STRINGS), sh_addralign=1)
        hole = replace(part, sh_type="SHT_NOBITS", sh_addr=addresses.start, sh_offset=offset, sh_size=len(addresses))
        rest = replace(
            part, sh_addr=addresses.stop, sh_offset=offset + len(addresses), sh_size=first.end_address - addresses.stop
        )
        self.sections.append(replace(hole, index=number, name=f"{HOLE_NAME}.{number}"))
        self.sections.append(
            replace(rest, index=number + 1, name=f"{original_name(first.name)}{_REST_MARK}{number + 1}")
        )
        first.sh_size = addresses.start - first.sh_addr
        self.editor.cut(offset, len(addresses))
        sizes = {"p_filesz": addresses.start - whole.p_vaddr, "p_memsz": addresses.stop - whole.p_vaddr}
        self._divide(index, replace(whole, **sizes), addresses.stop)

    def _divide(self, index: int, first: Segment, resume: int | None) -> None:
        whole, halves = self.segments[index], [first]
        if resume is not None:
            skipped = resume - whole.p_vaddr
            halves.append(
                replace(
                    whole,
                    p_offset=whole.p_offset + skipped,
                    p_vaddr=resume,
                    p_paddr=whole.p_paddr + skipped,
                    p_filesz=max(whole.p_filesz - skipped, 0),
                    p_memsz=whole.p_memsz - skipped,
                )
            )
        for half in halves:
            if not any(section.executable for section in self._sections_in(half)):
                half.p_flags &= ~P_FLAGS.PF_X
        self.segments[index : index + 1] = halves

    def new_segment_address(self) -> int:
        """Where `add_segment` will put its own."""
        end = max(load.p_vaddr + load.p_memsz for load in self.elf.loads)
        return align_up(end, self.step) + align_up(self.elf.span.size, 8) % self.step

    def add_segment(self, size: int) -> Segment:
        """A read-only one after all others, in the file and in memory."""
        address, offset = self.new_segment_address(), align_up(self.elf.span.size, 8)
        self.editor.extend_to(offset + size)
        added = Segment("PT_LOAD", P_FLAGS.PF_R, offset, address, address, size, size, self.step)
        self.segments.insert(max(n for n, s in enumerate(self.segments) if s.p_type == "PT_LOAD") + 1, added)
        return added

    def add_section(self, name: str, address: int, offset: int, size: int) -> None:
        number = len(self.sections)
        self.sections.append(
            Section(number, name, 0, "SHT_PROGBITS", SH_FLAGS.SHF_ALLOC, address, offset, size, 0, 0, 8, 0)
        )

    @property
    def _headers_end(self) -> int:
        return int(self.elf.header.e_phoff + self.elf.header.e_phnum * SEGMENT_HEADER_SIZE)

    def _gaps(self, moved: Section | None = None) -> Iterable[tuple[int, Section | None]]:
        """The size of each gap after the program headers, and what follows it, as far as the sections can slide."""
        start = end = self._headers_end
        segment = next((s for s in self.elf.loads if s.p_offset < start <= s.p_offset + s.p_filesz), None)
        limit = segment.p_offset + segment.p_filesz if segment else start
        following = (s for s in self.sections if s.in_file and s.sh_size and start < s.end_offset)
        for section in sorted((s for s in following if not moved or s.index != moved.index), key=lambda s: s.sh_offset):
            yield min(section.sh_offset, limit) - end, section
            can_slide = section.sh_type in _SLIDING_TYPES or section.name == ".interp"
            if not can_slide or section.sh_addralign > 8 or section.sh_offset < start:
                return
            end = section.end_offset
        yield limit - end, None

    def room_for_segments(self, moved: Section | None = None) -> int:
        """How many more program headers fit, if that section has moved away."""
        notes = (s.p_offset + s.p_filesz for s in self.elf.segments if s.p_type in _SLIDING_SEGMENTS)
        used = max([self._headers_end, *(end for end in notes if end <= _FIRST_PAGE)])
        in_first_page = max(_FIRST_PAGE - used, SEGMENT_HEADER_SIZE)
        return max(0, min(max(size for size, _ in self._gaps(moved)), in_first_page)) // SEGMENT_HEADER_SIZE

    def make_room_for_segments(self) -> None:
        """Slides the linker's tables after the program headers up to the first gap, normally the old .dynstr."""
        self.slide = slide = (len(self.segments) - len(self.elf.segments)) * SEGMENT_HEADER_SIZE
        if not slide:
            return
        passed = []
        for size, section in self._gaps():
            if size >= slide:
                break
            passed.append(section)
        else:
            if (last := passed[-1]) and last.sh_offset < self.elf.loads[0].p_offset + self.elf.loads[0].p_filesz:
                raise UnsplittableError(Reason.FIXED_SECTION, section=last.name)
            raise UnsplittableError(Reason.NO_ROOM_FOR_HEADER)
        self.slid = [self.elf.sections[section.index] for section in passed if section]
        start = self._headers_end
        end = self.slid[-1].end_offset if self.slid else start
        self.editor.zero(start, end - start)
        for old in self.slid:
            self.editor.copy(old.sh_offset + slide, old.sh_offset, old.sh_size)
            self.sections[old.index].sh_offset += slide
            self.sections[old.index].sh_addr += slide
        for other in self.segments:
            if other.p_type == "PT_PHDR":
                other.p_filesz += slide
                other.p_memsz += slide
            elif other.p_type in _SLIDING_SEGMENTS and start <= other.p_offset < end:
                other.p_offset += slide
                other.p_vaddr += slide
                other.p_paddr += slide

    @property
    def slid_addresses(self) -> range:
        return range(self.slid[0].sh_addr, self.slid[-1].end_address) if self.slid else range(0)

    def _move_section_headers(self) -> int:
        """To the end of the file, with their names, since both have grown. Returns their offset."""
        elf, editor = self.elf, self.editor
        table = self.sections[elf.header.e_shstrndx]
        names = bytearray(elf.table(elf.sections[table.index]))
        for section in self.sections[len(elf.sections) :]:
            section.sh_name = len(names)
            names += section.name.encode(errors="surrogateescape") + b"\0"
        editor.zero(table.sh_offset, table.sh_size)
        editor.zero(elf.header.e_shoff, len(elf.sections) * elf.header.e_shentsize)
        table.sh_offset, table.sh_size = editor.size, len(names)
        offset = align_up(table.end_offset, 8)
        editor.extend_to(offset + len(self.sections) * elf.header.e_shentsize)
        editor.place(table.sh_offset, Span.of_bytes(bytes(names)))
        return offset

    def write_headers(self) -> None:
        old, lowered = self.elf.header, self.editor.after_cuts
        new = copy.copy(old)
        table_offset = old.e_shoff
        if len(self.sections) > len(self.elf.sections):
            table_offset, new.e_shnum = self._move_section_headers(), len(self.sections)
        for section in self.sections:
            # mold 1.10 leaves these at 0, which makes patchelf crash.
            if section.sh_type == "SHT_NOBITS" and not section.sh_offset:
                segment = self.elf.segment_at(section.sh_addr)
                section.sh_offset = segment.offset_of(section.sh_addr) if segment else 0
            section.sh_offset = lowered(section.sh_offset)
        for segment in self.segments:
            shift = segment.p_offset - lowered(segment.p_offset)
            segment.p_offset -= shift
            if segment.p_type == "PT_LOAD" and shift % max(segment.p_align, 1):
                segment.p_align = self.step
        values = (value for header in (*self.sections, *self.segments) for value in vars(header).values())
        if any(isinstance(value, int) and value >> 64 for value in values):
            raise self.elf.span.error("damaged ELF file: an address or an offset is out of range")

        new.e_phnum = len(self.segments)
        new.e_phoff, new.e_shoff = lowered(old.e_phoff), lowered(table_offset)
        identification = 16  # pyelftools would not keep its padding bytes.
        self.editor.write(identification, build_header(new)[identification:])
        self.editor.write(old.e_phoff, b"".join(map(build_header, self.segments)))
        self.editor.write(table_offset, b"".join(map(build_header, self.sections)))
