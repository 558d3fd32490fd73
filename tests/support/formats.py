"""A second, naive implementation of the container formats, which shares no code with archsplit."""

import hashlib
import io
import re
import struct
import zlib

import zstandard

from tests.support.shell import run

HOST_ID = "host-x86_64-unknown-linux-gnu-"
BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
# What generated libraries are made of.
CUDA_CODES = [(kind, capability) for kind in (1, 2) for capability in (52, 60, 70, 75, 80, 86, 89, 90, 100, 120)]
AMD_TARGETS = ["gfx803", "gfx900", "gfx906:xnack-", "gfx90a:xnack+", "gfx90a:xnack-", "gfx1030", "gfx1100"]
AMD_TARGETS += ["gfx9-generic", "gfx10-3-generic", "gfx11-generic", "amdgcnspirv"]


def hip_id(target):
    return f"hipv4-amdgcn-amd-amdhsa--{target}"


def make_bundle(entries):
    table, body = BUNDLE_MAGIC + struct.pack("<Q", len(entries) + 1), b""
    for entry_id, code in {HOST_ID: b"", **entries}.items():
        body += bytes(-len(body) % 4096)
        table += struct.pack("<QQQ", 4096 + len(body), len(code), len(entry_id.encode())) + entry_id.encode()
        body += code
    return table.ljust(4096, b"\0") + body


def make_ccob(plain, version, codec, payload=None):
    payload = payload or (zlib.compress(plain) if codec == "zlib" else zstandard.compress(plain))
    sizes = {
        1: struct.pack("<I", len(plain)),
        2: struct.pack("<II", 24 + len(payload), len(plain)),
        3: struct.pack("<QQ", 32 + len(payload), len(plain)),
    }[version]
    return b"CCOB" + struct.pack("<HH", version, codec == "zstd") + sizes + hashlib.md5(plain).digest()[:8] + payload


def uncompressed(container):
    if not container.startswith(b"CCOB"):
        return container
    version, method = struct.unpack_from("<HH", container, 4)
    start, (size,) = (
        {1: 20, 2: 24, 3: 32}[version],
        struct.unpack_from(*{1: ("<I", container, 8), 2: ("<I", container, 12), 3: ("<Q", container, 16)}[version]),
    )
    if method:
        plain = (
            zstandard.ZstdDecompressor()
            .stream_reader(io.BytesIO(container[start:]), read_across_frames=True)
            .read(size)
        )
    else:
        inflater = zlib.decompressobj()
        plain = inflater.decompress(container[start:])
        assert inflater.eof
    assert len(plain) == size
    return plain


def bundle_entries(container):
    """Code by ID, in the table's order, without the host entry."""
    plain, position, entries = uncompressed(container), 32, {}
    assert plain.startswith(BUNDLE_MAGIC)
    for _ in range(struct.unpack_from("<Q", plain, 24)[0]):
        offset, size, length = struct.unpack_from("<QQQ", plain, position)
        entry_id = plain[position + 24 : position + 24 + length].decode()
        assert entry_id not in entries
        entries[entry_id] = plain[offset : offset + size]
        position += 24 + length
    return {entry_id: code for entry_id, code in entries.items() if not entry_id.startswith("host-")}


def make_fatbin(entries):
    """`entries` are (kind, capability, flags, payload)."""
    body = b"".join(
        struct.pack("<HHIQ12xI8xQ16x", kind, 0x101, 64, len(payload), capability, flags) + payload
        for kind, capability, flags, payload in entries
    )
    return fatbin_of(body)


def fatbin_of(body):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def make_concatenated(*capabilities):
    """An entry of `nvcc --concat`, with made-up cubins."""
    plain = b"".join(b"%8d" % capability for capability in capabilities)
    rows = (struct.pack("<HHIQ12xI32x", 2, 0x101, 8 * n, 8, each) for n, each in enumerate(capabilities))
    table = struct.pack("<II", len(capabilities), 8 + 64 * len(capabilities)) + b"".join(rows)
    packed = zstandard.compress(plain)
    padded = packed + bytes(-len(packed) % 8)
    header = struct.pack("<HHIQI20xQ8xQ", 256, 0x101, 64 + len(table), len(padded), len(packed), 0x8000, len(plain))
    return header + table + padded


def fatbin_entries(container):
    """(kind, capability, the entry's bytes) for each entry."""
    assert struct.unpack_from("<IHHQ", container) == (0xBA55ED50, 1, 16, len(container) - 16)
    position, entries = 16, []
    while position < len(container):
        kind, header, size, capability = struct.unpack_from("<H2xIQ12xI", container, position)
        entries.append((kind, capability, container[position : position + header + size]))
        position += header + size
    return entries


def cuda_pick(container, gpu):
    """NVIDIA's documented rule: the newest cubin of the GPU's major version, or else the newest PTX."""
    usable = [entry for entry in fatbin_entries(container) if entry[1] <= gpu]
    cubins = [entry for entry in usable if entry[0] == 2 and entry[1] // 10 == gpu // 10]
    return max(cubins or [entry for entry in usable if entry[0] == 1], key=lambda entry: entry[1], default=None)


def section_place(path, name):
    """Address, offset and size, by readelf."""
    found = re.search(rf"\] {re.escape(name)} +\S+ +(\w+) (\w+) (\w+)", run("readelf", "-SW", path).stdout)
    return tuple(int(number, 16) for number in found.groups())


def section_bytes(path, name):
    _, offset, size = section_place(path, name)
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(size)


def patched(source, destination, offset, data):
    content = bytearray(source.read_bytes())
    content[offset : offset + len(data)] = data
    destination.write_bytes(content)
    return destination


def flip_byte(path, offset):
    patched(path, path, offset, bytes([path.read_bytes()[offset] ^ 1]))
