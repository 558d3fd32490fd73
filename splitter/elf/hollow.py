"""Rewriting a host file without its GPU code. docs/elf.md gives the recipe and the reason for each step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from elftools.elf.enums import ENUM_D_TAG_COMMON as TAGS

from splitter.base.reasons import Reason, UnsplittableError
from splitter.base.span import Span, total_size
from splitter.elf.descriptor import OWN_SECTION, Descriptor, marker
from splitter.elf.editor import Editor
from splitter.elf.holes import Blank, choose_holes
from splitter.elf.images import COUNT
from splitter.elf.machines import LOADER_SONAME
from splitter.elf.pointers import pointers
from splitter.elf.reader import (
    DYNAMIC_ENTRY,
    SECTION_HEADER_SIZE,
    SEGMENT_HEADER_SIZE,
    SYMBOL,
    WORD,
    Section,
    Segment,
    Symbol,
)
from splitter.elf.reshape import HeaderEdits
from splitter.elf.survey import Survey, VacatedTail

# What is to lie at each address, in parts.
Contents = Mapping[int, Sequence[Span]]

_ATTACH = b"archsplit_attach"
_GLOBAL_BINDING = 1 << 4
_SLIDING_TAGS = {TAGS[f"DT_{name}"] for name in ("HASH", "GNU_HASH", "SYMTAB", "VERSYM", "VERDEF", "VERNEED")}
# From here on the ELF header cannot count the sections.
_MOST_SECTIONS = 0xFF00


def hollow(survey: Survey, descriptor: Descriptor, with_run_path: bool, may_grow: bool) -> tuple[Editor, list[Segment]]:
    """The edits that make the split file, and its segments. Raises UnsplittableError where the recipe fails."""
    blanks = [Blank(blob) for blob in survey.blobs]
    rewrite = Rewrite(survey, {}, blanks, descriptor.encode(), descriptor.run_path if with_run_path else "")
    if survey.table:
        # Until the loader has filled the table in, the runtime finds no image, and so follows no stale pointer.
        rewrite.editor.write(survey.elf.offset_of(survey.table.address), COUNT.pack(0))
    return rewrite.run(may_grow), rewrite.shape.segments


class Rewrite:
    """Fills the start of each vacated section with its `contents` and cuts the rest, and blanks blobs.

    With a descriptor, the file also gets the loader, and with `loader_directory` that at the end of its run path.
    """

    def __init__(
        self,
        survey: Survey,
        contents: Contents,
        blanks: Sequence[Blank],
        descriptor: bytes = b"",
        loader_directory: str = "",
    ) -> None:
        self.survey, self.contents, self.blanks, self.descriptor = survey, contents, blanks, descriptor
        self.elf = elf = survey.elf
        assert elf.dynamic_section and elf.dynamic_symbols
        self.dynamic = elf.dynamic_section
        self.strings = elf.linked(elf.dynamic_section)
        self.shape = HeaderEdits(elf, _cutting_step(survey, by_pages=bool(blanks)))
        self.editor = self.shape.editor
        # By section index: where what remains in a vacated section ends.
        self.ends = {vacancy.section.index: self._end_in(vacancy) for vacancy in survey.vacancies}
        self.added_strings = b""
        # A new DT_RUNPATH would hide from the file the DT_RPATH of whatever loads it.
        self.run_path_tag = "DT_RUNPATH" if "DT_RUNPATH" in elf.run_paths else "DT_RPATH"
        directories = [elf.run_paths.get(self.run_path_tag, ""), loader_directory] if loader_directory else []
        self.run_path = ":".join(filter(None, directories)).encode(errors="surrogateescape")

    def _end_in(self, vacancy: VacatedTail) -> int:
        own = (address + total_size(parts) for address, parts in self.contents.items() if vacancy.has(address))
        return max(own, default=vacancy.start)

    def run(self, may_grow: bool = False) -> Editor:
        self._check_layout()
        home = next(filter(self._has_room_for_tables, self.survey.vacancies), None)
        self._vacate(home)
        if home:
            self._move_tables_into(home)
        elif self.descriptor and not self.blanks and not may_grow:
            raise UnsplittableError(Reason.SECTION_TOO_SMALL, section=self.survey.vacancies[0].section.name)
        elif self.descriptor or self._holes_gain_from_moving_strings():
            self._move_tables_to_the_end()
        self._cut(home)
        self.shape.make_room_for_segments()
        self._write_dynamic()
        self._check_pointers()
        self._write_symbols()
        self.relink()
        self.shape.write_headers()
        return self.editor

    def relink(self) -> None:
        """Points the wrappers at their containers. In a split file the loader does that."""

    def moved_symbol(self, symbol: Symbol, section: Section, dynamic: bool) -> Symbol:
        """A wrapper may be relocated against a dynamic symbol, and the loader looks for the old address."""
        return symbol._replace(size=0, value=symbol.value if dynamic else section.sh_addr)

    def _check_layout(self) -> None:
        elf, header, survey = self.elf, self.elf.header, self.survey
        if (header.e_phentsize, header.e_shentsize) != (SEGMENT_HEADER_SIZE, SECTION_HEADER_SIZE):
            raise elf.span.error("damaged ELF file: its headers have the wrong size")
        changed = [*(vacancy.section for vacancy in survey.vacancies), *(blank.blob.section for blank in self.blanks)]
        for section in {s.index: s for s in (*changed, *survey.wrapper_sections, self.strings, self.dynamic)}.values():
            loaded = elf.at_address(section.sh_addr)
            if loaded.offset != elf.content(section).offset or loaded.size < section.sh_size or not section.in_file:
                raise elf.span.error(f"damaged ELF file: the program headers do not load section {section.name}")
        if elf.tags("DT_STRTAB") != [self.strings.sh_addr] or self.strings.sh_type != "SHT_STRTAB":
            raise elf.span.error("damaged ELF file: DT_STRTAB does not point at .dynstr")
        if self.blanks and len(elf.sections) + 2 * len(self.blanks[:100]) >= _MOST_SECTIONS:
            raise UnsplittableError(Reason.NO_ROOM_FOR_HEADER)

    def _vacate(self, home: VacatedTail | None) -> None:
        elf, editor = self.elf, self.editor
        for vacancy in self.survey.vacancies:
            section, first = vacancy.section, elf.offset_of(vacancy.first)
            editor.zero(first, section.end_offset - first)
            new = self.shape.sections[section.index]
            new.sh_addr += vacancy.given_up
            new.sh_offset += vacancy.given_up
            if vacancy is not home:
                # A section of no size would be in no segment, and `strip` would remove it.
                self.ends[section.index] = max(self.ends[section.index], new.sh_addr + WORD.size)
            if self.ends[section.index] > section.end_address:
                raise UnsplittableError(Reason.REST_TOO_LARGE, section=section.name)
            new.sh_size = self.ends[section.index] - new.sh_addr
        for address, content in self.contents.items():
            editor.place(elf.offset_of(address), *content)
        for blank in self.blanks:
            blob, offset = blank.blob, blank.blob.span.offset - elf.span.offset
            editor.zero(offset, blob.own_size)
            editor.place(offset + blob.own_size, blob.span.after(blob.own_size))
            editor.place(offset, *blank.content)

    def _names_to_add(self, address: int) -> bytes:
        """For a descriptor at that address."""
        names = (LOADER_SONAME.encode(), _ATTACH, self.run_path, marker(address)) if self.descriptor else ()
        return b"".join(name + b"\0" for name in names if name)

    def _tables_size(self, address: int) -> int:
        return len(self.descriptor) + self.strings.sh_size + len(self._names_to_add(address))

    def _has_room_for_tables(self, vacancy: VacatedTail) -> bool:
        end = self.ends[vacancy.section.index]
        return end + self._tables_size(end) <= vacancy.section.end_address

    def _move_tables_into(self, home: VacatedTail) -> None:
        address = self.ends[home.section.index]
        self.shape.sections[home.section.index].sh_size += len(self.descriptor)
        self._put_tables(address, self.elf.offset_of(address))
        self.ends[home.section.index] += self._tables_size(address)

    def _holes_gain_from_moving_strings(self) -> bool:
        shape = self.shape
        rooms = (shape.room_for_segments(), shape.room_for_segments(moved=self.strings) - 1)
        without, with_move = (sum(map(len, choose_holes(shape, self.blanks, room))) for room in rooms)
        return with_move > without + self.strings.sh_size

    def _move_tables_to_the_end(self) -> None:
        """A blob's addresses are no home for them, since the blob may come back."""
        # With .dynstr alone the segment would be empty after patchelf, and `strip` would then misplace it.
        filler = 0 if self.descriptor else WORD.size
        segment = self.shape.add_segment(filler + self._tables_size(self.shape.new_segment_address()))
        self.shape.add_section(OWN_SECTION, segment.p_vaddr, segment.p_offset, filler + len(self.descriptor))
        self._put_tables(segment.p_vaddr + filler, segment.p_offset + filler)

    def _put_tables(self, address: int, offset: int) -> None:
        """The descriptor, and then .dynstr. Without the loader that moves only to make room for program headers."""
        strings, editor, skipped = self.strings, self.editor, len(self.descriptor)
        self.added_strings = self._names_to_add(address)
        editor.write(offset, self.descriptor)
        editor.zero(strings.sh_offset, strings.sh_size)
        editor.copy(offset + skipped, strings.sh_offset, strings.sh_size)
        editor.write(offset + skipped + strings.sh_size, self.added_strings)
        self.shape.sections[strings.index] = replace(
            strings,
            sh_addr=address + skipped,
            sh_offset=offset + skipped,
            sh_size=strings.sh_size + len(self.added_strings),
            sh_addralign=1,
        )

    def _cut(self, home: VacatedTail | None) -> None:
        """The home's cut must succeed. Any other is left out if it has no program header, and then stays as zeros."""
        shape = self.shape
        most_segments = len(self.elf.segments) + shape.room_for_segments()
        for vacancy in sorted(self.survey.vacancies, key=lambda vacancy: vacancy is not home):
            section = vacancy.section
            unused = range(self.ends[section.index], section.end_address)
            if len(unused) < shape.step:
                continue
            if shape.is_special(unused):
                if vacancy is home:
                    raise UnsplittableError(Reason.SPECIAL_SEGMENT, section=section.name)
            elif vacancy is home or len(shape.segments) < most_segments:
                shape.drop(unused)
        for hole in choose_holes(shape, self.blanks, most_segments - len(shape.segments)):
            shape.make_hole(hole)

    def _check_pointers(self) -> None:
        slid, has_moved = self.shape.slid_addresses, self.shape.sections[self.strings.index] != self.strings
        strings = range(self.strings.sh_addr, self.strings.end_address) if has_moved else range(0)
        # An image may end where the next section starts.
        image_places = set(self.survey.table.places if self.survey.table else ())
        for place, target in pointers(self.elf):
            if (target in slid or target in strings) and place not in image_places:
                raise UnsplittableError(Reason.FIXED_TABLE, place=place)

    def _with_dependency(self) -> list[tuple[int, int]]:
        entries = self._with_run_path(list(self.elf.dynamic)) if self.run_path else list(self.elf.dynamic)
        dispensable = self._dispensable_tags()
        while (len(entries) + 2) * DYNAMIC_ENTRY.size > self.dynamic.sh_size:
            if not dispensable:
                raise UnsplittableError(Reason.NO_ROOM_FOR_DEPENDENCY)
            dropped = dispensable.pop(0)
            entries = [(tag, value) for tag, value in entries if tag != dropped]
        # After the others, so that symbols are still looked up in the same order.
        last_needed = max(index for index, (tag, _) in enumerate(entries) if tag == TAGS["DT_NEEDED"])
        entries.insert(last_needed + 1, (TAGS["DT_NEEDED"], self.strings.sh_size))
        return entries

    def _with_run_path(self, entries: list[tuple[int, int]]) -> list[tuple[int, int]]:
        own = TAGS[self.run_path_tag], self.strings.sh_size + self.added_strings.index(self.run_path)
        if self.run_path_tag not in self.elf.run_paths:
            return [*entries, own]
        return [own if tag == own[0] else (tag, value) for tag, value in entries]

    def _write_dynamic(self) -> None:
        entries = self._with_dependency() if self.descriptor else self.elf.dynamic
        strings = self.shape.sections[self.strings.index]
        new_values = {TAGS["DT_STRTAB"]: strings.sh_addr, TAGS["DT_STRSZ"]: strings.sh_size}
        for tag, value in entries:
            if tag in _SLIDING_TAGS and value in self.shape.slid_addresses:
                new_values[tag] = value + self.shape.slide
        table = b"".join(DYNAMIC_ENTRY.pack(tag, new_values.get(tag, value)) for tag, value in [*entries, (0, 0)])
        if len(table) > self.dynamic.sh_size:
            raise self.elf.span.error("damaged ELF file: .dynamic has no end")
        self.editor.write(self.dynamic.sh_offset, table)

    def _dispensable_tags(self) -> list[int]:
        tags = [TAGS["DT_RELACOUNT"]] if self.elf.tags("DT_RELACOUNT") else []
        fini, empty = self.elf.section(".fini"), self.survey.machine.empty_fini
        if fini and empty and self.elf.tags("DT_FINI") == [fini.sh_addr] and empty.fullmatch(self.elf.table(fini)):
            tags.append(TAGS["DT_FINI"])
        return tags

    def _write_symbols(self) -> None:
        sections = self.shape.sections
        vacated = {vacancy.section.index: vacancy.first for vacancy in self.survey.vacancies}
        shifts = {old.index: sections[old.index].sh_addr - old.sh_addr for old in (*self.shape.slid, self.strings)}
        for table in self.elf.of_type("SHT_DYNSYM", "SHT_SYMTAB"):
            dynamic = table is self.elf.dynamic_symbols
            for index, old in enumerate(self.elf.symbols(table)):
                if dynamic and index == self.survey.hook:
                    # No longer weak, so that a loader without the symbol is an error and not skipped.
                    name = self.strings.sh_size + self.added_strings.index(_ATTACH)
                    new = old._replace(name=name, info=_GLOBAL_BINDING | old.info & 0xF)
                elif old.section in vacated and old.value >= vacated[old.section]:
                    new = self.moved_symbol(old, self.elf.sections[old.section], dynamic)
                elif old.section in shifts:
                    new = old._replace(value=(old.value + shifts[old.section]) % (1 << 64))
                else:
                    continue
                self.editor.write(sections[table.index].sh_offset + index * SYMBOL.size, SYMBOL.pack(*new))


def _cutting_step(survey: Survey, by_pages: bool) -> int:
    """NVIDIA's segments are aligned to 2 MiB, which holes among blobs are too short to keep."""
    elf = survey.elf
    kept = max([1, *(load.p_align for load in elf.loads)])
    needed = max([survey.machine.largest_page, *(each.sh_addralign for each in elf.sections if each.loaded)])
    return min(kept, needed) if by_pages else kept
