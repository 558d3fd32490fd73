"""The descriptor, which takes the GPU code's place in a split file. See docs/formats.md."""

import os
import re
import struct
from dataclasses import dataclass

from splitter.base import limits
from splitter.containers import ccob
from splitter.containers.model import Container, Format
from splitter.elf.reader import Elf, string_at

MAGIC = b"ASPLDESC"
VERSION = 1
_HEADER = struct.Struct("<8sH2xI16sQQIIII")
_SLOT = struct.Struct("<QBBB5x")
_FORMAT_NUMBERS = {Format.BUNDLE: 1, Format.COMPRESSED_BUNDLE: 2, Format.FATBIN: 3}
FORMATS = {number: format for format, number in _FORMAT_NUMBERS.items()}

# The format's number, and for a compressed bundle its version and method.
Shape = tuple[int, int, int]


def shape_of(container: Container) -> Shape:
    number, compression = _FORMAT_NUMBERS[container.format], container.compression
    return (number, compression.version, ccob.CODECS.index(compression.codec)) if compression else (number, 0, 0)


def marker(address: int) -> bytes:
    """The string in `.dynstr` through which the loader finds the descriptor."""
    return b"archsplit=%x" % address


@dataclass(frozen=True)
class Descriptor:
    identity: bytes
    wrappers_address: int
    wrappers_size: int
    # The old address and the shape of each container that was moved, by container number.
    slots: tuple[tuple[int, Shape], ...]
    directory_name: str
    relative_path: str
    installed_path: str

    def encode(self) -> bytes:
        body = b"".join(_SLOT.pack(address, *shape) for address, shape in self.slots)
        offsets = []
        for text in (self.directory_name, self.relative_path, self.installed_path):
            offsets.append(_HEADER.size + len(body))
            body += os.fsencode(text) + b"\0"
        wrappers = (self.wrappers_address, self.wrappers_size)
        size = _HEADER.size + len(body)
        return _HEADER.pack(MAGIC, VERSION, size, self.identity, *wrappers, len(self.slots), *offsets) + body


def find_descriptor(elf: Elf) -> tuple[int, Descriptor] | None:
    """The descriptor of a split file, with its address. The loader may have any name, since auditwheel renames it."""
    if not elf.needed:
        return None
    for found in reversed(re.findall(rb"\0archsplit=([0-9a-f]{1,16})(?=\0)", elf.dynamic_strings)):
        span = elf.at_address(int(found, 16))
        if span.head(len(MAGIC)) != MAGIC:
            continue
        _, version, size, identity, wrappers, wrappers_size, count, *texts = span.unpack(_HEADER, 0, "the descriptor")
        if version != VERSION:
            raise span.unread(f"unknown descriptor version {version}", "it needs a newer archsplit")
        limits.METADATA_SIZE.check(size, span.name)
        span = span.part(0, size, "the descriptor")
        rows = span.part(_HEADER.size, count * _SLOT.size, "the descriptor's containers").rows(_SLOT)
        slots = tuple((row[0], row[1:]) for row in rows)
        paths = [string_at(span.read(), offset) for offset in texts]
        return int(found, 16), Descriptor(identity, wrappers, wrappers_size, slots, *paths)
    return None
