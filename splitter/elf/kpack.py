"""What ROCm's kpack leaves in a library or a program, in place of its GPU code."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass

from splitter.base import limits
from splitter.base.messagepack import first_value
from splitter.elf.reader import Elf

_SECTION, _MAGIC = ".rocm_kpack_ref", b"HIPK"
_WRAPPER = struct.Struct("<4s12xI4x")
# The runtime reads no more than this.
_LARGEST_REFERENCE = 64 * limits.KIB


@dataclass(frozen=True)
class KpackReference:
    """Where the runtime looks for a file's code, and under which keys."""

    name: str
    search_paths: tuple[str, ...]
    # The number of each wrapper's container, by the wrapper's address.
    wrappers: Mapping[int, int]

    @property
    def numbers(self) -> list[int]:
        return sorted(set(self.wrappers.values()))

    def key(self, number: int) -> str:
        return f"{self.name}#{number}"


def read_reference(elf: Elf) -> KpackReference | None:
    """None unless kpack has split the file."""
    section, wrappers = elf.section(_SECTION), {}
    if (table := elf.section(".hipFatBinSegment")) and table.in_file and elf.is_linked:
        limits.FILE_ENTRIES.check(table.sh_size // _WRAPPER.size, elf.span.name)
        rows = enumerate(elf.content(table).rows(_WRAPPER))
        wrappers = {table.sh_addr + row * _WRAPPER.size: number for row, (magic, number) in rows if magic == _MAGIC}
    if not wrappers:
        return None
    if not section or not section.in_file:
        raise elf.span.unread(f"kpack has moved its GPU code, and it has no {_SECTION} that says where")
    content = elf.content(section)
    found = first_value(content.part(0, min(content.size, _LARGEST_REFERENCE)), _SECTION)
    name, paths = map(found.get, ("kernel_name", "kpack_search_paths")) if isinstance(found, dict) else (None, None)
    if not isinstance(name, str) or not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
        raise elf.span.error(f"damaged: {_SECTION} lacks its name or its search paths")
    return KpackReference(name, tuple(path for path in paths if "\0" not in path), wrappers)
