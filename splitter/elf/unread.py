"""The signs that a host file has GPU code which archsplit does not read."""

import re
from collections.abc import Iterator

from splitter.containers import find
from splitter.elf.host import OFFLOAD_SECTION, Host
from splitter.elf.reader import Elf, Section, string_at

_KERNEL_LISTS = (".hipFatBinSegment", "hip_offloading_entries", "cuda_offloading_entries", "llvm_offload_entries")
# A row of a zip file's directory, which lies at the end.
_LIBRARY_IN_ZIP = re.compile(rb"PK\x01\x02.{42}[ -~]{1,255}?\.(?:so|co|hsaco|cubin|fatbin|ptx)(?![a-z])", re.DOTALL)
_ZIP_DIRECTORY = 1 << 20
_GCC_REGISTER = "GOMP_offload_register"
# What hands code to a runtime. A file that calls one has GPU code, whether or not it was found.
_OTHER_REGISTERS = {"__tgt_register_lib": "OpenMP", "__sycl_register_lib": "SYCL"}


def unread_code(host: Host) -> Iterator[str]:
    """A sentence for each."""
    elf = host.elf
    if host.is_debug_file:
        return
    for promise in host.skipped[:1]:
        yield f"it only stands for a source that the shard {promise} compiles, until `archsplit merge` has both"
    if what := _how_packed(elf):
        yield f"it is {what}, which archsplit does not open"
    if not host.gpu_sections and any(_registers_through_lto(elf, section) for section in elf.sections):
        yield "GCC's -flto has put its GPU code among its intermediate code, which archsplit does not read"
    imported = _imported_registers(elf)
    is_gcc_object = any(section.name.startswith(".gnu.offload_lto_") for section in elf.sections)
    if is_gcc_object or any(name.startswith(_GCC_REGISTER) for name in imported):
        yield "it has offload code from GCC, whose format archsplit does not read"
    if not host.embedded and not host.gpu_sections:
        for name in sorted(imported & _OTHER_REGISTERS.keys()):
            yield f"it registers {_OTHER_REGISTERS[name]} offload code in a format that archsplit does not read"
        if elf.is_linked and not host.kpack and any(map(_lists_kernels, elf.sections)):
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


def _how_packed(elf: Elf) -> str | None:
    """What kind of program it is, if it unpacks other files from itself."""
    if elf.span.head(11)[8:] in (b"AI\1", b"AI\2"):
        return "an AppImage"
    if not elf.sections and b"UPX!" in elf.span.head(1024):
        return "packed with UPX"
    if elf.has_appended_data and _LIBRARY_IN_ZIP.search(elf.span.after(max(elf.span.size - _ZIP_DIRECTORY, 0)).read()):
        return "a program with a zip file of libraries appended"
    return None


def _registers_through_lto(elf: Elf, section: Section) -> bool:
    is_symbols = section.name.startswith(".gnu.lto_.symtab") and section.in_file
    return is_symbols and any(
        True for _ in elf.content(section).find_all([b"RegisterFatBinary", b"RegisterLinkedBinary"])
    )


def _imported_registers(elf: Elf) -> set[str]:
    wanted = (_GCC_REGISTER, *_OTHER_REGISTERS)
    if not elf.dynamic_symbols or not any(name.encode() in elf.dynamic_strings for name in wanted):
        return set()
    undefined = (symbol for symbol in elf.symbols(elf.dynamic_symbols) if not symbol.section)
    names = (string_at(elf.dynamic_strings, symbol.name) for symbol in undefined)
    return {name for name in names if name.startswith(wanted)}
