"""Code objects on their own: telling their kind and target from their first bytes."""

import struct

from splitter.base.span import Span
from splitter.containers import ptx
from splitter.containers.model import Container, Entry, Format, Kind
from splitter.gpu import tables
from splitter.gpu.targets import format_features, parse_target

HEAD_SIZE = 64
_ELF_MAGIC = b"\x7fELF\x02\x01"
_ELF_FIELDS = struct.Struct("<8xB9xH28xI12x")
_MACHINES = {224: Kind.AMD_ELF, 190: Kind.CUBIN}
_MAGICS = {b"\x03\x02\x23\x07": Kind.SPIRV, b"BC\xc0\xde": Kind.BITCODE}
_CUBIN_ARCH_SPECIFIC, _BLACKWELL_ARCH_SPECIFIC = 0x800, 0x8


def describe(head: bytes) -> tuple[Kind, str | None]:
    """The kind, and for AMD the code object version, of a binary code object."""
    if head.startswith(_ELF_MAGIC) and len(head) >= HEAD_SIZE:
        abi_version, machine, _ = _ELF_FIELDS.unpack_from(head)
        kind = _MACHINES.get(machine, Kind.UNKNOWN)
        return kind, str(abi_version + 2) if kind is Kind.AMD_ELF else None
    return _MAGICS.get(head[:4], Kind.UNKNOWN), None


def read_loose(span: Span) -> Container | None:
    """All of `span` as one entry, if it starts like an AMD code object, a cubin or PTX. bare.py finds their ends."""
    head = span.head(ptx.LONGEST_PREAMBLE)
    kind, version = describe(head)
    if kind is Kind.AMD_ELF:
        target = _amd_target(head)
    elif kind is Kind.CUBIN:
        target = cubin_target(head)
    elif start := ptx.START.match(head):
        kind, version, target = Kind.PTX, start[1].decode(), f"compute_{start[2].decode()}"
    else:
        return None
    return Container(Format.LOOSE, span, (Entry(target, kind, parse_target(target), 0, span.size, version),))


def _amd_target(head: bytes) -> str:
    abi_version, _, flags = _ELF_FIELDS.unpack_from(head)
    processor = tables.AMD_MACHINES.get(flags & 0xFF, f"amdgcn-{flags & 0xFF:#x}")
    if abi_version >= 2:
        # Two bits each: unsupported, any, off, on.
        settings = {"sramecc": flags >> 10 & 3, "xnack": flags >> 8 & 3}
        features = tuple((name, setting == 3) for name, setting in settings.items() if setting >= 2)
    else:
        bits = {"sramecc": 0x200, "xnack": 0x100}
        features = tuple((name, bool(flags & bits[name])) for name in tables.AMD_FEATURES.get(processor, ()))
    return processor + format_features(features)


def cubin_target(head: bytes) -> str:
    abi_version, _, flags = _ELF_FIELDS.unpack_from(head)
    if abi_version >= 8:
        # CUDA 12.8 and 12.9 have the suffix here, and later ones in a section.
        return f"sm_{flags >> 8 & 0xFF}{'a' if flags & _BLACKWELL_ARCH_SPECIFIC else ''}"
    # Before sm_90 the bit meant something else.
    return f"sm_{flags & 0xFF}{'a' if flags & _CUBIN_ARCH_SPECIFIC and flags & 0xFF >= 90 else ''}"
