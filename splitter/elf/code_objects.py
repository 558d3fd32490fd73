"""Looking inside a code object: its kernels, and what NVIDIA's notes say of it."""

import re
import struct
from collections.abc import Iterator

from splitter.base.span import Span
from splitter.containers.model import Kind
from splitter.elf.reader import MAGIC, Elf, string_at

_CUDA_ENTRY_POINT = 0x10
_ARCH_SPECIFIC_ATTRIBUTE = b"\x02\x09\x01\x00"
_CUDA_NOTE = struct.Struct("<28xH")
_PTX_KERNEL = re.compile(rb"\s*(?:\.(?:visible|weak)\s+)?\.entry\s+([^\s(]+)")
_SPIRV_WORD = struct.Struct("<I")
_SPIRV_HEADER_SIZE, _OP_ENTRY_POINT, _OP_FUNCTION = 20, 15, 54


def kernel_names(kind: Kind, code: Span) -> list[str]:
    """Sorted linker names. Bitcode and LTO IR cannot be read, and give none."""
    if kind is Kind.PTX:
        return sorted(set(_ptx_kernels(code)))
    if kind is Kind.SPIRV:
        return sorted(set(_spirv_kernels(code)))
    if kind in (Kind.AMD_ELF, Kind.CUBIN) and code.head(len(MAGIC)) == MAGIC:
        return sorted(set(_elf_kernels(kind, Elf(code))))
    return []


def defines_nothing(cubin: Span) -> bool:
    """True of the stub that nvcc adds when it links. No runtime ever needs such a container."""
    if cubin.head(len(MAGIC)) != MAGIC:
        return False
    return not any(
        section.name.startswith((".text.", ".nv.global", ".nv.constant3")) for section in Elf(cubin).sections
    )


def is_arch_specific(cubin: Span) -> bool:
    """CUDA 13 marks a cubin's `a` suffix among the attributes in .nv.compat."""
    elf = Elf(cubin)
    section = elf.section(".nv.compat")
    return section is not None and elf.content(section).head(4) == _ARCH_SPECIFIC_ATTRIBUTE


def cuda_version(cubin: Span) -> tuple[int, int] | None:
    """The toolkit that built a cubin: in a note, or before that note existed, in e_version."""
    if cubin.head(len(MAGIC)) != MAGIC:
        return None
    elf = Elf(cubin)
    note = elf.section(".note.nv.cuinfo")
    number = elf.content(note).unpack(_CUDA_NOTE, 0, "a note")[0] if note else elf.header.e_version
    return divmod(number, 10) if isinstance(number, int) and 50 <= number < 1000 else None


def _elf_kernels(kind: Kind, elf: Elf) -> Iterator[str]:
    for table in (elf.of_type("SHT_DYNSYM") or elf.of_type("SHT_SYMTAB"))[:1]:
        names = elf.table(elf.linked(table))
        for symbol in elf.symbols(table):
            name = string_at(names, symbol.name)
            if kind is Kind.CUBIN and symbol.other & _CUDA_ENTRY_POINT:
                yield name
            elif kind is Kind.AMD_ELF and name.endswith(".kd"):
                yield name.removesuffix(".kd")


def _ptx_kernels(code: Span) -> Iterator[str]:
    unfinished = b""
    for window in code.windows():
        *lines, unfinished = (unfinished[: 1 << 16] + window).split(b"\n")
        for line in lines:
            if b".entry" in line and (found := _PTX_KERNEL.match(line)):
                yield found[1].decode(errors="surrogateescape")


def _spirv_kernels(code: Span) -> Iterator[str]:
    position = _SPIRV_HEADER_SIZE
    while position < code.size:
        words, opcode = divmod(code.unpack(_SPIRV_WORD, position, "a SPIR-V instruction")[0], 1 << 16)
        if not words or opcode == _OP_FUNCTION:
            return
        if opcode == _OP_ENTRY_POINT:
            yield string_at(code.part(position, 4 * words, "a SPIR-V entry point").read(), 12)
        position += 4 * words
