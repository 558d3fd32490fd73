"""Compressed offload bundles: a short header, then one plain bundle in zlib or zstd."""

import itertools
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from splitter.base import limits
from splitter.base.span import Span
from splitter.base.stream import Inflater, Stream, decompress
from splitter.containers import bundle, loose
from splitter.containers.model import BundleCompression, Container, Description, Entry, Format

MAGIC = b"CCOB"
CODECS = ("zlib", "zstd")
_START = struct.Struct("<4sHH")
# After the start: the total size (from version 2 on), the plain size, and a hash of the plain bundle.
_SIZES = {1: struct.Struct("<I8s"), 2: struct.Struct("<II8s"), 3: struct.Struct("<QQ8s")}
LONGEST_FRAME_HEADER = 18
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def read_compressed_bundle(span: Span) -> Container:
    """Reads the bundle at the start of `span`, decompressing only its table."""
    _, version, method = span.unpack(_START, 0, "the compressed bundle's header")
    if version not in _SIZES:
        raise span.unread(f"unknown compressed bundle (CCOB) version {version}", "archsplit reads versions 1 to 3")
    if method >= len(CODECS):
        raise span.unread(f"unknown compression method {method} in a compressed bundle")
    *total, plain_size, _ = span.unpack(_SIZES[version], _START.size, "the compressed bundle's header")
    limits.DECOMPRESSED_SIZE.check(plain_size, span.name)
    compression = BundleCompression(version, CODECS[method], _START.size + _SIZES[version].size, plain_size)
    if not total:
        total = [compression.header_size + _stream_size(span.after(compression.header_size), compression)]
    span = span.part(0, total[0], "the compressed bundle")
    table = Stream(plain_chunks(span, compression), span.name)
    entries, _ = bundle.read_entries(table, plain_size, lambda offset, size: b"")
    return Container(Format.COMPRESSED_BUNDLE, span, described_later(entries, span, compression), compression)


def described_later(entries: Sequence[Entry], span: Span, compression: BundleCompression) -> tuple[Entry, ...]:
    """The same entries, which all learn their kinds and versions in the first pass over the bundle."""
    inside = _Inside(entries, span, compression)
    return tuple(
        replace(entry, look_inside=_Look(inside, entry.offset)) if entry.size and not entry.is_host else entry
        for entry in entries
    )


def entry_chunks(plain: Stream, entry: Entry) -> Iterator[bytes]:
    """Reads an entry from the plain bundle. Its first bytes are noted, so that asking for its kind unpacks nothing."""
    if not entry.size:
        return iter(())
    head = _head(plain, entry)
    if isinstance(entry.look_inside, _Look):
        entry.look_inside.inside.descriptions[entry.offset] = loose.describe(head)
    return itertools.chain([head], plain.take(entry.size - len(head)))


def _head(plain: Stream, entry: Entry) -> bytes:
    plain.skip_to(entry.offset)
    return plain.exactly(min(entry.size, loose.HEAD_SIZE), "a code object")


@dataclass(frozen=True)
class _Inside:
    entries: Sequence[Entry]
    span: Span
    compression: BundleCompression
    # By the entries' offsets.
    descriptions: dict[int, Description] = field(default_factory=dict)

    def describe_all(self) -> None:
        plain = Stream(plain_chunks(self.span, self.compression), self.span.name)
        ordered = sorted((entry for entry in self.entries if entry.size), key=lambda entry: entry.offset)
        self.descriptions.update({entry.offset: loose.describe(_head(plain, entry)) for entry in ordered})


@dataclass(frozen=True)
class _Look:
    """A class and no closure, so that another process can hand it over with what it has found."""

    inside: _Inside
    offset: int

    def __call__(self) -> Description:
        if self.offset not in self.inside.descriptions:
            self.inside.describe_all()
        return self.inside.descriptions[self.offset]


def plain_chunks(span: Span, compression: BundleCompression) -> Iterator[bytes]:
    stream = Stream(decompress(span.after(compression.header_size), compression.codec), span.name)
    yield from stream.whole(compression.plain_size, "the compressed bundle")


def header(model: BundleCompression, payload: Span, plain_size: int, plain_hash: bytes) -> bytes:
    total = [model.header_size + payload.size] if model.version > 1 else []
    if model.version < 3 and max([plain_size, *total]) >> 32:
        raise payload.error(f"a compressed bundle of version {model.version} cannot hold 4 GiB")
    start = _START.pack(MAGIC, model.version, CODECS.index(model.codec))
    return start + _SIZES[model.version].pack(*total, plain_size, plain_hash)


def with_total_size(header: bytes, total: int) -> bytes:
    version = _START.unpack_from(header)[1]
    if version == 1:
        return header
    return header[: _START.size] + _SIZES[version].pack(total, *_SIZES[version].unpack_from(header, _START.size)[1:])


def _stream_size(payload: Span, compression: BundleCompression) -> int:
    """Version 1 does not say where it ends."""
    if compression.codec == "zstd":
        return zstd_frame_size(payload)
    inflater = Inflater(payload.windows(), "zlib", payload.name)
    plain_size = 0
    for chunk in inflater:
        plain_size += len(chunk)
        if plain_size > compression.plain_size:
            raise payload.error("damaged compressed bundle: it holds more than its header says")
    return inflater.consumed


def zstd_frame_size(frame: Span) -> int:
    start = frame.part(0, 5, "a zstd frame").read()
    if not start.startswith(_ZSTD_MAGIC):
        raise frame.error("damaged compressed bundle: no zstd frame follows its header")
    flags = start[4]
    single_segment = flags >> 5 & 1
    position = len(start) + (not single_segment) + (0, 1, 2, 4)[flags & 3] + (single_segment, 2, 4, 8)[flags >> 6]
    while True:
        block = int.from_bytes(frame.part(position, 3, "a zstd block").read(), "little")
        if not block:
            raise frame.error("truncated zstd frame in a compressed bundle")
        run_length_encoded = block >> 1 & 3 == 1
        position += 3 + (1 if run_length_encoded else block >> 3)
        if block & 1:
            return position + (4 if flags & 4 else 0)
