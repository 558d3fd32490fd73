"""The dynamic linker's tables by meaning, since their bytes depend on the order and length of names."""

import re
import struct
from collections.abc import Hashable, Iterator

from elftools.elf.enums import ENUM_D_TAG_COMMON as TAGS

from splitter.elf.descriptor import find_descriptor
from splitter.elf.machines import LOADER_SONAME
from splitter.elf.reader import WORD, Symbol, string_at
from splitter.sameness.addresses import AddressMap

# Sections of these types are compared here, or are derived from those that are.
TABLE_TYPES = (
    *("SHT_DYNSYM", "SHT_STRTAB", "SHT_HASH", "SHT_GNU_HASH", "SHT_DYNAMIC", "SHT_RELA", "SHT_RELR"),
    *("SHT_GNU_versym", "SHT_GNU_verdef", "SHT_GNU_verneed"),
)
# clang names these after a hash of its command line. No code looks them up.
PER_BUILD_NAME = re.compile(r"(__hip_(?:cuid|fatbin|gpubin_handle))_[0-9a-f]*")
_HOOKS = ("__gmon_start__", "archsplit_attach")
_TAG_NAMES = {number: name for name, number in TAGS.items()}
_STRING_TAGS = ("DT_NEEDED", "DT_SONAME", "DT_AUXILIARY", "DT_FILTER", "DT_AUDIT")
_ADDRESS_TAGS = ("DT_INIT", "DT_FINI", "DT_INIT_ARRAY", "DT_FINI_ARRAY", "DT_PREINIT_ARRAY", "DT_PLTGOT")
_TABLE_TAGS = re.compile(r"DT_(STRTAB|STRSZ|SYMTAB|(GNU_)?HASH|VER(SYM|DEF|NEED)|REL[AR](COUNT)?|JMPREL)")
_THREAD_LOCAL, _ABSOLUTE = 6, 0xFFF1
_HALF, _NEED, _NEED_NAME = struct.Struct("<H"), struct.Struct("<2xHIII"), struct.Struct("<4xHHII")
_DEFINITION, _DEFINITION_NAME = struct.Struct("<2xHHH4xII"), struct.Struct("<II")


class Tables:
    def __init__(self, addresses: AddressMap) -> None:
        self._addresses, self._elf = addresses, addresses.elf
        elf = addresses.elf
        versions = [n for section in elf.of_type("SHT_GNU_versym") for (n,) in elf.content(section).rows(_HALF)]
        symbols = list(elf.symbols(elf.dynamic_symbols)) if elf.dynamic_symbols else []
        self.symbols = [self._symbol(s, versions[i] if i < len(versions) else 0) for i, s in enumerate(symbols)]

    def _name(self, offset: int) -> str:
        return string_at(self._elf.dynamic_strings, offset)

    def _symbol(self, symbol: Symbol, version: int) -> tuple[Hashable, ...]:
        name = self._name(symbol.name)
        if name in _HOOKS:
            return (_HOOKS[0],)
        name = found[1] if (found := PER_BUILD_NAME.fullmatch(name)) else name
        literal = symbol.section in (0, _ABSOLUTE) or symbol.info & 0xF == _THREAD_LOCAL
        place = hex(symbol.value) if literal else self._addresses.locate(symbol.value)
        size = 0 if str(place).startswith("container") else symbol.size
        return name, place, size, symbol.info, symbol.other, version, bool(symbol.section)

    def relocations(self) -> Iterator[tuple[int, tuple[Hashable, ...]]]:
        """Each place, with what is put there."""
        elf, locate = self._elf, self._addresses.locate
        for place, kind, symbol, addend in elf.relocations():
            addend = 0 if place in self._addresses.replaced else addend
            relative = elf.machine and kind in (elf.machine.relative, elf.machine.indirect)
            target = self.symbols[symbol] if symbol < len(self.symbols) else symbol
            yield place, (locate(place), kind, target, locate(addend) if relative else addend)
        for place in elf.packed_relocations():
            (word,) = elf.at_address(place).unpack(WORD, 0, "a relocated word")
            yield place, (locate(place), locate(0 if place in self._addresses.replaced else word))

    def dynamic(self, with_fini: bool) -> Iterator[tuple[Hashable, ...]]:
        for tag, value in self._elf.dynamic:
            name = _TAG_NAMES.get(tag, hex(tag))
            if name in self._elf.run_paths:
                yield from ((name, directory) for directory in self._own_directories(self._name(value)))
            elif name in _STRING_TAGS:
                if self._name(value) != LOADER_SONAME:
                    yield name, self._name(value)
            elif name in _ADDRESS_TAGS:
                if with_fini or name != "DT_FINI":
                    yield name, self._addresses.locate(value)
            elif not _TABLE_TAGS.fullmatch(name):
                yield name, value

    def _own_directories(self, run_path: str) -> list[str]:
        """Without the one that a split has added."""
        split = find_descriptor(self._elf)
        directories = run_path.split(":") if run_path else []
        return [directory for directory in directories if not split or directory != split[1].run_path]

    def versions(self) -> Iterator[tuple[Hashable, ...]]:
        elf = self._elf
        for section in elf.of_type("SHT_GNU_verneed"):
            table, position = elf.content(section), 0
            for _ in range(min(section.sh_info, table.size)):
                count, file, inner, following = table.unpack(_NEED, position, "a needed version")
                for _ in range(min(count, table.size // _NEED_NAME.size)):
                    flags, number, name, step = table.unpack(_NEED_NAME, position + inner, "a needed version")
                    yield self._name(name), self._name(file), flags, number
                    inner += step
                position += following
        for section in elf.of_type("SHT_GNU_verdef"):
            table, position = elf.content(section), 0
            for _ in range(min(section.sh_info, table.size)):
                flags, number, _, inner, following = table.unpack(_DEFINITION, position, "a defined version")
                yield (
                    self._name(table.unpack(_DEFINITION_NAME, position + inner, "a defined version")[0]),
                    flags,
                    number,
                )
                position += following
