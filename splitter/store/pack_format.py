"""The layout of a pack. docs/formats.md describes it, and loader/pack.c reads it."""

import struct
import zlib
from dataclasses import dataclass

from splitter.base import checksum, limits
from splitter.base.span import Span
from splitter.containers.bundle import decode_id, encode_id
from splitter.containers.model import EntryKey
from splitter.elf.descriptor import FORMATS, WRAPPED_FORMATS, Shape

MAGIC = b"ASPLPACK"
VERSION = 1
SUFFIX = ".pack"
_HEADER = struct.Struct("<8sHHI16sQIIII4x")
_CRC = struct.Struct("<I")
_PIECE = struct.Struct("<IBBBxIIQQQ16s")
_ENTRY = struct.Struct("<QQQIHHI4x16s")
# The feature of having pieces of a format that only descriptors of version 2 name.
_LATER_FORMATS = 1
NO_CHECKSUM = bytes(16).hex()
# Leaves room for the entries of packs that are made later.
SORT_KEY_STEP = 1 << 32


@dataclass(frozen=True)
class Label:
    """What the loader knows an entry by, and where in its container it puts it."""

    key: EntryKey
    sort_key: int

    @classmethod
    def at(cls, key: EntryKey, index: int) -> "Label":
        """The label of the original's entry of that index."""
        return cls(key, (index + 1) * SORT_KEY_STEP)


@dataclass
class PackEntry:
    key: EntryKey
    sort_key: int
    # Within the piece's plain bytes.
    offset: int
    size: int
    checksum: str = NO_CHECKSUM


@dataclass
class Piece:
    """One family's share of one container."""

    container: int
    shape: Shape
    entries: list[PackEntry]
    offset: int = 0
    size: int = 0
    plain_size: int = 0
    # These two are for compressed pieces only: of the plain bytes, and of the stored ones.
    adler32: int = 0
    checksum: str = NO_CHECKSUM


@dataclass
class PackIndex:
    identity: bytes
    # The GPUs that the pack serves, as in package names.
    gpus: list[str]
    pieces: list[Piece]
    file_size: int = 0

    def encode(self) -> bytes:
        gpus = " ".join(self.gpus).encode()
        strings = bytearray(gpus)
        id_offsets: dict[bytes, int] = {}
        pieces, entries = [], []
        for piece in self.pieces:
            sizes = (piece.adler32, piece.offset, piece.size, piece.plain_size, bytes.fromhex(piece.checksum))
            pieces.append(_PIECE.pack(piece.container, *piece.shape, len(piece.entries), *sizes))
            for entry in piece.entries:
                kind, name, occurrence = entry.key
                raw = encode_id(name)
                if raw not in id_offsets:
                    id_offsets[raw] = len(strings)
                    strings += raw
                key = (id_offsets[raw], len(raw), kind, occurrence)
                entries.append(
                    _ENTRY.pack(entry.sort_key, entry.offset, entry.size, *key, bytes.fromhex(entry.checksum))
                )
        counts = (len(pieces), len(entries), len(strings), len(gpus))
        features = _LATER_FORMATS * any(FORMATS[piece.shape[0]] not in WRAPPED_FORMATS for piece in self.pieces)
        header = _HEADER.pack(
            MAGIC, VERSION, checksum.ALGORITHM_NUMBER, features, self.identity, self.file_size, *counts
        )
        tables = b"".join((*pieces, *entries, strings))
        return header + _CRC.pack(zlib.crc32(header + tables)) + tables


def read_index(pack: Span) -> PackIndex:
    magic, version, algorithm, features, identity, file_size, piece_count, entry_count, strings_size, gpus_size = (
        pack.unpack(_HEADER, 0, "the pack's header")
    )
    if magic != MAGIC:
        raise pack.error("not an archsplit pack")
    if (version, algorithm, features & ~_LATER_FORMATS) != (VERSION, checksum.ALGORITHM_NUMBER, 0):
        raise pack.unread(f"unknown pack format (version {version})", "it needs a newer archsplit")
    if file_size != pack.size:
        raise pack.error(f"truncated or damaged pack: it has {pack.size} bytes and should have {file_size}")
    entries_start = piece_count * _PIECE.size
    strings_start = entries_start + entry_count * _ENTRY.size
    limits.METADATA_SIZE.check(strings_start + strings_size, pack.name)
    tables = pack.part(_HEADER.size + _CRC.size, strings_start + strings_size, "the pack's index").read()
    if (zlib.crc32(pack.head(_HEADER.size) + tables),) != pack.unpack(_CRC, _HEADER.size, "the pack's header"):
        raise pack.error("damaged pack: its index does not match its checksum")

    strings = tables[strings_start:]
    entries = [
        PackEntry((kind, decode_id(strings[name : name + length]), occurrence), sort_key, offset, size, digest.hex())
        for sort_key, offset, size, name, length, kind, occurrence, digest in _ENTRY.iter_unpack(
            tables[entries_start:strings_start]
        )
    ]
    pieces: list[Piece] = []
    taken = 0
    for row in _PIECE.iter_unpack(tables[:entries_start]):
        container, number, ccob_version, method, count, adler32, offset, size, plain_size, digest = row
        own = entries[taken : taken + count]
        taken += count
        pack.part(offset, size, f"container {container}")
        limits.DECOMPRESSED_SIZE.check(plain_size, pack.name)
        if number not in FORMATS or method > 1 or any(entry.offset + entry.size > plain_size for entry in own):
            raise pack.error(f"damaged pack: container {container} is malformed")
        if pieces and container <= pieces[-1].container:
            raise pack.error("damaged pack: its containers are out of order")
        shape = (number, ccob_version, method)
        pieces.append(Piece(container, shape, own, offset, size, plain_size, adler32, digest.hex()))
    if taken != len(entries):
        raise pack.error("damaged pack: its entries do not add up")
    return PackIndex(identity, decode_id(strings[:gpus_size]).split(), pieces, file_size)
