"""Writing a zip file from members that may be packed already, which zipfile does not take."""

import calendar
import copy
import stat
import time
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from splitter.base.deflate import crc_of, deflate_blocks
from splitter.base.span import Span
from splitter.base.workers import Workers
from splitter.tree import Member, MemberType

_UNIX, _SIZES_FOLLOW = 3, 8
# The times that a zip file can hold: 1980 to 2107.
EARLIEST, _LATEST = 315532800, 4354819198
# That of zip, and of the tools that build wheels.
USUAL_LEVEL = 6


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

    def add(self, member: Member, level: int = USUAL_LEVEL) -> None:
        """A file that is still as an archive held it is not compressed again."""
        content, packing = member.content, member.packing
        if not content:
            self._put(_entry(member, zipfile.ZIP_STORED, 0, 0), ())
        elif packing and packing.plain == content:
            self._put(_entry(member, packing.method, content.size, packing.crc), packing.packed.windows())
        else:
            with deflate_blocks(content, level, self._workers) as blocks:
                self._put(_entry(member, zipfile.ZIP_DEFLATED, content.size, crc_of(content)), blocks)

    def copy(self, name: str, entry: zipfile.ZipInfo, packed: Span) -> None:
        """Adds a member of a zip file that was written here, under any name."""
        renamed = copy.copy(entry)
        renamed.filename, renamed.extra = name, b""
        self._put(renamed, packed.windows())

    def keep(self, entry: zipfile.ZipInfo, packed: Span) -> None:
        """Adds a member of any zip file as it was."""
        entry.flag_bits &= ~_SIZES_FOLLOW
        self._put(entry, packed.windows())

    def rewrite(self, entry: zipfile.ZipInfo, content: Span) -> None:
        """Adds a member of any zip file with other bytes. One that was stored stays so."""
        entry.file_size, entry.CRC = content.size, crc_of(content)
        if entry.compress_type == zipfile.ZIP_STORED:
            self.keep(entry, content)
            return
        entry.compress_type, entry.flag_bits = zipfile.ZIP_DEFLATED, entry.flag_bits & ~_SIZES_FOLLOW
        with deflate_blocks(content, USUAL_LEVEL, self._workers) as blocks:
            self._put(entry, blocks)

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
def writing(path: Path, workers: Workers, comment: bytes = b"") -> Iterator[ZipWriter]:
    with zipfile.ZipFile(path, "x") as archive:
        archive.comment = comment
        yield ZipWriter(archive, workers)


def _entry(member: Member, method: int, size: int, crc: int) -> zipfile.ZipInfo:
    is_directory = member.type is MemberType.DIRECTORY
    when = time.gmtime(min(max(member.mtime, EARLIEST), _LATEST))
    entry = zipfile.ZipInfo(f"{member.path}/" if is_directory else member.path, when[:6])
    entry.create_system = _UNIX
    entry.external_attr = (member.mode | (stat.S_IFDIR if is_directory else stat.S_IFREG)) << 16
    entry.compress_type, entry.file_size, entry.compress_size, entry.CRC = method, size, 0, crc
    return entry
