"""LLVM offload binaries, which the new offload driver and OpenMP put in `.llvm.offloading`."""

import struct

from splitter.base import limits
from splitter.base.span import Span
from splitter.containers import loose
from splitter.containers.bundle import decode_id
from splitter.containers.model import Container, Entry, FatbinHeader, Format, Kind
from splitter.gpu.targets import parse_target

MAGIC = b"\x10\xff\x10\xad"
# The last field is the size of the one entry in version 1, and the number of entries in later ones.
_HEADER = struct.Struct("<4xIQQQ")
_ENTRY = struct.Struct("<H2xIQQQQ")
# By version: the offsets of a key and of its value, and then the value's size.
_STRING_ROWS = {1: struct.Struct("<QQ"), 2: struct.Struct("<QQ8x"), 3: struct.Struct("<QQ8x")}
# Version 3 adds the size before compression, which is 0 if there was none.
_PLAIN_SIZE = struct.Struct("<32xQ")
_PTX_IMAGE = 5
_METADATA_ONLY = 1


def read_offload_binary(span: Span) -> Container:
    """Reads the binary at the start of `span`."""
    version, size, start, count = span.unpack(_HEADER, 0, "the offload binary's header")
    if version not in _STRING_ROWS:
        raise span.unread(f"unknown offload binary version {version}", "archsplit reads versions 1 to 3")
    if version == 3 and span.unpack(_PLAIN_SIZE, 0, "the offload binary's header")[0]:
        raise span.unread("it has a compressed offload binary", "build it without --offload-compress")
    span = span.part(0, size, "the offload binary")
    count = 1 if version == 1 else count
    limits.CONTAINER_ENTRIES.check(count, span.name)
    entries, string_count = [], 0
    for image_kind, flags, strings, rows, offset, image_size in span.part(start, count * _ENTRY.size).rows(_ENTRY):
        if version > 1 and flags & _METADATA_ONLY:
            continue
        string_count += rows
        limits.CONTAINER_ENTRIES.check(string_count, span.name)
        target = _target(span, strings, rows, _STRING_ROWS[version])
        kind, code_version = loose.describe(span.part(offset, image_size, f"{target}'s image").head(loose.HEAD_SIZE))
        if image_kind == _PTX_IMAGE:
            kind, target = Kind.PTX, target.replace("sm_", "compute_")
        entries.append(Entry(target, kind, parse_target(target), offset, image_size, code_version))
    if sum(entry.size for entry in entries) > span.size:
        raise span.error("damaged offload binary: its images overlap")
    return Container(Format.OFFLOAD_BINARY, span, tuple(entries))


def image_at(span: Span, offset: int, size: int, target: str) -> Entry:
    """An image as OpenMP's runtime is given it: on its own, or with its offload binary for a header."""
    stored = span.part(offset, size, f"{target}'s image")
    inside = read_offload_binary(stored).entries[:1] if stored.head(len(MAGIC)) == MAGIC else ()
    header = next((FatbinHeader(0, entry.offset, None, 0, 0) for entry in inside), None)
    kind, version = loose.describe(stored.after(header.size if header else 0).head(loose.HEAD_SIZE))
    kind = Kind.PTX if target.startswith("compute_") else kind
    return Entry(target, kind, parse_target(target), offset, size, version, header)


def _target(span: Span, start: int, count: int, row: struct.Struct) -> str:
    def string(position: int) -> str:
        return decode_id(span.after(position).head(limits.ID_LENGTH.most).partition(b"\0")[0])

    strings = {string(key): string(value) for key, value in span.part(start, count * row.size, "its strings").rows(row)}
    return strings.get("arch") or strings.get("triple", "unknown")
