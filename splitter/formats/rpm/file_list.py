"""A header's list of files, which is one array for each attribute."""

import posixpath
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from splitter.base import limits
from splitter.base.text import as_bytes
from splitter.formats.rpm.dependencies import Dependency, DependencyKind, dependencies_of
from splitter.formats.rpm.header import RpmHeader, TagValue, ValueType, of_numbers, of_strings
from splitter.formats.rpm.tags import DIGEST_ALGORITHMS, FileFlag, Tag

Column = TypeVar("Column")
VERIFY_ALL = LARGEST_SHORT = 0xFFFFFFFF
# A file's reference to a dependency has the kind's letter above so many bits of its position.
_POSITION_BITS = 24
_FILE_DEPENDENCIES = limits.Limit(10_000_000, "references from files to dependencies")


@dataclass(frozen=True)
class FileAttributes:
    """What the spec said of a file, and then what rpmbuild found out about its content."""

    flags: int = 0
    verify_flags: int = VERIFY_ALL
    language: str = ""
    capabilities: str = ""
    color: int = field(default=0, compare=False)
    description: str = field(default="", compare=False)
    mime_type: str = field(default="", compare=False)
    dependencies: Sequence[tuple[DependencyKind, Dependency]] = field(default=(), compare=False)


@dataclass(frozen=True)
class FileRow:
    # Absolute, but in a source package.
    name: str
    mode: int
    size: int
    mtime: int
    device: int
    digest: str
    link: str
    user: str
    group: str
    # The same for all hard links of one file. None for what is not in the payload, or is no regular file.
    inode: object
    attributes: FileAttributes

    @property
    def is_ghost(self) -> bool:
        return bool(self.attributes.flags & FileFlag.GHOST)


def digest_algorithm(header: RpmHeader) -> str:
    number = header.number(Tag.FILE_DIGEST_ALGO) or 1
    if number not in DIGEST_ALGORITHMS:
        raise header.damage(f"its files' digests are of the unknown algorithm {number}")
    return DIGEST_ALGORITHMS[number]


def file_names(header: RpmHeader) -> Sequence[str]:
    bases = header.strings(Tag.BASE_NAMES)
    limits.MEMBERS.check(len(bases), header.origin)
    directories = _looked_up(header, header.numbers(Tag.DIR_INDEXES), header.strings(Tag.DIR_NAMES))
    limits.PATH_LENGTH.check(max(map(len, header.strings(Tag.DIR_NAMES)), default=0), header.origin)
    if len(directories) != len(bases):
        raise header.damage("its files and their directories differ in number")
    return list(map(str.__add__, directories, bases)) or header.strings(Tag.OLD_FILE_NAMES)


def _looked_up(header: RpmHeader, indexes: Sequence[int], table: Sequence[Column]) -> list[Column]:
    if indexes and max(indexes) >= len(table):
        raise header.damage("a file refers to something that the header lacks")
    return [table[index] for index in indexes]


def file_rows(header: RpmHeader) -> list[FileRow]:
    names = file_names(header)

    def column(values: Sequence[Column], default: Column) -> Sequence[Column]:
        if values and len(values) != len(names):
            raise header.damage("the attributes of its files differ in number")
        return values or [default] * len(names)

    def numbers(tag: Tag, default: int = 0) -> Sequence[int]:
        return column(header.numbers(tag), default)

    def strings(tag: Tag, default: str = "") -> Sequence[str]:
        return column(header.strings(tag), default)

    def from_table(tag: Tag, table: Tag) -> Sequence[str]:
        return column(_looked_up(header, header.numbers(tag), header.strings(table)) if table in header else (), "")

    referred, counts = _referred_to(header), numbers(Tag.FILE_DEPENDS_N)
    _FILE_DEPENDENCIES.check(sum(counts), header.origin)
    attributes = list(
        map(
            FileAttributes,
            numbers(Tag.FILE_FLAGS),
            numbers(Tag.FILE_VERIFY_FLAGS, VERIFY_ALL),
            strings(Tag.FILE_LANGS),
            strings(Tag.FILE_CAPS),
            numbers(Tag.FILE_COLORS),
            from_table(Tag.FILE_CLASS, Tag.CLASS_DICT),
            from_table(Tag.FILE_MIME_INDEX, Tag.MIME_DICT),
            (
                list(filter(None, referred[start : start + count]))
                for start, count in zip(numbers(Tag.FILE_DEPENDS_X), counts, strict=True)
            ),
        )
    )
    modes, places = numbers(Tag.FILE_MODES), zip(numbers(Tag.FILE_DEVICES), numbers(Tag.FILE_INODES), strict=True)
    inodes = (
        (place if place[1] else name) if stat.S_ISREG(mode) and not own.flags & FileFlag.GHOST else None
        for name, mode, place, own in zip(names, modes, places, attributes, strict=True)
    )
    return list(
        map(
            FileRow,
            names,
            modes,
            numbers(Tag.LONG_FILE_SIZES if Tag.LONG_FILE_SIZES in header else Tag.FILE_SIZES),
            numbers(Tag.FILE_MTIMES),
            numbers(Tag.FILE_RDEVS),
            strings(Tag.FILE_DIGESTS),
            strings(Tag.FILE_LINK_TOS),
            strings(Tag.FILE_USER_NAME, "root"),
            strings(Tag.FILE_GROUP_NAME, "root"),
            inodes,
            attributes,
        )
    )


