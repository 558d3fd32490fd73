"""The descriptor, which takes the GPU code's place in a split file. See docs/formats.md."""

import os
import re
import struct
from dataclasses import dataclass, replace

from splitter.base import limits
from splitter.base.span import Span
from splitter.containers import ccob
from splitter.containers.model import Container, Format
from splitter.elf.reader import Elf, string_at

MAGIC = b"ASPLDESC"
# The newest. A file gets the oldest that can describe it.
VERSION = 2
# Its home where no GPU section was vacated.
OWN_SECTION = ".archsplit"
_HEADER = struct.Struct("<8sH2xI16sQQIIII")
_SLOT = struct.Struct("<QBBB5x")
_EXTENSION, _BLOB = struct.Struct("<QII"), struct.Struct("<QQ")
_FORMAT_NUMBERS = {
    Format.BUNDLE: 1,
    Format.COMPRESSED_BUNDLE: 2,
    Format.FATBIN: 3,
    Format.OFFLOAD_BINARY: 4,
    Format.IN_PLACE: 5,
}
# The formats that a wrapper can lead to, and all that version 1 knows.
WRAPPED_FORMATS = (Format.BUNDLE, Format.COMPRESSED_BUNDLE, Format.FATBIN)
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
    # The address of OpenMP's table of images and the number of its rows, or zeros.
    image_table: tuple[int, int] = (0, 0)
    # The address and the size of each blob. Their container numbers follow those of the slots.
    blobs: tuple[tuple[int, int], ...] = ()

    @property
    def version(self) -> int:
        return 2 if self.blobs or any(self.image_table) else 1

    @property
    def run_path(self) -> str:
        """What leads the dynamic linker to a loader that lies among the packs."""
        return f"$ORIGIN/{self.relative_path}"

    @property
    def shapes(self) -> list[Shape]:
        """By container number."""
        return [*(shape for _, shape in self.slots), *[(_FORMAT_NUMBERS[Format.IN_PLACE], 0, 0)] * len(self.blobs)]

    def encode(self) -> bytes:
        body = b"".join(_SLOT.pack(address, *shape) for address, shape in self.slots)
        if self.version > 1:
            body += _EXTENSION.pack(*self.image_table, len(self.blobs))
            body += b"".join(_BLOB.pack(*blob) for blob in self.blobs)
        offsets = []
        for text in (self.directory_name, self.relative_path, self.installed_path):
            offsets.append(_HEADER.size + len(body))
            body += os.fsencode(text) + b"\0"
        wrappers = (self.wrappers_address, self.wrappers_size)
        size = _HEADER.size + len(body)
        return _HEADER.pack(MAGIC, self.version, size, self.identity, *wrappers, len(self.slots), *offsets) + body


def find_descriptor(elf: Elf) -> tuple[int, Descriptor] | None:
    """The descriptor of a split file, with its address. The loader may have any name, since auditwheel renames it."""
    if not elf.needed:
        return None
    for found in reversed(re.findall(rb"\0archsplit=([0-9a-f]{1,16})(?=\0)", elf.dynamic_strings)):
        span = elf.at_address(int(found, 16))
        if span.head(len(MAGIC)) != MAGIC:
            continue
        _, version, size, identity, wrappers, wrappers_size, count, *texts = span.unpack(_HEADER, 0, "the descriptor")
        if not 1 <= version <= VERSION:
            raise span.unread(f"unknown descriptor version {version}", "it needs a newer archsplit")
        limits.METADATA_SIZE.check(size, span.name)
        span = span.part(0, size, "the descriptor")
        rows = span.part(_HEADER.size, count * _SLOT.size, "the descriptor's containers").rows(_SLOT)
        slots = tuple((row[0], row[1:]) for row in rows)
        name, relative, installed = (string_at(span.read(), offset) for offset in texts)
        if any(shape[0] not in FORMATS for _, shape in slots):
            raise span.error("damaged descriptor: a container is of no known format")
        descriptor = Descriptor(identity, wrappers, wrappers_size, slots, name, relative, installed)
        return int(found, 16), _extended(descriptor, span) if version > 1 else descriptor
    return None


def _extended(descriptor: Descriptor, span: Span) -> Descriptor:
    rest = span.after(_HEADER.size + len(descriptor.slots) * _SLOT.size)
    table, rows, count = rest.unpack(_EXTENSION, 0, "the descriptor")
    blobs = rest.part(_EXTENSION.size, count * _BLOB.size, "the descriptor's blobs").rows(_BLOB)
    return replace(descriptor, image_table=(table, rows), blobs=tuple(blobs))
