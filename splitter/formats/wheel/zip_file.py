"""A zip file's members as they are stored, which zipfile neither gives nor takes."""

import calendar
import stat
import struct
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from splitter.base import limits
from splitter.base.span import Span, SpanFile
from splitter.base.stream import Stream, decompress
from splitter.base.workers import Workers
from splitter.tree import Member, MemberType, Packing

MAGIC = b"PK\x03\x04"
DAMAGE = (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, OSError)
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_CODECS = {zipfile.ZIP_DEFLATED: "deflate", zipfile.ZIP_BZIP2: "bzip2"}
_ENCRYPTED, _UNIX = 1, 3
# The times that a zip file can hold: 1980 to 2107.
EARLIEST, _LATEST = 315532800, 4354819198
# A small wheel of empty tables may well have any ratio, and can do no harm.
_HARMLESS_SIZE = 64 * limits.MIB
_BLOCK_SIZE, _DEFLATE_WINDOW = 2 * limits.MIB, 32 * limits.KIB


def entries(archive: Span) -> list[zipfile.ZipInfo]:
    """Refuses, before anything is unpacked, an archive that would be too much."""
    try:
        with zipfile.ZipFile(SpanFile(archive)) as opened:
            found = opened.infolist()
    except DAMAGE as error:
        raise archive.error(f"truncated or damaged wheel: {error}") from error
    size = sum(entry.file_size for entry in found)
    limits.MEMBERS.check(len(found), archive.name)
    limits.PACKAGE_SIZE.check(size, archive.name)
    if size > _HARMLESS_SIZE:
        limits.WHEEL_RATIO.check(size // archive.size, archive.name)
    return found


def packed_bytes(archive: Span, entry: zipfile.ZipInfo) -> Span:
    archive = archive.named(f"{archive.name}: {entry.filename}")
    if entry.flag_bits & _ENCRYPTED:
        raise archive.unread("it is encrypted")
    if entry.compress_type not in (zipfile.ZIP_STORED, *_CODECS):
        raise archive.unread(f"it is compressed with method {entry.compress_type}, which archsplit does not read")
    magic, name_size, extra_size = archive.unpack(_LOCAL_HEADER, entry.header_offset, "its header")
    if magic != MAGIC:
        raise archive.error("damaged wheel: its header is not where the directory says")
    return archive.part(entry.header_offset + _LOCAL_HEADER.size + name_size + extra_size, entry.compress_size)


def plain_chunks(packed: Span, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """No more than the directory promised. Raises at the end if they are not the right ones."""
    codec, crc = _CODECS.get(entry.compress_type), 0
    chunks = decompress(packed, codec) if codec else packed.windows()
    for chunk in Stream(chunks, packed.name).whole(entry.file_size, "the file"):
        crc = zlib.crc32(chunk, crc)
        yield chunk
    if crc != entry.CRC:
        raise packed.error("damaged wheel: the file does not match its CRC")


def mode_of(entry: zipfile.ZipInfo) -> int:
    """Installers look only at whether it is executable."""
    return entry.external_attr >> 16 & 0o777 or 0o644


def time_of(entry: zipfile.ZipInfo) -> int:
    _, month, day, *_ = entry.date_time
    return calendar.timegm(entry.date_time) if 1 <= month <= 12 and day else EARLIEST


class ZipWriter:
    """zipfile makes the headers and the directory, and this the bytes between them."""

    def __init__(self, archive: zipfile.ZipFile, workers: Workers) -> None:
        assert archive.fp
        self._archive, self._file, self._workers = archive, archive.fp, workers

    def add_directory(self, member: Member) -> None:
        self._put(_entry(member, zipfile.ZIP_STORED, 0, 0), ())

    def copy(self, member: Member, packing: Packing) -> None:
        self._put(_entry(member, packing.method, packing.plain.size, packing.crc), packing.packed.windows())

    def compress(self, member: Member, content: Span, crc: int, level: int) -> None:
        """In blocks, so that any number of threads gives the same bytes."""

        def block(start: int) -> bytes:
            before = content.part(max(start - _DEFLATE_WINDOW, 0), min(start, _DEFLATE_WINDOW)).read()
            encoder = zlib.compressobj(level, wbits=-zlib.MAX_WBITS, zdict=before)
            ending = zlib.Z_FINISH if start + _BLOCK_SIZE >= content.size else zlib.Z_SYNC_FLUSH
            return encoder.compress(content.after(start).head(_BLOCK_SIZE)) + encoder.flush(ending)

        with self._workers.ahead(block, range(0, content.size or 1, _BLOCK_SIZE)) as blocks:
            self._put(_entry(member, zipfile.ZIP_DEFLATED, content.size, crc), blocks)

    def _put(self, entry: zipfile.ZipInfo, chunks: Iterable[bytes]) -> None:
        file = self._file
        # The header's size must be settled first, and compressing can make a file a little larger.
        is_large = entry.file_size * 1.05 > zipfile.ZIP64_LIMIT
        entry.header_offset = file.tell()
        start = entry.header_offset + file.write(entry.FileHeader(is_large))
        file.writelines(chunks)
        self._archive.start_dir = end = file.tell()
        entry.compress_size = end - start
        file.seek(entry.header_offset)
        file.write(entry.FileHeader(is_large))
        file.seek(end)
        self._archive.filelist.append(entry)


@contextmanager
def writing(path: Path, workers: Workers) -> Iterator[ZipWriter]:
    with zipfile.ZipFile(path, "x") as archive:
        yield ZipWriter(archive, workers)


def _entry(member: Member, method: int, size: int, crc: int) -> zipfile.ZipInfo:
    is_directory = member.type is MemberType.DIRECTORY
    when = time.gmtime(min(max(member.mtime, EARLIEST), _LATEST))
    entry = zipfile.ZipInfo(f"{member.path}/" if is_directory else member.path, when[:6])
    entry.create_system = _UNIX
    entry.external_attr = (member.mode | (stat.S_IFDIR if is_directory else stat.S_IFREG)) << 16
    entry.compress_type, entry.file_size, entry.compress_size, entry.CRC = method, size, 0, crc
    return entry
