"""The signs that a host file has GPU code which archsplit does not read."""

import re
from collections.abc import Iterator

from splitter.containers import find
from splitter.elf.host import OFFLOAD_SECTION, Host
from splitter.elf.reader import Elf, Section, string_at

_KPACK_SECTION = ".rocm_kpack_ref"
_KPACK_PATHS_KEY = b"kpack_search_paths"
# MessagePack's string of up to 31 bytes, or of a length that follows in one byte or two.
_MESSAGEPACK_STRING = re.compile(rb"([\xa0-\xbf])|\xd9(.)|\xda(..)", re.DOTALL)
_KPACK_MAGIC = b"HIPK"
_KERNEL_LISTS = (".hipFatBinSegment", "hip_offloading_entries", "cuda_offloading_entries", "llvm_offload_entries")
_GCC_REGISTER = "GOMP_offload_register"
# What hands code to a runtime. A file that calls one has GPU code, whether or not it was found.
_OTHER_REGISTERS = {"__tgt_register_lib": "OpenMP", "__sycl_register_lib": "SYCL"}


def unread_code(host: Host) -> Iterator[str]:
    """A sentence for each."""
    elf = host.elf
    if host.is_debug_file:
        return
    if _is_kpacked(elf):
        yield f"ROCm's kpack has moved its GPU code to {' or '.join(_kpack_paths(elf)) or '.kpack files'}"
    imported = _imported_registers(elf)
    is_gcc_object = any(section.name.startswith(".gnu.offload_lto_") for section in elf.sections)
    if is_gcc_object or any(name.startswith(_GCC_REGISTER) for name in imported):
        yield "it has offload code from GCC, whose format archsplit does not read"
    if not host.embedded and not host.gpu_sections:
        for name in sorted(imported & _OTHER_REGISTERS.keys()):
            yield f"it registers {_OTHER_REGISTERS[name]} offload code in a format that archsplit does not read"
        if elf.is_linked and not _is_kpacked(elf) and any(map(_lists_kernels, elf.sections)):
            yield "it registers kernels, and their code is elsewhere or its device link was left out"
    for gpu in host.gpu_sections:
        if gpu.unknown_bytes and not gpu.containers and not host.descriptor:
            yield f"{gpu.section.name} is in an unknown format"
    offload = (
        None if any(gpu.section.name == OFFLOAD_SECTION for gpu in host.gpu_sections) else elf.section(OFFLOAD_SECTION)
    )
    if offload and find.read_sequence(elf.content(offload))[1]:
        yield f"{OFFLOAD_SECTION} holds data in an unknown format"


def _lists_kernels(section: Section) -> bool:
    return section.name in _KERNEL_LISTS and section.in_file and section.sh_size > 0


def _is_kpacked(elf: Elf) -> bool:
    reference, wrappers = elf.section(_KPACK_SECTION), elf.section(".hipFatBinSegment")
    if wrappers and elf.content(wrappers).head(len(_KPACK_MAGIC)) == _KPACK_MAGIC:
        return True
    return bool(reference and reference.in_file)


def _kpack_paths(elf: Elf) -> Iterator[str]:
    """The list that follows its key, in a map that has nothing else but the library's name."""
    section = elf.section(_KPACK_SECTION)
    rest = elf.content(section).head(1 << 16).partition(_KPACK_PATHS_KEY)[2] if section else b""
    if not rest or rest[0] >> 4 != 0x9:
        return
    position = 1
    for _ in range(rest[0] & 0xF):
        found = _MESSAGEPACK_STRING.match(rest, position)
        if not found:
            return
        size = found[1][0] & 0x1F if found[1] else int.from_bytes(found[2] or found[3])
        position = found.end() + size
        yield rest[found.end() : position].decode(errors="replace")


def _imported_registers(elf: Elf) -> set[str]:
    wanted = (_GCC_REGISTER, *_OTHER_REGISTERS)
    if not elf.dynamic_symbols or not any(name.encode() in elf.dynamic_strings for name in wanted):
        return set()
    undefined = (symbol for symbol in elf.symbols(elf.dynamic_symbols) if not symbol.section)
    names = (string_at(elf.dynamic_strings, symbol.name) for symbol in undefined)
    return {name for name in names if name.startswith(wanted)}
