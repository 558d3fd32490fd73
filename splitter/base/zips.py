"""Reading a zip file, with the same bounded decompressors as everything else."""

import copy
import struct
import zipfile
from collections.abc import Iterator

from splitter.base import limits
from splitter.base.span import Span, SpanFile
from splitter.base.stream import Stream, decompress
from splitter.base.zlibs import fast_zlib

MAGIC = b"PK\x03\x04"
DAMAGE = (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, OSError)
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_CODECS = {zipfile.ZIP_DEFLATED: "deflate", zipfile.ZIP_BZIP2: "bzip2"}
_EXTRA = struct.Struct("<HH")
_ENCRYPTED, _ZIP64, _UTF_8 = 1, 1, 0x800


def entries(archive: Span) -> list[zipfile.ZipInfo]:
    """A zip file's directory. An archive that would be too much is refused before anything is unpacked."""
    try:
        with zipfile.ZipFile(SpanFile(archive)) as opened:
            found = opened.infolist()
    except DAMAGE as error:
        raise archive.error(f"truncated or damaged archive: {error}") from error
    if not all(entry.filename for entry in found):
        raise archive.error("damaged archive: a member has no name")
    limits.MEMBERS.check(len(found), archive.name)
    limits.PACKAGE_SIZE.check(sum(entry.file_size for entry in found), archive.name)
    return found


def packed_bytes(archive: Span, entry: zipfile.ZipInfo) -> Span:
    """A member as it is stored, which zipfile does not give."""
    archive = archive.named(f"{archive.name}: {entry.filename}")
    if entry.flag_bits & _ENCRYPTED:
        raise archive.unread("it is encrypted")
    if entry.compress_type not in (zipfile.ZIP_STORED, *_CODECS):
        raise archive.unread(f"it is compressed with method {entry.compress_type}, which archsplit does not read")
    magic, name_size, extra_size = archive.unpack(_LOCAL_HEADER, entry.header_offset, "its header")
    if magic != MAGIC:
        raise archive.error("damaged archive: its header is not where the directory says")
    return archive.part(entry.header_offset + _LOCAL_HEADER.size + name_size + extra_size, entry.compress_size)


def plain_chunks(packed: Span, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """A member's bytes, and no more than the directory promised. Raises at the end if they are not the right ones."""
    codec, crc = _CODECS.get(entry.compress_type), 0
    chunks = decompress(packed, codec) if codec else packed.windows()
    for chunk in Stream(chunks, packed.name).whole(entry.file_size, "the file"):
        crc = fast_zlib.crc32(chunk, crc)
        yield chunk
    if crc != entry.CRC:
        raise packed.error("damaged archive: the file does not match its CRC")


def name_bytes(entry: zipfile.ZipInfo) -> bytes:
    """Its name as it is stored. zipfile takes one without the flag for CP437, which it seldom is."""
    return entry.orig_filename.encode("utf-8" if entry.flag_bits & _UTF_8 else "cp437")


def comment_of(archive: Span) -> bytes:
    with zipfile.ZipFile(SpanFile(archive)) as opened:
        return opened.comment


class _AsRead(zipfile.ZipInfo):
    __slots__ = ()

    def _encodeFilenameFlags(self) -> tuple[bytes, int]:
        return name_bytes(self), self.flag_bits


def for_writing(entry: zipfile.ZipInfo) -> zipfile.ZipInfo:
    """A copy that zipfile writes under the same name, with the same extra fields."""
    own = copy.copy(entry)
    own.__class__, own.extra = _AsRead, _without_zip64(entry.extra)
    return own


def _without_zip64(extra: bytes) -> bytes:
    """A member's extra fields, less the one with its sizes, which a writer makes anew."""
    kept, position = b"", 0
    while position + _EXTRA.size <= len(extra):
        kind, size = _EXTRA.unpack_from(extra, position)
        kept += b"" if kind == _ZIP64 else extra[position : position + _EXTRA.size + size]
        position += _EXTRA.size + size
    return kept
