"""Clang offload bundles: a magic, a count, and an offset, a size and an ID for each entry."""

import re
import struct
from collections.abc import Callable, Sequence

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.span import Span
from splitter.base.stream import Stream
from splitter.containers import loose
from splitter.containers.model import Container, Entry, Format, Kind
from splitter.gpu.targets import SPIRV, parse_target

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
CODE_ALIGNMENT = 4096
_HEADER = struct.Struct("<24sQ")
_ROW = struct.Struct("<QQQ")
# The offload kind and the triple come first. Compilers have written the triple with three parts and with four.
_TARGET_IN_ID = re.compile(rf"(?:[^-]*-){{4,5}}((?:gfx[0-9]|sm_[0-9]|{SPIRV}).*)", re.DOTALL)


def read_bundle(span: Span) -> Container:
    """Reads the bundle at the start of `span`."""
    table = Stream(span.windows(CODE_ALIGNMENT), span.name)
    entries, size = read_entries(table, span.size, lambda offset, size: span.part(offset, size).read())
    return Container(Format.BUNDLE, span.part(0, size), entries)


def read_entries(table: Stream, room: int, peek: Callable[[int, int], bytes]) -> tuple[tuple[Entry, ...], int]:
    """The entries and the bundle's length. `peek` is called with rising offsets, once the table is read."""
    magic, count = _HEADER.unpack(table.exactly(_HEADER.size, "the bundle's header"))
    if magic != MAGIC:
        raise BadInputError(table.name, "the data is not an offload bundle")
    limits.CONTAINER_ENTRIES.check(count, table.name)
    rows = []
    for index in range(count):
        offset, size, id_size = _ROW.unpack(table.exactly(_ROW.size, "the bundle's table"))
        limits.ID_LENGTH.check(id_size, table.name)
        rows.append((offset, size, index, decode_id(table.exactly(id_size, "the bundle's table"))))

    end = table.position
    entries = {}
    for offset, size, index, entry_id in sorted(rows):
        if size and offset < end:
            raise BadInputError(table.name, f"damaged bundle: {entry_id} overlaps the data before it")
        if size and offset + size > room:
            raise BadInputError(table.name, f"truncated or damaged bundle: {entry_id} ends past the available data")
        head = peek(offset, min(size, loose.HEAD_SIZE)) if size else b""
        entries[index] = make_entry(entry_id, offset if size else 0, size, head)
        end = offset + size if size else end
    return tuple(entries[index] for index in range(count)), end


def table(rows: Sequence[tuple[int, Entry]]) -> bytes:
    """A bundle's start, for entries at these offsets."""
    encoded = (_ROW.pack(offset, entry.size, len(encode_id(entry.id))) + encode_id(entry.id) for offset, entry in rows)
    return _HEADER.pack(MAGIC, len(rows)) + b"".join(encoded)


def make_entry(entry_id: str, offset: int, size: int, head: bytes) -> Entry:
    kind, version = loose.describe(head)
    found = _TARGET_IN_ID.fullmatch(entry_id)
    target = parse_target(found[1] if found else entry_id)
    return Entry(entry_id, Kind.HOST if entry_id.startswith("host-") else kind, target, offset, size, version)


def decode_id(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def encode_id(entry_id: str) -> bytes:
    return entry_id.encode(errors="surrogateescape")
