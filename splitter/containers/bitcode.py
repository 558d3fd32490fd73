"""The functions that LLVM bitcode defines, from the symbol table that LLVM appends for linkers."""

import struct
from collections.abc import Iterator

from splitter.base import limits
from splitter.base.span import Span

_BLOCK = struct.Struct("<II")
_ENTER_BLOCK, _STRINGS, _SYMBOLS = 1, 23, 25
# The offset and the number of the symbols, after the version, the producer, the modules and the comdats.
_SYMBOL_RANGE = struct.Struct("<28xII")
_SYMBOL = struct.Struct("<II12xI")
_UNDEFINED, _EXECUTABLE = 1 << 3, 1 << 13
# Both blocks define one abbreviation, and then use it for a blob, whose length comes after this many bits.
_BITS_BEFORE_LENGTH = 24


def defined_functions(code: Span) -> set[str] | None:
    """The names of the functions in its symbol table. None if it has no such table."""
    blobs = {number: _blob(body) for number, body in _blocks(code) if number in (_STRINGS, _SYMBOLS)}
    if len(blobs) < 2:
        return None
    limits.ELF_TABLE_SIZE.check(blobs[_STRINGS].size, code.name)
    names, table = blobs[_STRINGS].read(), blobs[_SYMBOLS]
    start, count = table.unpack(_SYMBOL_RANGE, 0, "the bitcode's symbol table")
    return {
        names[offset : offset + min(size, 1 << 16)].decode(errors="surrogateescape")
        for offset, size, flags in table.part(start, count * _SYMBOL.size, "the bitcode's symbols").rows(_SYMBOL)
        if flags & _EXECUTABLE and not flags & _UNDEFINED
    }


def _blocks(code: Span) -> Iterator[tuple[int, Span]]:
    """Those at the top level, each of which starts on a word and gives its length."""
    position = 4
    while position + _BLOCK.size <= code.size:
        start, words = code.unpack(_BLOCK, position, "a bitcode block")
        if start & 3 != _ENTER_BLOCK:
            return
        yield start >> 2 & 0xFF, code.part(position + _BLOCK.size, 4 * words, "a bitcode block")
        position += _BLOCK.size + 4 * words


def _blob(body: Span) -> Span:
    """Its length is in groups of five bits, each with a sixth that says whether more follow."""
    bits, used, size = int.from_bytes(body.head(16), "little"), _BITS_BEFORE_LENGTH, 0
    for shift in range(0, 40, 5):
        group = bits >> used & 0x3F
        size, used = size | (group & 0x1F) << shift, used + 6
        if group < 0x20:
            break
    return body.part(-(-used // 32) * 4, size, "a bitcode table")
