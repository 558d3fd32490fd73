"""Putting other containers in the place of a file's own, with no loader. Only in an object can they grow."""

import copy
import itertools
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace

from splitter.base.reasons import Reason, UnsplittableError
from splitter.base.span import Span, align_up, total_size
from splitter.containers import bundle, fatbin, find
from splitter.containers.model import Entry, Format
from splitter.elf.editor import Editor
from splitter.elf.holes import Blank
from splitter.elf.hollow import Contents, Rewrite
from splitter.elf.host import OFFLOAD_SECTION, GpuSection
from splitter.elf.images import COUNT
from splitter.elf.pointers import repoint
from splitter.elf.reader import RELOCATION, SECTION_HEADER_SIZE, SYMBOL, WORD, Elf, Section, Symbol, build_header
from splitter.elf.survey import Survey, VacatedTail
from splitter.elf.wrappers import Wrapper

_SECTION_SYMBOL = 3
_OFFSET_FIELD, _OFFSET_AND_SIZE = 24, struct.Struct("<QQ")


def _pack_together(gpu: Mapping[int, Format], contents: Contents) -> tuple[dict[int, int], int]:
    """The new address for each old one, and where the last container ends."""
    moves, end = {}, min(contents)
    for address, content in contents.items():
        wanted = fatbin.ALIGNMENT if gpu[address] is Format.FATBIN else bundle.CODE_ALIGNMENT
        # No more than it had, so that a smaller one never moves up.
        moves[address] = align_up(end, min(wanted, address & -address or wanted))
        end = moves[address] + total_size(content)
    return moves, end


def compact_linked(
    survey: Survey, wrappers: Sequence[Wrapper], contents: Contents, images: Sequence[Entry], blanks: Sequence[Blank]
) -> Editor:
    """The edits that prune a linked file, given each wrapped container's new `contents` and the `images` that stay."""
    placed: dict[int, Sequence[Span]] = {}
    moves: dict[int, int] = {}
    targets: dict[int, int] = {}
    for vacancy in survey.vacancies:
        if survey.table and vacancy.section.name == OFFLOAD_SECTION:
            content, ranges = _kept_images(vacancy, images)
            placed[vacancy.start] = content
            # The rows that are left over lead nowhere near the code.
            targets |= dict(itertools.zip_longest(survey.table.places, ranges, fillvalue=0))
        else:
            formats = {address: container.format for address, container in vacancy.containers.items()}
            own, end = _pack_together(formats, {address: contents[address] for address in formats})
            if end > vacancy.section.end_address:
                raise UnsplittableError(Reason.REST_TOO_LARGE, section=vacancy.section.name)
            moves |= own
            placed |= {new: contents[old] for old, new in own.items()}
    targets |= {wrapper.place: moves[wrapper.container] for wrapper in wrappers if wrapper.container in moves}
    rewrite = _Compact(survey, placed, blanks, moves, targets)
    if survey.table:
        rewrite.editor.write(survey.elf.offset_of(survey.table.address), COUNT.pack(len(images)))
    return rewrite.run()


def _kept_images(vacancy: VacatedTail, images: Sequence[Entry]) -> tuple[list[Span], list[int]]:
    """Their offload binaries, which tools still read, and each image's new start and end."""
    (container,) = vacancy.containers.values()
    content: list[Span] = []
    shifts: dict[Entry, int] = {}
    for binary in find.read_sequence(container.span)[0]:
        start = binary.span.offset - container.span.offset
        if inside := [image for image in images if start <= image.offset < start + binary.span.size]:
            shifts |= dict.fromkeys(inside, total_size(content) - start)
            content += [binary.span, Span.of_bytes(bytes(-binary.span.size % WORD.size))]
    starts = ((vacancy.start + image.offset + shifts[image], image.size) for image in images)
    # `strip` would remove a section of no size, and with it the sign that there was code.
    return content or [Span.of_bytes(bytes(WORD.size))], [at for start, size in starts for at in (start, start + size)]


class _Compact(Rewrite):
    def __init__(
        self, survey: Survey, placed: Contents, blanks: Sequence[Blank], moves: dict[int, int], targets: dict[int, int]
    ) -> None:
        """`moves` has each container's new address by its old, and `targets` each pointer's by its place."""
        super().__init__(survey, placed, blanks)
        self._moves, self._targets = moves, targets

    def relink(self) -> None:
        repoint(self.elf, self.editor, self._targets, self._moves)

    def moved_symbol(self, symbol: Symbol, section: Section, dynamic: bool) -> Symbol:
        if symbol.value not in self._moves:
            return symbol._replace(value=min(symbol.value, self.shape.sections[section.index].end_address), size=0)
        address = self._moves[symbol.value]
        return symbol._replace(value=address, size=min(symbol.size, total_size(self.contents[address])))


def compact_object(elf: Elf, gpu: GpuSection, contents: Contents) -> Editor:
    """An object file reaches its containers through symbols and relocations only, so all of them can move."""
    section, editor = gpu.section, Editor(elf.span)
    if gpu.unknown_bytes or section.sh_addr:
        raise UnsplittableError(Reason.OTHER_DATA, holder=section.name)
    if elf.has_appended_data:
        raise UnsplittableError(Reason.APPENDED_DATA)
    moves, end = _pack_together({address: c.format for address, c in gpu.containers.items()}, contents)
    editor.zero(section.sh_offset, section.sh_size)
    later = [other for other in elf.sections if other.sh_offset >= section.end_offset and other is not section]
    step = max([8, *(other.sh_addralign for other in later if other.in_file)])
    # A section that has outgrown its place goes to the end of the file.
    kept = end if end <= section.sh_size else 0
    cut = section.sh_size - kept - (section.sh_size - kept) % step
    editor.cut(section.sh_offset + kept, cut)
    offset = new_offset = section.sh_offset
    if not kept:
        new_offset = align_up(elf.span.size - cut, min(max(section.sh_addralign, 1), bundle.CODE_ALIGNMENT))
        offset = new_offset + cut
        editor.extend_to(offset + end)
    for address, content in contents.items():
        editor.place(offset + moves[address], *content)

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
                    new = symbol._replace(value=value, size=symbol.size and total_size(contents[symbol.value]))
                    editor.write(table.sh_offset + index * SYMBOL.size, SYMBOL.pack(*new))
    for table in elf.of_type("SHT_RELA"):
        for index, (place, kind, number, addend) in enumerate(elf.content(table).rows(RELOCATION)):
            if (base := own.get((table.sh_link, number))) is not None:
                row = RELOCATION.pack(place, kind, number, moved(base + addend) - moves.get(base, 0))
                editor.write(table.sh_offset + index * RELOCATION.size, row)

    # C++ makes thousands of sections, so only the fields that change are written.
    headers = bytearray(elf.span.part(elf.header.e_shoff, len(elf.sections) * SECTION_HEADER_SIZE).read())
    for header in (replace(section, sh_offset=new_offset + cut, sh_size=end), *later):
        place = header.index * SECTION_HEADER_SIZE + _OFFSET_FIELD
        _OFFSET_AND_SIZE.pack_into(headers, place, header.sh_offset - cut, header.sh_size)
    editor.write(elf.header.e_shoff, bytes(headers))
    top = copy.copy(elf.header)
    top.e_shoff -= cut if top.e_shoff >= section.end_offset else 0
    editor.write(0, elf.span.head(16) + build_header(top)[16:])
    return editor
