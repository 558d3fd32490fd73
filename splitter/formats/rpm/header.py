"""rpm's header structure, which a package has twice and the database once for each package.

A value stays in its stored bytes until it is asked for, so tags that archsplit does not know are copied exactly.
"""

import struct
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.span import Span
from splitter.base.text import as_bytes

MAGIC = b"\x8e\xad\xe8\x01\0\0\0\0"
_SIZES, _INDEX_ROW = struct.Struct(">II"), struct.Struct(">IIiI")
_TAGS = limits.Limit(0xFFFF, "tags in one header")
# They say which part of a header is signed, and `encode` makes a new one.
_REGION_TAGS = range(61, 65)


class ValueType(IntEnum):
    CHAR = 1
    INT8 = 2
    INT16 = 3
    INT32 = 4
    INT64 = 5
    STRING = 6
    BINARY = 7
    STRINGS = 8
    TRANSLATIONS = 9


_NUMBERS = {ValueType.CHAR: "B", ValueType.INT8: "B", ValueType.INT16: "H", ValueType.INT32: "I", ValueType.INT64: "Q"}
_TEXTS = (ValueType.STRING, ValueType.STRINGS, ValueType.TRANSLATIONS)


@dataclass(frozen=True)
class TagValue:
    type: ValueType
    count: int
    data: bytes

    @property
    def alignment(self) -> int:
        return _width(self.type)


def _width(type: ValueType) -> int:
    return struct.calcsize(f">{_NUMBERS.get(type, 'B')}")


def of_numbers(numbers: Sequence[int], type: ValueType = ValueType.INT32) -> TagValue:
    return TagValue(type, len(numbers), struct.pack(f">{len(numbers)}{_NUMBERS[type]}", *numbers))


def of_strings(texts: Sequence[str], type: ValueType = ValueType.STRINGS) -> TagValue:
    return TagValue(type, len(texts), as_bytes("".join(f"{text}\0" for text in texts)))


def of_string(text: str, type: ValueType = ValueType.STRING) -> TagValue:
    return of_strings([text], type)


def of_binary(data: bytes) -> TagValue:
    return TagValue(ValueType.BINARY, len(data), data)


@dataclass(frozen=True)
class RpmHeader:
    values: Mapping[int, TagValue]
    # For errors.
    origin: str = field(compare=False)

    def __contains__(self, tag: int) -> bool:
        return tag in self.values

    def damage(self, cause: str) -> BadInputError:
        return BadInputError(self.origin, f"damaged RPM header: {cause}")

    def numbers(self, tag: int) -> Sequence[int]:
        """Empty if it has no such tag, as for `strings`."""
        value = self._typed(tag, _NUMBERS)
        return struct.unpack(f">{value.count}{_NUMBERS[value.type]}", value.data) if value else ()

    def strings(self, tag: int) -> Sequence[str]:
        value = self._typed(tag, _TEXTS)
        return value.data.decode(errors="surrogateescape").split("\0")[:-1] if value else ()

    def number(self, tag: int) -> int | None:
        return next(iter(self.numbers(tag)), None)

    def string(self, tag: int) -> str:
        return next(iter(self.strings(tag)), "")

    def _typed(self, tag: int, types: Container[ValueType]) -> TagValue | None:
        value = self.values.get(tag)
        if value and value.type not in types:
            raise self.damage(f"tag {tag} has the wrong type")
        return value

    def updated(self, values: Mapping[int, TagValue]) -> "RpmHeader":
        """rpm takes no empty value, so such a one removes its tag."""
        return RpmHeader({tag: value for tag, value in {**self.values, **values}.items() if value.count}, self.origin)

    def only(self, tags: Iterable[int]) -> "RpmHeader":
        return RpmHeader({tag: self.values[tag] for tag in tags if tag in self.values}, self.origin)

    def without(self, tags: Iterable[int]) -> "RpmHeader":
        return self.only(self.values.keys() - tags)

    def encode(self, region: int) -> bytes:
        """As one region of that tag, which is what a signature covers."""
        index, store = [], bytearray()
        for tag, value in sorted(self.values.items()):
            store += bytes(-len(store) % value.alignment)
            index.append(_INDEX_ROW.pack(tag, value.type, len(store), value.count))
            store += value.data
        index.insert(0, _INDEX_ROW.pack(region, ValueType.BINARY, len(store), _INDEX_ROW.size))
        store += _INDEX_ROW.pack(region, ValueType.BINARY, -len(index) * _INDEX_ROW.size, _INDEX_ROW.size)
        limits.METADATA_SIZE.check(len(store), self.origin)
        return b"".join([MAGIC, _SIZES.pack(len(index), len(store)), *index, store])


def header_at(span: Span, start: int) -> Span:
    """The bytes of the header that starts there, with its magic number."""
    count, size = span.unpack(_SIZES, start + len(MAGIC), "an RPM header")
    if span.part(start, 4).read() != MAGIC[:4]:
        raise span.error(f"damaged RPM: no header starts at {start:#x}")
    _TAGS.check(count, span.name)
    limits.METADATA_SIZE.check(size, span.name)
    return span.part(start, len(MAGIC) + _SIZES.size + count * _INDEX_ROW.size + size, "an RPM header")


def parse_header(data: bytes, origin: str) -> RpmHeader:
    """The database has its headers without the magic number."""
    data = data[len(MAGIC) :] if data.startswith(MAGIC[:4]) else data
    whole, values = Span.of_bytes(data, origin), dict[int, TagValue]()
    header = RpmHeader(values, origin)
    count, size = whole.unpack(_SIZES, 0, "an RPM header")
    _TAGS.check(count, origin)
    index = whole.part(_SIZES.size, count * _INDEX_ROW.size, "the tags of an RPM header")
    store = whole.part(index.end, size, "the values of an RPM header").read()
    rows = sorted((row for row in index.rows(_INDEX_ROW) if row[0] not in _REGION_TAGS), key=lambda row: row[2])
    # No value reaches into the next, so a small header cannot stand for a large one.
    for (tag, number, offset, items), end in zip(rows, [*(row[2] for row in rows[1:]), size], strict=False):
        if not ValueType.CHAR <= number <= ValueType.TRANSLATIONS or not 0 <= offset < end <= size or not items:
            raise header.damage(f"tag {tag} has no sound value")
        type, room = ValueType(number), store[offset:end]
        if type in _TEXTS:
            *texts, rest = room.split(b"\0", items)
            length = len(room) - len(rest) if len(texts) == items else len(room) + 1
        else:
            length = items * _width(type)
        if length > len(room):
            raise header.damage(f"the value of tag {tag} is cut short")
        values[tag] = TagValue(type, items, room[:length])
    return header
