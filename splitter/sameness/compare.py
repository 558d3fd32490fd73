"""The comparison itself. Nothing is ignored but the build ID, per-build symbol names, and shifted addresses."""

import bisect
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from splitter.elf.host import Host
from splitter.elf.reader import Section, string_at
from splitter.sameness import references
from splitter.sameness.addresses import AddressMap, DifferenceError
from splitter.sameness.tables import TABLE_TYPES, Tables

_BUILD_ID = ".note.gnu.build-id"
_PADDING = ".relro_padding"
_UNWIND = (".eh_frame_hdr", ".eh_frame", ".gcc_except_table")


def first_difference(first: Host, second: Host) -> str | None:
    """Why one's host code cannot serve the other's GPU code, or None. Either may be a split file."""
    try:
        _Comparison(AddressMap(first), AddressMap(second)).run()
    except DifferenceError as difference:
        return str(difference)
    return None


def _require_same(what: str, first: Iterable[Hashable], second: Iterable[Hashable]) -> None:
    ours, theirs = Counter(first), Counter(second)
    if ours != theirs:
        only = [str(min(extra, key=str, default="nothing")) for extra in (ours - theirs, theirs - ours)]
        raise DifferenceError(f"{what} differ: the first has {only[0][:300]}, the second {only[1][:300]}")


class _Comparison:
    def __init__(self, a: AddressMap, b: AddressMap) -> None:
        self.a, self.b = a, b

    def run(self) -> None:
        a, b = self.a, self.b
        kinds = [
            (
                addresses.elf.header.e_machine,
                addresses.elf.header.e_type,
                addresses.locate(addresses.elf.header.e_entry),
            )
            for addresses in (a, b)
        ]
        _require_same("the machines, file types or entry points", kinds[:1], kinds[1:])
        _require_same("the numbers of containers", [len(a.containers)], [len(b.containers)])
        _require_same("the sections", *([(s.name, s.sh_type, s.sh_flags) for s in x.sections.values()] for x in (a, b)))
        _require_same(
            "the stack's permissions",
            *([s.p_flags for s in x.elf.segments if s.p_type == "PT_GNU_STACK"] for x in (a, b)),
        )
        ours, theirs = Tables(a), Tables(b)
        _require_same("the dynamic symbols", ours.symbols, theirs.symbols)

        own = [
            s
            for s in a.sections.values()
            if s.name not in (*a.gpu_names, _BUILD_ID, _PADDING) and s.sh_type not in TABLE_TYPES
        ]
        _require_same("the sizes of sections", *([(s.name, x.sections[s.name].sh_size) for s in own] for x in (a, b)))
        # Notes and .interp slide in a split file, and nothing refers to them.
        shifts = {
            s.name: b.sections[s.name].sh_addr - s.sh_addr
            for s in own
            if s.sh_type != "SHT_NOTE" and s.name != ".interp"
        }
        shifted = any(shifts.values())
        if shifted:
            self._require_decodable(own, shifts)
        relocations = list(ours.relocations())
        places = sorted(place for place, _ in relocations)
        for section in (section for section in own if section.in_file):
            self._compare_section(section, places, shifted)

        _require_same("the relocations", (row for _, row in relocations), (row for _, row in theirs.relocations()))
        _require_same("the symbol versions", ours.versions(), theirs.versions())
        # Splitting may have dropped an empty DT_FINI. The order of the rest decides where symbols are found.
        with_fini = not a.host.descriptor and not b.host.descriptor
        _require_same("the dynamic entries", enumerate(ours.dynamic(with_fini)), enumerate(theirs.dynamic(with_fini)))

    def _require_decodable(self, sections: list[Section], shifts: dict[str, int]) -> None:
        header = self.a.elf.header
        if (header.e_machine, header.e_type) != ("EM_X86_64", "ET_DYN"):
            raise DifferenceError(
                "addresses differ, and that can be proved harmless only in position-independent x86-64 code"
            )
        # Jump tables refer from constants to code with nothing to mark them.
        if len({shifts[s.name] for s in sections if s.executable or s.name == ".rodata"}) > 1:
            raise DifferenceError("the GPU code lies between the host's code and its constants, as lld places it")

    def _references(self, section: Section, data: bytes) -> Iterator[references.Reference]:
        if section.executable:
            yield from references.code_references(data)
        elif section.name == ".eh_frame_hdr":
            yield from references.index_references(data)
        elif section.name == ".eh_frame":
            yield from ((position, position) for position, _ in references.frame_references(data))
        elif section.name == ".gcc_except_table":
            yield from references.type_references(self.a, section, data)

    def _compare_section(self, section: Section, places: list[int], shifted: bool) -> None:
        other = self.b.sections[section.name]
        start, end = (bisect.bisect_left(places, address) for address in (section.sh_addr, section.end_address))
        words = [place - section.sh_addr for place in places[start:end]]
        replaced = [at - section.sh_addr for at in self.a.replaced if section.sh_addr <= at < section.end_address]
        if section.name in (".got", ".got.plt"):
            # The linker puts the address of .dynamic here, without a relocation.
            words.append(0)
        decoded = shifted and (section.executable or section.name in _UNWIND)
        ours, theirs = self.a.elf.content(section), self.b.elf.content(other)
        if not words and not replaced and not decoded:
            position = 0
            for left, right in zip(ours.windows(), theirs.windows(), strict=True):
                self._require_equal(section, position, left, right)
                position += len(left)
            return

        data, actual = self.a.elf.table(section), self.b.elf.table(other)
        expected = bytearray(data)
        for offset in words:
            old, new = (int.from_bytes(side[offset : offset + 8], "little") for side in (data, actual))
            if new in self.a.counterparts(old, self.b):
                expected[offset : offset + 8] = actual[offset : offset + 8]
        for offset in replaced:
            expected[offset : offset + 8] = actual[offset : offset + 8]
        for offset, base in self._references(section, data) if decoded else ():
            old, new = (int.from_bytes(side[offset : offset + 4], "little", signed=True) for side in (data, actual))
            null = old == new == 0 and not section.executable
            if not null and other.sh_addr + base + new not in self.a.counterparts(section.sh_addr + base + old, self.b):
                self._require_equal(section, 0, bytes(expected[:offset]), actual[:offset])
                raise DifferenceError(f"{self._place(section, offset)} refers to something else")
            expected[offset : offset + 4] = actual[offset : offset + 4]
        self._require_equal(section, 0, bytes(expected), actual)

    def _require_equal(self, section: Section, position: int, left: bytes, right: bytes) -> None:
        if left != right:
            at = next(index for index, (x, y) in enumerate(zip(left, right, strict=True)) if x != y)
            shown = [
                side[at : at + 8].hex(" ") if section.executable else repr(side[at : at + 32])[1:]
                for side in (left, right)
            ]
            raise DifferenceError(
                f"{self._place(section, position + at)} differs: the first has {shown[0]}, the second {shown[1]}"
            )

    def _place(self, section: Section, offset: int) -> str:
        elf, address = self.a.elf, section.sh_addr + offset
        for table in elf.of_type("SHT_SYMTAB", "SHT_DYNSYM"):
            for symbol in elf.symbols(table):
                if symbol.section == section.index and symbol.value <= address < symbol.value + symbol.size:
                    return f"{section.name}+{offset:#x}, in {string_at(elf.table(elf.linked(table)), symbol.name)},"
        return f"{section.name}+{offset:#x}"
