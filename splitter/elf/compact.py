"""Putting smaller containers in the place of a file's own, for `prune`. The result needs no loader."""

import copy
from collections.abc import Mapping
from dataclasses import replace

from splitter.base.reasons import Reason, UnsplittableError
from splitter.base.span import align_up, total_size
from splitter.containers import bundle, fatbin
from splitter.containers.model import Format
from splitter.elf.editor import Editor
from splitter.elf.hollow import Contents, Rewrite
from splitter.elf.host import GpuSection
from splitter.elf.reader import RELOCATION, SECTION_HEADER_SIZE, SYMBOL, WORD, Elf, Section, Symbol, build_header
from splitter.elf.survey import Survey
from splitter.elf.wrappers import Wrapper

_SECTION_SYMBOL = 3


def _pack_together(gpu: Mapping[int, Format], contents: Contents, section: Section) -> tuple[dict[int, int], int]:
    """The new address for each old one, and where the last container ends."""
    moves, end = {}, min(contents)
    for address, content in contents.items():
        wanted = fatbin.ALIGNMENT if gpu[address] is Format.FATBIN else bundle.CODE_ALIGNMENT
        # No more than it had, so that it never moves up.
        moves[address] = align_up(end, min(wanted, address & -address or wanted))
        end = moves[address] + total_size(content)
    if end > section.end_address:
        raise UnsplittableError(Reason.REST_TOO_LARGE, section=section.name)
    return moves, end


def compact_linked(survey: Survey, wrappers: list[Wrapper], contents: Contents) -> Editor:
    """`contents` has the new container for each of the survey's."""
    return _Compact(survey, wrappers, contents).run()


class _Compact(Rewrite):
    def __init__(self, survey: Survey, wrappers: list[Wrapper], contents: Contents) -> None:
        formats = {address: container.format for address, container in survey.containers.items()}
        self._moves, end = _pack_together(formats, contents, survey.section)
        self._contents = contents
        self._places = {wrapper.place: wrapper.container for wrapper in wrappers if wrapper.container in contents}
        super().__init__(survey, {self._moves[address]: content for address, content in contents.items()}, end)

    def relink(self) -> None:
        """A wrapper's pointer is a relocation's addend, a symbol's value, or just the word."""
        elf, symbolic = self.elf, set()
        for table in (section for section in elf.of_type("SHT_RELA") if section.loaded):
            for index, (place, kind, symbol, addend) in enumerate(elf.content(table).rows(RELOCATION)):
                if place not in self._places:
                    continue
                assert elf.dynamic_symbols
                base = self.moved_symbol(elf.symbol(elf.dynamic_symbols, symbol), True).value if symbol else 0
                addend = self._moves[self._places[place]] - base
                self.editor.write(
                    table.sh_offset + index * RELOCATION.size, RELOCATION.pack(place, kind, symbol, addend)
                )
                symbolic.update([place] if symbol else [])
        for place in self._places.keys() - symbolic:
            self.editor.write(
                elf.at_address(place).offset - elf.span.offset, WORD.pack(self._moves[self._places[place]])
            )

    def moved_symbol(self, symbol: Symbol, dynamic: bool) -> Symbol:
        if symbol.value not in self._moves:
            return symbol._replace(value=min(symbol.value, self.strings_address), size=0)
        return symbol._replace(
            value=self._moves[symbol.value], size=min(symbol.size, total_size(self._contents[symbol.value]))
        )


def compact_object(elf: Elf, gpu: GpuSection, contents: Contents) -> Editor:
    """An object file reaches its containers through symbols and relocations only, so all of them can move."""
    section, editor = gpu.section, Editor(elf.span)
    if gpu.unknown_bytes or section.sh_addr:
        raise UnsplittableError(Reason.OTHER_DATA, holder=section.name)
    moves, end = _pack_together({address: c.format for address, c in gpu.containers.items()}, contents, section)
    editor.zero(section.sh_offset, section.sh_size)
    for address, content in contents.items():
        editor.place(section.sh_offset + moves[address], *content)

    def moved(offset: int) -> int:
        if offset not in moves:
            raise UnsplittableError(Reason.POINTER_INTO_CONTAINER, section=section.name)
        return moves[offset]

    own: dict[tuple[int, int], int] = {}
    for table in elf.of_type("SHT_SYMTAB"):
        for index, symbol in enumerate(elf.symbols(table)):
            if symbol.section == section.index:
                own[table.index, index] = symbol.value
                if symbol.info & 0xF != _SECTION_SYMBOL:
                    value = moved(symbol.value)
                    new = symbol._replace(value=value, size=min(symbol.size, total_size(contents[symbol.value])))
                    editor.write(table.sh_offset + index * SYMBOL.size, SYMBOL.pack(*new))
    for table in elf.of_type("SHT_RELA"):
        for index, (place, kind, number, addend) in enumerate(elf.content(table).rows(RELOCATION)):
            if (base := own.get((table.sh_link, number))) is not None:
                row = RELOCATION.pack(place, kind, number, moved(base + addend) - moves.get(base, 0))
                editor.write(table.sh_offset + index * RELOCATION.size, row)

    later = [other for other in elf.sections if other.sh_offset >= section.end_offset and other is not section]
    unused = section.sh_size - end
    cut = unused - unused % max(8, *(other.sh_addralign for other in later if other.in_file), 8)
    editor.cut(section.sh_offset + end, cut)
    changed = [replace(section, sh_size=end), *(replace(other, sh_offset=other.sh_offset - cut) for other in later)]
    for header in changed:
        editor.write(elf.header.e_shoff + header.index * SECTION_HEADER_SIZE, build_header(header))
    top = copy.copy(elf.header)
    top.e_shoff -= cut if top.e_shoff >= section.end_offset else 0
    editor.write(0, elf.span.head(16) + build_header(top)[16:])
    return editor
