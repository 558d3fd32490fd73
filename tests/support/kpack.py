"""Libraries and archives as ROCm's kpack leaves them, made from a fat library by the format's description."""

import struct
from pathlib import Path

import msgpack
import zstandard
from elftools.elf.elffile import ELFFile

from tests.support import formats
from tests.support.shell import run

SEARCH_PATH = "../.kpack/sample_@GFXARCH@.kpack"


def archive(objects, compressed=False, **changes):
    """`objects` has the bytes of each code object, by its key and its target."""
    toc, blobs, body = {}, [], struct.pack("<I", len(objects)) if compressed else b""
    for ordinal, ((key, target), code) in enumerate(objects.items()):
        toc.setdefault(key, {})[target] = {"type": "hsaco", "ordinal": ordinal, "original_size": len(code)}
        blobs.append({"offset": 64 + len(body), "size": len(code)})
        body += struct.pack("<I", len(frame := zstandard.compress(code))) + frame if compressed else code
    table = {"format_version": 1, "gfx_arches": sorted({target for _, target in objects}), "toc": toc}
    if compressed:
        table |= {"compression_scheme": "zstd-per-kernel", "zstd_offset": 64, "zstd_size": len(body)}
    else:
        table |= {"compression_scheme": "none", "blobs": blobs}
    return struct.pack("<4sIQ48x", b"KPAK", 1, 64 + len(body)) + body + msgpack.packb(table | changes)


def split(fat, root, compressed=False, search_path=SEARCH_PATH, name="libsample.so.1"):
    """Writes lib/NAME below `root`, and an archive for each target. Returns the library's path."""
    library, reference = Path(root, "lib", name), Path(root, "reference")
    library.parent.mkdir(parents=True, exist_ok=True)
    reference.write_bytes(msgpack.packb({"kpack_search_paths": [search_path], "kernel_name": f"lib/{name}"}))
    run("objcopy", "--add-section", f".rocm_kpack_ref={reference}", fat, library)
    reference.unlink()
    by_target, data = {}, bytearray(library.read_bytes())
    with library.open("rb") as file:
        elf = ELFFile(file)
        bundles = elf.get_section_by_name(".hip_fatbin").data().split(formats.BUNDLE_MAGIC)[1:]
        header = elf["e_shoff"] + elf.get_section_index(".hip_fatbin") * elf["e_shentsize"]
        wrappers = elf.get_section_by_name(".hipFatBinSegment")["sh_offset"]
    struct.pack_into("<I", data, header + 4, 8)
    for number, bundle in enumerate(bundles):
        struct.pack_into("<4s12xI", data, wrappers + 24 * number, b"HIPK", number)
        for entry_id, code in dict(formats.bundle_entries(formats.BUNDLE_MAGIC + bundle)).items():
            if not entry_id.startswith("host"):
                target = entry_id.partition("--")[2]
                by_target.setdefault(target, {})[f"lib/{name}#{number}", target] = code
    library.write_bytes(data)
    for target, objects in by_target.items():
        path = library.parent / search_path.replace("@GFXARCH@", target)
        path.resolve().parent.mkdir(exist_ok=True)
        path.write_bytes(archive(objects, compressed))
    return library
