"""An object file's host code by meaning. Builds whose fingerprints are equal differ in nothing that gets linked."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from splitter.base.checksum import checksum_of
from splitter.elf.host import Host
from splitter.elf.reader import RELOCATION, Section, Symbol, string_at
from splitter.sameness.tables import PER_BUILD_NAME

_FILE_SYMBOL, _LOCAL, _WEAK = 4, 0, 2
# Of the sections that are not loaded, these tell the linker something. The others are for debuggers.
_FOR_THE_LINKER = ("SHT_GROUP", "SHT_SYMTAB_SHNDX")


@dataclass(frozen=True)
class Fingerprint:
    # The name of each part, and a checksum of it.
    parts: tuple[tuple[str, str], ...]

    @property
    def whole(self) -> str:
        return checksum_of(os.fsencode(f"{name}\0{checksum}\0") for name, checksum in self.parts)

    def first_difference(self, other: "Fingerprint") -> str:
        ours, theirs = ([name for name, _ in each.parts] for each in (self, other))
        if ours != theirs:
            return "they have other sections"
        return next(f"they differ in {a[0]}" for a, b in zip(self.parts, other.parts, strict=True) if a != b)


def fingerprint(host: Host) -> Fingerprint:
    """Left out are the containers of the GPU sections, per-build names, and what is not loaded."""
    return Fingerprint(tuple(_parts(host)))


def _parts(host: Host) -> Iterator[tuple[str, str]]:
    elf = host.elf
    # For each GPU section, the number of the container at each offset.
    numbers = {gpu.section.index: {at: n for n, at in enumerate(gpu.containers)} for gpu in host.gpu_sections}
    yield "the machine", f"{elf.header.e_machine} {elf.header.e_flags}"
    # Such as the bitcode of -fgpu-rdc, which lies in sections that are not loaded.
    yield "GPU code that cannot be merged", checksum_of(c for _, each in host.embedded for c in each.span.windows())
    tables = elf.of_type("SHT_SYMTAB")
    symbols = list(elf.symbols(tables[0])) if tables else []
    names = elf.table(elf.linked(tables[0])) if tables else b""
    into_gpu = {index: symbol for index, symbol in enumerate(symbols) if symbol.section in numbers}
    can_shift = any(len(own) > 1 for own in numbers.values())

    def content(section: Section) -> Iterator[bytes]:
        yield repr((section.sh_type, section.sh_flags, section.sh_addralign, section.sh_link, section.sh_info)).encode()
        if section.index in numbers:
            yield b"%d" % len(numbers[section.index])
        elif section.sh_type == "SHT_RELA" and can_shift:
            for place, kind, index, addend in elf.content(section).rows(RELOCATION):
                symbol = into_gpu.get(index)
                target = numbers[symbol.section].get(symbol.value + addend, -1) if symbol else addend
                yield RELOCATION.pack(place, kind, index, target)
        else:
            yield b"%d" % section.sh_size
            yield from elf.content(section).windows()

    def is_linked(section: Section) -> bool:
        if section.sh_type == "SHT_RELA":
            return section.sh_info < len(elf.sections) and elf.sections[section.sh_info].loaded
        return section.loaded or section.sh_type in _FOR_THE_LINKER or section.name.startswith(".note")

    for section in filter(is_linked, elf.sections):
        yield section.name, checksum_of(content(section))

    def meaning(symbol: Symbol) -> bytes:
        name = "" if symbol.info & 0xF == _FILE_SYMBOL else _plain_name(string_at(names, symbol.name))
        if symbol.section in numbers:
            symbol = symbol._replace(value=numbers[symbol.section].get(symbol.value, -1), size=0)
        elif 0 < symbol.section < len(elf.sections) and not elf.sections[symbol.section].loaded:
            symbol = symbol._replace(value=0, size=0)
        return os.fsencode(f"{name}{symbol[1:]}")

    yield "the symbols", checksum_of(map(meaning, symbols))


def _plain_name(name: str) -> str:
    return found[1] if (found := PER_BUILD_NAME.fullmatch(name)) else name


def offered_symbols(host: Host) -> Iterator[tuple[str, bool]]:
    """Each name that other objects can refer to, and whether a second definition of it would be an error."""
    for table in host.elf.of_type("SHT_SYMTAB"):
        names = host.elf.table(host.elf.linked(table))
        for symbol in host.elf.symbols(table):
            if symbol.section and symbol.info >> 4 != _LOCAL:
                yield string_at(names, symbol.name), symbol.info >> 4 != _WEAK


def look_like_one_source(first: Host, second: Host) -> bool:
    """Whether two differing members of one name come from one source, and not from two directories."""
    ours, theirs = (
        {name: is_strong for name, is_strong in offered_symbols(host) if not PER_BUILD_NAME.fullmatch(name)}
        for host in (first, second)
    )
    return ours.keys() == theirs.keys() or any(is_strong and theirs.get(name) for name, is_strong in ours.items())
