"""A program: reads the ELF files that are named, and gives a line of JSON for each with the fields of a View.

Importing LIEF takes as long as copying a gigabyte, and holds up every thread, so it gets a process of its own.
"""

import json
import os
import sys
from typing import Any

import lief

_ALLOCATED = 2


def _view(path: str) -> dict[str, Any] | None:
    wanted = lief.ELF.ParserConfig()
    wanted.parse_relocations = wanted.parse_symtab_symbols = wanted.parse_notes = wanted.parse_overlay = False
    wanted.count_mtd = lief.ELF.ParserConfig.DYNSYM_COUNT.SECTION
    with open(path, "rb") as file:
        binary: Any = lief.ELF.parse(file, wanted)
    if binary is None:
        return None
    loaded = [section for section in binary.sections if section.flags & _ALLOCATED]
    loads = [segment for segment in binary.segments if segment.type == segment.TYPE.LOAD]
    soname = lief.ELF.DynamicEntry.TAG.SONAME
    run_paths = {
        f"DT_{kind.upper()}": os.fsdecode(getattr(entry, kind))
        for entry in binary.dynamic_entries
        for kind in ("rpath", "runpath")
        if hasattr(entry, kind)
    }
    return {
        "sections": {os.fsdecode(s.name): (s.virtual_address, s.offset, s.size) for s in loaded},
        "loads": [(s.virtual_address, s.file_offset, s.physical_size, s.virtual_size) for s in loads],
        "soname": next((os.fsdecode(entry.name) for entry in binary.dynamic_entries if entry.tag == soname), None),
        "needed": list(map(os.fsdecode, binary.libraries)),
        "exports": [(os.fsdecode(s.name), s.value) for s in binary.dynamic_symbols if s.shndx and s.name],
        "run_paths": run_paths,
    }


if __name__ == "__main__":
    lief.logging.disable()
    for name in sys.argv[1:]:
        sys.stdout.write(json.dumps(_view(name)) + "\n")
        sys.stdout.flush()
    os._exit(0)  # Unloading LIEF takes a while too.
