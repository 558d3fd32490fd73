"""The 32-bit relative references in code and unwind tables. Each is found by decoding, never by its value."""

import re
import struct
from collections.abc import Iterator

from splitter.elf.reader import Section
from splitter.sameness.addresses import AddressMap, DifferenceError

# An offset within a section, and the offset within it from which the value there counts.
Reference = tuple[int, int]
_RIP_OPERAND = re.compile(r"\[rip(?: ([+-]) (\w+))?\]")
_OMITTED, _RELATIVE_32, _LEB128 = 0xFF, 0x1B, 0x01
_LONGEST_INSTRUCTION, _STEP = 15, 1 << 16


def code_references(code: bytes) -> Iterator[Reference]:
    """Those of x86-64 code."""
    import capstone  # Slow to import, and builds that `archsplit compile` prepared are compared without it.

    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    decoder.skipdata = True
    position = 0
    while position < len(code):
        limit = position + _STEP
        for start, size, _, operands in decoder.disasm_lite(code[position : limit + _LONGEST_INSTRUCTION], position):
            if start >= limit:
                break
            position = start + size
            if "rip" in operands and (found := _RIP_OPERAND.search(operands)):
                encoded = struct.pack("<i", int(found[1] + found[2], 0) if found[1] else 0)
                # The displacement follows a ModR/M byte that says so, and only an immediate can follow it.
                places = (position - 4 - immediate for immediate in (4, 2, 1, 0))
                at = next(
                    (p for p in places if p > start and code[p : p + 4] == encoded and code[p - 1] & 0xC7 == 5), None
                )
                if at is not None:
                    yield at, position


def index_references(index: bytes) -> Iterator[Reference]:
    """Those of .eh_frame_hdr."""
    if index[:4] != b"\x01\x1b\x03\x3b":
        raise DifferenceError("its .eh_frame_hdr has an unknown encoding")
    yield 4, 4
    yield from ((offset, 0) for offset in range(12, len(index) - 3, 4))


class _Cursor:
    def __init__(self, data: bytes, position: int) -> None:
        self.data, self.position = data, position

    def number(self, size: int, signed: bool = False) -> int:
        if not 0 <= self.position <= len(self.data) - size:
            raise DifferenceError("its unwind tables cannot be read")
        self.position += size
        return int.from_bytes(self.data[self.position - size : self.position], "little", signed=signed)

    def leb128(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.number(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (1 << shift + 7) if signed and byte & 0x40 else value
        raise DifferenceError("its unwind tables cannot be read")

    def pointer(self, encoding: int) -> int:
        """Passes over a pointer, and returns its position."""
        if encoding & 0x7F != _RELATIVE_32:
            raise DifferenceError(f"its unwind tables use the pointer encoding {encoding:#x}")
        self.number(4)
        return self.position - 4


def frame_references(frames: bytes) -> Iterator[tuple[int, bool]]:
    """The position of each pointer in .eh_frame, and whether it leads to an exception table."""
    encodings: dict[int, dict[str, int]] = {}
    start = 0
    while start + 4 <= len(frames) and (length := _Cursor(frames, start).number(4)):
        cursor = _Cursor(frames, start + 4)
        if parent := cursor.number(4):
            own = encodings.get(start + 4 - parent, {})
            yield cursor.pointer(own.get("R", 0)), False
            cursor.number(4)
            if cursor.leb128() and "L" in own:
                yield cursor.pointer(own["L"]), True
        else:
            letters = frames[start + 9 : start + 20].partition(b"\0")[0].decode("latin-1")
            cursor.position += len(letters) + 2
            own = encodings[start] = {}
            for _ in range(4 if letters.startswith("z") else 0):
                cursor.leb128()
            for letter in (letter for letter in letters if letter in "PLR"):
                own[letter] = cursor.number(1)
                if letter == "P":
                    yield cursor.pointer(own[letter]), False
        start += 4 + length


def type_references(addresses: AddressMap, section: Section, tables: bytes) -> Iterator[Reference]:
    """Those of .gcc_except_table: the types that each function catches."""
    frame_section = addresses.sections.get(".eh_frame")
    frames = addresses.elf.table(frame_section) if frame_section else b""
    for position, is_table in frame_references(frames):
        if is_table and frame_section and (distance := _Cursor(frames, position).number(4, signed=True)):
            start = frame_section.sh_addr + position + distance - section.sh_addr
            yield from ((offset, offset) for offset in _type_offsets(_Cursor(tables, start)))


def _type_offsets(cursor: _Cursor) -> Iterator[int]:
    if cursor.number(1) != _OMITTED or (encoding := cursor.number(1)) == _OMITTED:
        return
    types_end = cursor.leb128() + cursor.position
    site_encoding = cursor.number(1)
    actions = cursor.leb128() + cursor.position
    pending: list[int] = []
    seen: set[int] = set()
    indexes: set[int] = set()
    while cursor.position < actions:
        for _ in range(3):
            _ = cursor.leb128() if site_encoding == _LEB128 else cursor.number(4)
        pending += [actions + action - 1] if (action := cursor.leb128()) else []
    while pending:
        if (position := pending.pop()) in seen:
            continue
        seen.add(position)
        record = _Cursor(cursor.data, position)
        kind = record.leb128(signed=True)
        pending += [here + step] if (here := record.position, step := record.leb128(signed=True))[1] else []
        # A negative kind is a list of the types that may be thrown.
        indexes.update(iter(_Cursor(cursor.data, types_end - kind - 1).leb128, 0) if kind < 0 else [kind])
    yield from (_Cursor(cursor.data, types_end - 4 * index).pointer(encoding) for index in indexes - {0})
