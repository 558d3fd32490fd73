"""Looking inside a code object: its kernels, and what NVIDIA's notes say of it."""

import itertools
import re
import struct
from collections.abc import Iterator
from dataclasses import replace

from splitter.base import limits
from splitter.base.span import Span
from splitter.containers.contents import stored_entries
from splitter.containers.model import Container, Entry, Format, Kind
from splitter.elf.reader import MAGIC, SYMBOL, Elf, string_at
from splitter.gpu.targets import NvidiaTarget, parse_target

_CUDA_ENTRY_POINT = 0x10
_ARCH_SPECIFIC_ATTRIBUTE = b"\x02\x09\x01\x00"
_LARGEST_UNPACKED = 128 * limits.MIB
_CUDA_NOTE = struct.Struct("<28xH")
_PTX_KERNEL = re.compile(rb"\n[ \t]*(?:\.(?:visible|weak)\s+)?\.entry\s+([^\s(]+)")
_PTX_PREAMBLE = re.compile(rb"\n\.address_size")
_PTX_DEFINITION = re.compile(rb"\n[ \t]*(?:\.(?:visible|weak|common)\s+)?\.(?:entry|func|global|const)\b")
# The type of a kernel's symbol in AMD's code object version 2, which has no descriptors.
_VERSION_2_KERNEL = 10
# e_shoff and e_shnum; and a section's type, offset, size and link.
_SECTION_TABLE, _SECTION = struct.Struct("<40xQ12xH2x"), struct.Struct("<4xI16xQQI20x")
_SYMTAB, _DYNSYM = 2, 11
_SPIRV_WORD = struct.Struct("<I")
_SPIRV_HEADER_SIZE, _OP_ENTRY_POINT, _OP_FUNCTION = 20, 15, 54


def kernel_names(kind: Kind, code: Span) -> set[str]:
    """Their linker names. Bitcode and LTO IR cannot be read, and give none."""
    if kind is Kind.PTX:
        return {found[1].decode(errors="surrogateescape") for found in _ptx_matches(code, _PTX_KERNEL)}
    if kind is Kind.SPIRV:
        return set(_spirv_kernels(code))
    if is_elf(kind, code):
        return set(_elf_kernels(kind, code))
    return set()


def is_elf(kind: Kind, code: Span) -> bool:
    """NVIDIA scrambles some of its own cubins."""
    return kind in (Kind.AMD_ELF, Kind.CUBIN) and code.head(len(MAGIC)) == MAGIC


def defines_nothing(kind: Kind, code: Span) -> bool:
    """True of the stub that nvcc adds when it links, and of what it makes of a source with only host code."""
    if kind is Kind.PTX:
        return any(_ptx_matches(code, _PTX_PREAMBLE)) and not any(_ptx_matches(code, _PTX_DEFINITION))
    if not is_elf(kind, code):
        return False
    names = [section.name for section in Elf(code).sections]
    return bool(names) and not any(name.startswith((".text.", ".nv.global", ".nv.constant3")) for name in names)


def with_cubin_suffix(container: Container) -> Container:
    """Each cubin on its own gets the `a` that a fatbin would have stated."""

    if container.format not in (Format.LOOSE, Format.COMPRESSED_OBJECT):
        return container
    specific = set(_arch_specific_in(container, [entry for entry in container.entries if _may_be_specific(entry)]))
    entries = (
        replace(e, id=f"{e.id}a", target=parse_target(f"{e.id}a")) if e in specific else e for e in container.entries
    )
    return replace(container, entries=tuple(entries)) if specific else container


def _may_be_specific(entry: Entry) -> bool:
    target = entry.target
    return (
        entry.kind is Kind.CUBIN and isinstance(target, NvidiaTarget) and target.capability >= 90 and not target.suffix
    )


def _arch_specific_in(container: Container, entries: list[Entry]) -> Iterator[Entry]:
    if not container.compression:
        yield from (entry for entry in entries if is_arch_specific(container.span.part(entry.offset, entry.size)))
    elif entries := [entry for entry in entries if entry.size <= _LARGEST_UNPACKED]:
        for entry, chunks in stored_entries(container, entries):
            if is_arch_specific(Span.of_bytes(b"".join(chunks), container.span.name)):
                yield entry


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


def _elf_kernels(kind: Kind, code: Span) -> Iterator[str]:
    table_type, symbols, names = _symbol_table(code)
    if kind is Kind.AMD_ELF and table_type == _DYNSYM and b".kd\0" in names:
        # Much faster, and safe here because a linker stores each dynamic symbol's name whole.
        texts = names.decode(errors="surrogateescape").split("\0")
        yield from [text[: -len(".kd")] for text in texts if text.endswith(".kd")]
        return
    for name, info, other, section, _, _ in symbols.rows(SYMBOL):
        if kind is Kind.CUBIN:
            if other & _CUDA_ENTRY_POINT and section:
                yield string_at(names, name)
        elif info & 0xF == _VERSION_2_KERNEL:
            yield string_at(names, name)
        elif (text := string_at(names, name)).endswith(".kd"):
            yield text.removesuffix(".kd")


def _symbol_table(code: Span) -> tuple[int, Span, bytes]:
    """With its type and its strings. A library has millions of sections in all, too many to read with `Elf`."""
    start, count = code.unpack(_SECTION_TABLE, 0, "the ELF header")
    if start and not count:
        count = code.unpack(_SECTION, start, "the table of sections")[2]
    limits.ELF_HEADERS.check(count, code.name)
    rows = list(code.part(start, count * _SECTION.size, "the table of sections").rows(_SECTION))
    tables = [row for wanted in (_DYNSYM, _SYMTAB) for row in rows if row[0] == wanted]
    if not tables:
        return 0, code.part(0, 0), b""
    table_type, offset, size, link = tables[0]
    if link >= len(rows):
        raise code.error("damaged ELF file: its symbols have no names")
    _, names_offset, names_size, _ = rows[link]
    limits.ELF_TABLE_SIZE.check(names_size, code.name)
    names = code.part(names_offset, names_size, "the symbols' names").read()
    return table_type, code.part(offset, size, "the symbols"), names


def _ptx_matches(code: Span, pattern: re.Pattern[bytes]) -> Iterator[re.Match[bytes]]:
    """The pattern starts with a line's end."""
    unfinished = b"\n"
    for window in itertools.chain(code.windows(), [b"\n"]):
        lines, end, rest = (unfinished[: 1 << 16] + window).rpartition(b"\n")
        unfinished = end + rest
        yield from pattern.finditer(lines)


def _spirv_kernels(code: Span) -> Iterator[str]:
    position = _SPIRV_HEADER_SIZE
    while position < code.size:
        words, opcode = divmod(code.unpack(_SPIRV_WORD, position, "a SPIR-V instruction")[0], 1 << 16)
        if not words or opcode == _OP_FUNCTION:
            return
        if opcode == _OP_ENTRY_POINT:
            yield string_at(code.part(position, 4 * words, "a SPIR-V entry point").read(), 12)
        position += 4 * words
