"""The ar format, as static libraries and .deb files use it."""

import itertools
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from splitter.base import limits
from splitter.base.span import Span, total_size

MAGIC = b"!<arch>\n"
_HEADER = struct.Struct("16s32x10s2s")
_SYMBOL_TABLES = {b"/": struct.Struct(">I"), b"/SYM64/": struct.Struct(">Q")}


class Symbols(NamedTuple):
    """Neighbours in an index that are of one member. They stay in their file: C++ makes indexes of 300 MiB."""

    number: int
    # A zero byte ends each.
    names: Span


# A name, the content, and the symbols for the index.
NewMember = tuple[str, Span, Sequence[Symbols]]


def _raw_members(archive: Span) -> Iterator[tuple[int, bytes, Span]]:
    """The position, the name as stored, and the content of each, the tables included."""
    position, count = len(MAGIC), 0
    while position < archive.size:
        count += 1
        limits.MEMBERS.check(count, archive.name)
        name, size, terminator = archive.unpack(_HEADER, position, "an archive member's header")
        if terminator != b"`\n" or not size.strip().isdigit():
            raise archive.error(f"damaged archive member header at {position:#x}")
        name = name.rstrip()
        content = archive.part(position + _HEADER.size, int(size), f"the member {name.decode(errors='replace')}")
        yield position, name, content
        position += _HEADER.size + content.size + content.size % 2


def members(archive: Span) -> Iterator[tuple[str, Span]]:
    """The name and the content of each, without the index and the table of long names. Names may repeat."""
    long_names = b""
    for _, name, content in _raw_members(archive):
        if name == b"//":
            limits.METADATA_SIZE.check(content.size, archive.name)
            long_names = content.read()
        elif name not in _SYMBOL_TABLES:
            if name.startswith(b"/") and name[1:].isdigit():
                start = int(name[1:])
                name = long_names[start : start + limits.PATH_LENGTH.most].partition(b"\n")[0]
            text = name.removesuffix(b"/").decode(errors="surrogateescape")
            yield text, content.named(f"{archive.name}({text})")


def index(archive: Span) -> Iterator[tuple[int | None, Symbols]]:
    """All symbols in the index, with the number of their member, in which the tables count."""
    rows = list(_raw_members(archive))
    numbers = {position: number for number, (position, _, _) in enumerate(rows)}
    for _, name, content in rows:
        if word := _SYMBOL_TABLES.get(name):
            (count,) = content.unpack(word, 0, "the index")
            offsets = content.part(word.size, count * word.size, "the index").rows(word)
            names, start = content.after((count + 1) * word.size), 0
            for (offset,), own in itertools.groupby(zip(offsets, _ends(names), strict=False), key=lambda row: row[0]):
                ends = [end for _, end in own]
                yield numbers.get(offset), Symbols(len(ends), names.part(start, ends[-1] - start))
                start = ends[-1]


def _ends(names: Span) -> Iterator[int]:
    start = 0
    for window in names.windows():
        yield from (start + found.end() for found in re.finditer(b"\0", window))
        start += len(window)


def symbols_by_member(archive: Span) -> list[list[Symbols]]:
    """The symbols that the index gives each of `members`. Empty if there is no index."""
    names = [name for _, name, _ in _raw_members(archive)]
    own: dict[int | None, list[Symbols]] = {
        n: [] for n, name in enumerate(names) if name not in (b"//", *_SYMBOL_TABLES)
    }
    for number, symbols in index(archive):
        if number not in own:
            raise archive.error("damaged archive: its index leads to no member")
        own[number].append(symbols)
    return list(own.values()) if _SYMBOL_TABLES.keys() & set(names) else []


def assembled(members: Sequence[NewMember]) -> Iterator[Span]:
    """A new archive with an index, as GNU ar writes it: without times or owners."""
    long_names, stored_names = bytearray(), []
    for text, _, _ in members:
        name = text.encode(errors="surrogateescape") + b"/"
        is_short = len(name) <= 16 and name.count(b"/") == 1
        stored_names.append(name if is_short else b"/%d" % len(long_names))
        long_names += b"" if is_short else name + b"\n"
    rows = [(b"//", [Span.of_bytes(bytes(long_names))])] if long_names else []
    rows += zip(stored_names, ([content] for _, content, _ in members), strict=True)
    starts = list(itertools.accumulate((_room_for(total_size(parts)) for _, parts in rows), initial=0))
    starts = starts[1:] if long_names else starts
    listed = [(symbols, start) for (_, _, own), start in zip(members, starts, strict=False) for symbols in own]
    count, names = sum(symbols.number for symbols, _ in listed), [symbols.names for symbols, _ in listed]
    for kind, word in _SYMBOL_TABLES.items():
        first = len(MAGIC) + _room_for(word.size * (count + 1) + total_size(names))
        if not (first + starts[-1]) >> 8 * word.size:
            offsets = b"".join(word.pack(first + start) * symbols.number for symbols, start in listed)
            rows.insert(0, (kind, [Span.of_bytes(word.pack(count) + offsets), *names]))
            break
    yield Span.of_bytes(MAGIC)
    for name, parts in rows:
        yield Span.of_bytes(b"%-16s%-12d%-6d%-6d%-8d%-10d`\n" % (name, 0, 0, 0, 644, total_size(parts)))
        yield from (*parts, Span.of_bytes(b"\n" * (total_size(parts) % 2)))


def _room_for(size: int) -> int:
    return _HEADER.size + size + size % 2


def with_contents(archive: Span, contents: Mapping[int, Span]) -> Iterator[Span]:
    """The archive with other contents, given by the old ones' offsets. Its index follows the members."""
    rows = [(position, name, contents.get(old.offset, old)) for position, name, old in _raw_members(archive)]
    moves, end = {}, len(MAGIC)
    for position, _, content in rows:
        moves[position] = end
        end += _HEADER.size + content.size + content.size % 2
    yield archive.part(0, len(MAGIC))
    for position, name, content in rows:
        yield archive.part(position, _HEADER.size - 12)
        yield Span.of_bytes(f"{content.size:<10}`\n".encode())
        if word := _SYMBOL_TABLES.get(name):
            (count,) = content.unpack(word, 0, "the index")
            offsets = content.part(word.size, count * word.size, "the index").rows(word)
            yield Span.of_bytes(word.pack(count) + b"".join(word.pack(moves.get(old, 0)) for (old,) in offsets))
        yield content.after((count + 1) * word.size) if word else content
        yield Span.of_bytes(b"\n" * (content.size % 2))


def member_header(name: str, size: int, mtime: int) -> bytes:
    return f"{name:<16}{mtime:<12}0     0     100644  {size:<10}`\n".encode()
