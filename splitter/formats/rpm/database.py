"""Reading rpm's database, in each of its three forms.

It holds each package's header as that was signed, so no file's size or digest in it can be changed.
"""

import sqlite3
import struct
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.scratch import Scratch
from splitter.base.span import Span
from splitter.formats.rpm.file_list import file_names
from splitter.formats.rpm.header import parse_header
from splitter.formats.rpm.tags import Tag

# openSUSE's: the magic number and the number of pages with slots; a slot's magic number, package and place.
_NDB_START, _NDB_SLOT = struct.Struct("<4s8xI16x"), struct.Struct("<4sII4x")
_NDB_PAGE, _NDB_BLOCK, _NDB_BLOB = 4096, 16, struct.Struct("<12xI")
# Berkeley DB's, as in RHEL 8: the magic number and the page size; a page's neighbours, used bytes and type.
_BDB_START, _BDB_PAGE = struct.Struct("<12xI4xI"), struct.Struct("<12xII2xHxB")
_BDB_HASH, _BDB_OVERFLOW = 0x061561, 7


def stale_warnings(database: Span, is_changed: Callable[[str], bool], scratch: Scratch) -> list[str]:
    try:
        headers = (parse_header(blob, database.name) for blob in _headers_in(database, scratch))
        names = {each.string(Tag.NAME) for each in headers if any(map(is_changed, file_names(each)))}
    except (BadInputError, sqlite3.Error, OSError) as error:
        cause = error.cause if isinstance(error, BadInputError) else error
        return [f"{database.name} is not read ({cause}), so `rpm -V` may report the files that have changed"]
    if not names:
        return []
    return [f"rpm's database cannot be changed, so `rpm -V` will report these packages: {' '.join(sorted(names))}"]


def _headers_in(database: Span, scratch: Scratch) -> Iterator[bytes]:
    if database.head(6) == b"SQLite":
        return _in_sqlite(database, scratch)
    return _in_ndb(database) if database.head(4) == b"RpmP" else _in_berkeley_db(database)


def _in_sqlite(database: Span, scratch: Scratch) -> Iterator[bytes]:
    is_file = isinstance(database.source, Path) and database.source.stat().st_size == database.size
    file = Path(str((database if is_file else scratch.concatenate([database], database.name)).source))
    # As immutable, so that no lock and no journal is made beside it.
    with closing(sqlite3.connect(f"{file.absolute().as_uri()}?immutable=1", uri=True)) as connection:
        yield from (blob for (blob,) in connection.execute("SELECT blob FROM Packages") if isinstance(blob, bytes))


def _in_ndb(database: Span) -> Iterator[bytes]:
    _, pages = database.unpack(_NDB_START, 0, "its header")
    slots = database.part(0, pages * _NDB_PAGE, "its slots").after(_NDB_START.size)
    for start in {block * _NDB_BLOCK for _, package, block in slots.rows(_NDB_SLOT) if package}:
        (size,) = database.unpack(_NDB_BLOB, start, "a package")
        yield database.part(start + _NDB_BLOB.size, size, "a package").read()


def _in_berkeley_db(database: Span) -> Iterator[bytes]:
    """A header that lists files is too large for a page of the table, and so has a chain of pages to itself."""
    magic, page_size = database.unpack(_BDB_START, 0, "its header")
    if magic != _BDB_HASH or page_size < 512:
        raise database.unread("it is in no format that rpm is known to use")
    pages = (database.unpack(_BDB_PAGE, start, "a page") for start in range(0, database.size, page_size))
    chained = {number: page for number, page in enumerate(pages) if page[-1] == _BDB_OVERFLOW}
    for number in [number for number, page in chained.items() if not page[0]]:
        parts = []
        while number in chained:
            _, following, used, _ = chained.pop(number)
            parts.append(database.part(number * page_size + _BDB_PAGE.size, used, "a page").read())
            number = following
        yield b"".join(parts)
