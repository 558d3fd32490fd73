"""The payload. The header says all there is to say of each file, so the archive only supplies the bytes.

It is cpio's "new ASCII" format, or rpm's own shorter one, which numbers the files and has no limit on their size.
"""

import re
import stat
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.span import WINDOW, Span
from splitter.base.stream import Stream
from splitter.base.text import as_bytes
from splitter.formats.rpm.file_list import FileRow, inode_numbers

_NEW_ASCII, _WITH_CRC, _STRIPPED = b"070701", b"070702", b"07070X"
_FIELD_COUNT, _SIZE_FIELD, _NAME_SIZE_FIELD = 13, 6, 11
_TRAILER = "TRAILER!!!"
_ALIGNMENT = 4


def contents_in(stream: Stream, rows: Sequence[FileRow]) -> Iterator[tuple[FileRow, Iterator[bytes]]]:
    """Each regular file that has bytes, under one of its names. They must be read before the next is taken."""
    by_name = {row.name.lstrip("/"): row for row in rows}
    carriers, seen = _carriers(rows), set[str]()
    while True:
        magic = stream.exactly(len(_NEW_ASCII), "the payload")
        if magic == _STRIPPED:
            (number,) = _fields(stream, 1)
            name = rows[number].name.lstrip("/") if number < len(rows) else f"file {number}"
            size = _stored_size(rows[number], carriers) if number < len(rows) else 0
        elif magic in (_NEW_ASCII, _WITH_CRC):
            fields = _fields(stream, _FIELD_COUNT)
            limits.PATH_LENGTH.check(fields[_NAME_SIZE_FIELD] - len("./\0"), stream.name)
            stored = stream.exactly(fields[_NAME_SIZE_FIELD], "a name").partition(b"\0")[0]
            name, size = stored.decode(errors="surrogateescape").removeprefix("./").lstrip("/"), fields[_SIZE_FIELD]
            if stored == _TRAILER.encode():
                break
        else:
            raise BadInputError(stream.name, f"damaged payload: no file starts at {stream.position - len(magic):#x}")
        row = by_name.get(name)
        if not row or name in seen or size not in (0, row.size if row.inode else len(as_bytes(row.link))):
            raise BadInputError(stream.name, f"damaged RPM: its header and its payload disagree on {name}")
        seen.add(name)
        _align(stream)
        end = stream.position + size
        if row.inode and size:
            yield row, stream.take(size, name)
        stream.skip_to(end, name)
        _align(stream)
    # Reading on also makes the codec check its checksum.
    if any(any(chunk) for chunk in stream.up_to(WINDOW)) or stream.read(1):
        raise BadInputError(stream.name, "damaged payload: data follows its end")


def _fields(stream: Stream, count: int) -> list[int]:
    text = stream.exactly(8 * count, "the payload")
    if not re.fullmatch(rb"[0-9A-Fa-f]*", text):
        raise BadInputError(stream.name, f"damaged payload: no number at {stream.position - len(text):#x}")
    return [int(text[start : start + 8], 16) for start in range(0, len(text), 8)]


def _align(stream: Stream) -> None:
    stream.exactly(-stream.position % _ALIGNMENT, "the payload")


def _carriers(rows: Sequence[FileRow]) -> dict[object, FileRow]:
    """Of a file's hard links, only the last has the bytes."""
    return {row.inode: row for row in rows if row.inode}


def _stored_size(row: FileRow, carriers: Mapping[object, FileRow]) -> int:
    if stat.S_ISLNK(row.mode):
        return len(as_bytes(row.link))
    return row.size if carriers.get(row.inode) is row else 0


def archive_of(rows: Sequence[FileRow], contents: Mapping[object, Span], is_stripped: bool) -> list[Span]:
    """`contents` are by inode. As rpm expects, the names of one file follow each other, after all other files."""
    carriers, inodes = _carriers(rows), inode_numbers(rows)
    links, spans = Counter(inodes), list[Span]()
    for number in sorted(range(len(rows)), key=lambda n: inodes[n] if links[inodes[n]] > 1 else 0):
        if (row := rows[number]).is_ghost:
            continue
        size = _stored_size(row, carriers)
        if is_stripped:
            spans.append(_padded(b"%s%08x" % (_STRIPPED, number)))
        else:
            fields = inodes[number], row.mode, 0, 0, links[inodes[number]], row.mtime, size
            spans.append(_entry(f".{row.name}", fields, row.device))
        if size:
            spans.append(contents[row.inode] if row.inode else Span.of_bytes(as_bytes(row.link)))
            spans.append(Span.of_bytes(bytes(-size % _ALIGNMENT)))
    return [*spans, _entry(_TRAILER, (0, 0, 0, 0, 1, 0, 0), 0)]


def _entry(name: str, fields: Sequence[int], device: int) -> Span:
    stored = as_bytes(name) + b"\0"
    numbers = (*fields, 0, 0, device >> 8, device & 0xFF, len(stored), 0)
    return _padded(_NEW_ASCII + b"".join(b"%08x" % number for number in numbers) + stored)


def _padded(data: bytes) -> Span:
    return Span.of_bytes(data + bytes(-len(data) % _ALIGNMENT))
