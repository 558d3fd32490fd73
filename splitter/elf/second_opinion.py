"""A split file as LIEF or GNU readelf sees it, so that `verify` need not trust the code that wrote it."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.elf.reader import Elf, string_at


@dataclass(frozen=True)
class View:
    # Address, offset and size by name, of the sections that are loaded.
    sections: dict[str, tuple[int, int, int]]
    # Address, offset and size in the file.
    loads: list[tuple[int, int, int]]
    soname: str | None
    needed: list[str]
    # The name and the address of each defined dynamic symbol.
    exports: set[tuple[str, int]]


def reader_name() -> str:
    if find_spec("lief"):
        return "LIEF"
    if shutil.which("readelf"):
        return "readelf"
    raise ArchsplitError("verify needs a second ELF reader", "install LIEF with pip, or readelf from binutils")


def second_view(path: Path, name: str) -> View:
    view = _by_lief(path) if reader_name() == "LIEF" else _by_readelf(path)
    if not view:
        raise BadInputError(name, f"{reader_name()} cannot read the file")
    return view


def own_view(elf: Elf) -> View:
    """For the original, which is too large for LIEF and which archsplit did not write."""
    symbols = elf.symbols(elf.dynamic_symbols) if elf.dynamic_symbols else ()
    return View(
        {s.name: (s.sh_addr, s.sh_offset, s.sh_size) for s in elf.sections if s.loaded},
        [(load.p_vaddr, load.p_offset, load.p_filesz) for load in elf.loads],
        elf.soname,
        elf.needed,
        {(name, s.value) for s in symbols if s.section and (name := string_at(elf.dynamic_strings, s.name))},
    )


def _by_lief(path: Path) -> View | None:
    import lief

    lief.logging.disable()
    wanted = lief.ELF.ParserConfig()
    wanted.parse_relocations = wanted.parse_symtab_symbols = wanted.parse_notes = wanted.parse_overlay = False
    wanted.count_mtd = lief.ELF.ParserConfig.DYNSYM_COUNT.SECTION
    with path.open("rb") as file:
        binary: Any = lief.ELF.parse(file, wanted)
    if binary is None:
        return None
    tag = lief.ELF.DynamicEntry.TAG
    return View(
        {os.fsdecode(s.name): (s.virtual_address, s.offset, s.size) for s in binary.sections if s.flags & 2},
        [(s.virtual_address, s.file_offset, s.physical_size) for s in binary.segments if s.type == s.TYPE.LOAD],
        next((os.fsdecode(entry.name) for entry in binary.dynamic_entries if entry.tag == tag.SONAME), None),
        list(map(os.fsdecode, binary.libraries)),
        {(os.fsdecode(symbol.name), symbol.value) for symbol in binary.dynamic_symbols if symbol.shndx and symbol.name},
    )


def _by_readelf(path: Path) -> View | None:
    command = ["readelf", "--wide", "--sections", "--segments", "--dynamic", "--dyn-syms", str(path.absolute())]
    result = subprocess.run(command, capture_output=True, env={**os.environ, "LC_ALL": "C"}, check=False)
    text = os.fsdecode(result.stdout)
    if result.returncode:
        return None
    sections = re.findall(r"(?m)^ +\[ *\d+\] (\S+) +\S+ +(\w{16}) (\w+) (\w+) \w\w +[A-Za-z]*A", text)
    symbols = re.findall(r"(?m)^ *\d+: (\w{16}) +\w+ (?!SECTION).*? (?:\d+|ABS|COM) ([^@\s]+)", text)
    return View(
        {name: (int(address, 16), int(offset, 16), int(size, 16)) for name, address, offset, size in sections},
        [(int(a, 16), int(o, 16), int(s, 16)) for o, a, s in re.findall(r"(?m)^ +LOAD +(\w+) (\w+) \w+ (\w+)", text)],
        next(iter(re.findall(r"Library soname: \[(.*)\]", text)), None),
        re.findall(r"Shared library: \[(.*)\]", text),
        {(name, int(value, 16)) for value, name in symbols},
    )
