"""A split file as LIEF or GNU readelf sees it, so that `verify` need not trust the code that wrote it."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from splitter.base.errors import ArchsplitError
from splitter.base.limits import MIB
from splitter.base.scratch import scratch_space
from splitter.base.span import Span
from splitter.elf.reader import Elf, string_at

# LIEF holds the whole file in memory.
_LARGEST_FOR_LIEF = 128 * MIB


@dataclass(frozen=True)
class View:
    # Address, offset and size by name, of the sections that are loaded.
    sections: dict[str, tuple[int, int, int]]
    # Address, offset, size in the file and size in memory.
    loads: list[tuple[int, ...]]
    soname: str | None
    needed: list[str]
    # The name and the address of each defined dynamic symbol.
    exports: set[tuple[str, int]]
    # By DT_RPATH or DT_RUNPATH.
    run_paths: dict[str, str]


def reader_name(size: int = 0) -> str:
    """Who reads a file of that size."""
    readers = [
        name for name, is_there in (("LIEF", find_spec("lief")), ("readelf", shutil.which("readelf"))) if is_there
    ]
    if not readers:
        raise ArchsplitError("verify needs a second ELF reader", "install LIEF with pip, or readelf from binutils")
    return readers[-1] if size > _LARGEST_FOR_LIEF else readers[0]


def second_views(files: Sequence[Span]) -> dict[Span, View | None]:
    """Each file as a second ELF reader sees it. None for one that the reader refuses."""
    with ExitStack() as stack:
        scratch = cache(lambda: stack.enter_context(scratch_space()))
        # The readers take whole files, and one of these may lie within a layer or an archive.
        wholes = (file if _is_whole_file(file) else scratch().concatenate([file], file.name) for file in files)
        paths = {file: str(Path(str(whole.source)).absolute()) for file, whole in zip(files, wholes, strict=True)}
        for_lief = {file: path for file, path in paths.items() if reader_name(file.size) == "LIEF"}
        views = dict(zip(for_lief, _by_lief(list(for_lief.values())), strict=True))
        return {file: views[file] if file in views else _by_readelf(path) for file, path in paths.items()}


def _is_whole_file(file: Span) -> bool:
    return isinstance(file.source, Path) and file.source.stat().st_size == file.size


def own_view(elf: Elf) -> View:
    """The original as archsplit's own reader sees it: it is too large for LIEF, and archsplit did not write it."""
    symbols = elf.symbols(elf.dynamic_symbols) if elf.dynamic_symbols else ()
    return View(
        {s.name: (s.sh_addr, s.sh_offset, s.sh_size) for s in elf.sections if s.loaded},
        [(load.p_vaddr, load.p_offset, load.p_filesz, load.p_memsz) for load in elf.loads],
        elf.soname,
        elf.needed,
        {(name, s.value) for s in symbols if s.section and (name := string_at(elf.dynamic_strings, s.name))},
        elf.run_paths,
    )


def _by_lief(paths: list[str]) -> list[View | None]:
    views: list[View | None] = []
    while rest := paths[len(views) :]:
        # -P: the modules beside the program must not hide those of the standard library.
        command = [sys.executable, "-P", str(Path(__file__).with_name("lief_view.py")), *rest]
        result = subprocess.run(command, capture_output=True, check=False)
        if result.returncode > 0:
            cause = os.fsdecode(result.stderr).strip().rpartition("\n")[2]
            raise ArchsplitError(f"LIEF failed: {cause}", "without LIEF installed, verify uses readelf")
        lines = result.stdout.split(b"\n")[:-1]
        views += [fields and _view_from(**fields) for fields in map(json.loads, lines)]
        if len(lines) < len(rest):
            # A damaged file has crashed it.
            views.append(None)
    return views


def _view_from(sections: Any, loads: Any, soname: str | None, needed: list[str], exports: Any, run_paths: Any) -> View:
    places = {name: tuple(place) for name, place in sections.items()}
    return View(places, list(map(tuple, loads)), soname, needed, set(map(tuple, exports)), run_paths)


def _by_readelf(path: str) -> View | None:
    command = ["readelf", "--wide", "--sections", "--segments", "--dynamic", "--dyn-syms", path]
    result = subprocess.run(command, capture_output=True, env={**os.environ, "LC_ALL": "C"}, check=False)
    text = os.fsdecode(result.stdout)
    if result.returncode:
        return None
    sections = re.findall(r"(?m)^ +\[ *\d+\] (\S+) +\S+ +(\w{16}) (\w+) (\w+) \w\w +[A-Za-z]*A", text)
    symbols = re.findall(r"(?m)^ *\d+: (\w{16}) +\w+ (?!SECTION).*? (?:\d+|ABS|COM) ([^@\s]+)", text)
    loads = re.findall(r"(?m)^ +LOAD +(\w+) (\w+) \w+ (\w+) (\w+)", text)
    return View(
        {name: (int(address, 16), int(offset, 16), int(size, 16)) for name, address, offset, size in sections},
        [tuple(int(n, 16) for n in (address, offset, *sizes)) for offset, address, *sizes in loads],
        next(iter(re.findall(r"Library soname: \[(.*)\]", text)), None),
        re.findall(r"Shared library: \[(.*)\]", text),
        {(name, int(value, 16)) for value, name in symbols},
        {f"DT_{kind.upper()}": path for kind, path in re.findall(r"Library (rpath|runpath): \[(.*)\]", text)},
    )