def _references(header: RpmHeader) -> dict[int, tuple[DependencyKind, Dependency]]:
    return {
        ord(kind.letter) << _POSITION_BITS | position: (kind, each)
        for kind in DependencyKind
        for position, each in enumerate(dependencies_of(header, kind))
    }


def _referred_to(header: RpmHeader) -> list[tuple[DependencyKind, Dependency] | None]:
    return list(map(_references(header).get, header.numbers(Tag.DEPENDS_DICT)))


def in_header_order(rows: Iterable[FileRow]) -> list[FileRow]:
    """rpm finds a file by bisection."""
    return sorted(rows, key=lambda row: as_bytes(row.name))


def inode_numbers(rows: Sequence[FileRow]) -> list[int]:
    """As rpmbuild gives them: the position of a file's first name, from 1."""
    first: dict[object, int] = {}
    return [first.setdefault(row.inode, n) if row.inode else n for n, row in enumerate(rows, 1)]


def file_tags(rows: Sequence[FileRow], header: RpmHeader, long_sizes: bool) -> dict[int, TagValue]:
    """The arrays for those files. `header` has the dependencies that they refer to."""
    own = [row.attributes for row in rows]
    places = [posixpath.split(row.name) for row in rows]
    numbers = {each: number for number, each in _references(header).items()}
    referred, starts, counts = list[int](), [], []
    for each in own:
        found = [numbers[dependency] for dependency in each.dependencies if dependency in numbers]
        starts.append(len(referred) if found else 0)
        counts.append(len(found))
        referred += found
    sizes = of_numbers([row.size for row in rows], ValueType.INT64 if long_sizes else ValueType.INT32)
    return {
        **_with_table(Tag.DIR_INDEXES, Tag.DIR_NAMES, [posixpath.join(above, "") for above, _ in places]),
        Tag.BASE_NAMES: of_strings([name for _, name in places]),
        Tag.LONG_FILE_SIZES if long_sizes else Tag.FILE_SIZES: sizes,
        Tag.FILE_MODES: of_numbers([row.mode for row in rows], ValueType.INT16),
        Tag.FILE_RDEVS: of_numbers([row.device for row in rows], ValueType.INT16),
        Tag.FILE_MTIMES: of_numbers([row.mtime for row in rows]),
        Tag.FILE_DIGESTS: of_strings([row.digest for row in rows]),
        Tag.FILE_LINK_TOS: of_strings([row.link for row in rows]),
        Tag.FILE_USER_NAME: of_strings([row.user for row in rows]),
        Tag.FILE_GROUP_NAME: of_strings([row.group for row in rows]),
        Tag.FILE_DEVICES: of_numbers([1] * len(rows)),
        Tag.FILE_INODES: of_numbers(inode_numbers(rows)),
        Tag.FILE_FLAGS: of_numbers([each.flags for each in own]),
        Tag.FILE_VERIFY_FLAGS: of_numbers([each.verify_flags for each in own]),
        Tag.FILE_LANGS: of_strings([each.language for each in own]),
        Tag.FILE_CAPS: of_strings(_unless_blank([each.capabilities for each in own])),
        Tag.FILE_COLORS: of_numbers([each.color for each in own]),
        **_with_table(Tag.FILE_CLASS, Tag.CLASS_DICT, _unless_blank([each.description for each in own])),
        **_with_table(Tag.FILE_MIME_INDEX, Tag.MIME_DICT, _unless_blank([each.mime_type for each in own])),
        Tag.FILE_DEPENDS_X: of_numbers(starts if referred else ()),
        Tag.FILE_DEPENDS_N: of_numbers(counts if referred else ()),
        Tag.DEPENDS_DICT: of_numbers(referred),
    }


def _unless_blank(texts: Sequence[str]) -> Sequence[str]:
    return texts if any(texts) else ()


def _with_table(tag: Tag, table: Tag, texts: Sequence[str]) -> Mapping[int, TagValue]:
    positions = {text: position for position, text in enumerate(dict.fromkeys(texts))}
    return {tag: of_numbers([positions[text] for text in texts]), table: of_strings(list(positions))}
