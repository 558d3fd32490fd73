"""The archives into which ROCm's kpack moves the code objects of many libraries. See docs/inputs.md."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from splitter.base import limits
from splitter.base.messagepack import first_value
from splitter.base.span import Span
from splitter.base.stream import Stream, decompress
from splitter.containers import loose
from splitter.containers.model import Container, Description, Entry, FatbinHeader, Format, Kind
from splitter.gpu.targets import parse_target

MAGIC = b"KPAK"
_HEADER, _COUNT = struct.Struct("<4xIQ"), struct.Struct("<I")
_T = TypeVar("_T")


def read_kpack(span: Span) -> dict[str, Container]:
    """What the archive has of each container, by the key that its library asks for."""
    if span.head(len(MAGIC)) != MAGIC:
        raise span.error("a library looks for its code here, and it is no kpack archive")
    version, start = span.unpack(_HEADER, 0, "the kpack archive's header")
    if version != 1:
        raise span.unread(f"unknown kpack version {version}", "archsplit reads version 1")
    return _Reader(span, first_value(span.after(min(start, span.size)), "the kpack archive's table")).containers()


class _Reader:
    def __init__(self, span: Span, table: object) -> None:
        self._span, self._table = span, table
        self._is_compressed = False

    def containers(self) -> dict[str, Container]:
        places, toc, count = list(self._places()), self._field(self._table, "toc", dict), 0
        # The runtime looks only for the targets that the archive says it has.
        listed = {name for name in self._field(self._table, "gfx_arches", list) if isinstance(name, str)}
        containers = {}
        for key in toc:
            rows = self._field(toc, key, dict)
            count += 1 + len(rows)
            limits.FILE_ENTRIES.check(count, self._span.name)
            entries = (self._entry(target, row, places) for target, row in rows.items() if target in listed)
            containers[str(key)] = Container(Format.KPACK, self._span, tuple(entries))
        if sum(entry.size for each in containers.values() for entry in each.entries) > self._span.size:
            raise self._span.error("damaged kpack archive: its code objects overlap")
        return containers

    def _field(self, record: Any, key: object, kind: type[_T]) -> _T:
        value = record.get(key) if isinstance(record, Mapping) else None
        if not isinstance(value, kind):
            raise self._span.error(f"damaged kpack archive: its table has no valid {str(key)[:80]}")
        return value

    def _places(self) -> Iterator[Span]:
        """The stored bytes of each ordinal."""
        span, table = self._span, self._table
        scheme = self._field(table, "compression_scheme", str)
        if scheme == "none":
            for blob in self._field(table, "blobs", list):
                yield span.part(self._field(blob, "offset", int), self._field(blob, "size", int), "a code object")
            return
        if scheme != "zstd-per-kernel":
            raise span.unread(f"unknown kpack compression {scheme[:80]}")
        self._is_compressed, position = True, self._field(table, "zstd_offset", int)
        (count,) = span.unpack(_COUNT, position, "the number of code objects")
        limits.FILE_ENTRIES.check(count, span.name)
        for _ in range(count):
            position += _COUNT.size
            (size,) = span.unpack(_COUNT, position, "a code object's size")
            yield span.part(position + _COUNT.size, size, "a code object")
            position += size

    def _entry(self, target: str, row: object, places: list[Span]) -> Entry:
        limits.ID_LENGTH.check(len(target), self._span.name)
        ordinal, size = self._field(row, "ordinal", int), self._field(row, "original_size", int)
        if not 0 <= ordinal < len(places) or size < 0:
            raise self._span.error(f"damaged kpack archive: it has no code object number {ordinal}")
        limits.DECOMPRESSED_SIZE.check(size, self._span.name)
        stored, is_compressed = places[ordinal], self._is_compressed
        look_inside = _CodeObject(stored, is_compressed).describe
        header = FatbinHeader(0, 0, "zstd", stored.size, size) if is_compressed else None
        offset, original = stored.offset - self._span.offset, row.get("metadata") if isinstance(row, dict) else None
        own_id = str(original.get("target", target)) if isinstance(original, dict) else target
        return Entry(
            own_id, Kind.UNKNOWN, parse_target(target), offset, stored.size, None, header, look_inside=look_inside
        )


@dataclass(frozen=True)
class _CodeObject:
    """A class and no closure, so that another process can hand it over with what it has found."""

    stored: Span
    is_compressed: bool

    def describe(self) -> Description:
        return self._description

    @cached_property
    def _description(self) -> Description:
        chunks = decompress(self.stored, "zstd") if self.is_compressed else self.stored.windows(loose.HEAD_SIZE)
        return loose.describe(Stream(chunks, self.stored.name).read(loose.HEAD_SIZE))
