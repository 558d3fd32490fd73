"""An edited file as a list of pieces, so that neither version is ever held in memory."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass

from splitter.base.span import Span, windows_of, zeros


@dataclass(frozen=True, slots=True)
class Piece:
    size: int
    # An offset in the original, new content, or None for zeros.
    source: int | Span | None

    def part(self, start: int, size: int) -> "Piece":
        if isinstance(self.source, Span):
            return Piece(size, self.source.part(start, size))
        return Piece(size, None if self.source is None else self.source + start)


class Editor:
    """All offsets are those of the original file, which is why the cut is applied last."""

    def __init__(self, original: Span) -> None:
        self._original = original
        self._starts = [0]
        self._pieces = [Piece(original.size, 0)]
        self._cut = range(0)

    def write(self, offset: int, data: bytes) -> None:
        self.place(offset, Span.of_bytes(data))

    def place(self, offset: int, *contents: Span) -> None:
        for content in contents:
            self._put(offset, Piece(content.size, content))
            offset += content.size

    def copy(self, offset: int, source: int, size: int) -> None:
        """Puts the original's bytes from `source` at `offset`."""
        self._put(offset, Piece(self._original.part(source, size).size, source))

    def zero(self, offset: int, size: int) -> None:
        self._put(offset, Piece(size, None))

    def cut(self, offset: int, size: int) -> None:
        self._cut = range(offset, offset + size)

    def pieces(self) -> list[Piece]:
        first, last = self._divide(self._cut.start), self._divide(self._cut.stop)
        return self._pieces[:first] + self._pieces[last:]

    def spans(self) -> Iterator[Span]:
        for piece in self.pieces():
            if isinstance(piece.source, int):
                yield self._original.part(piece.source, piece.size)
            else:
                yield from [piece.source] if piece.source else map(Span.of_bytes, zeros(piece.size))

    def chunks(self) -> Iterator[bytes]:
        return windows_of(self.spans())

    def _put(self, offset: int, piece: Piece) -> None:
        self._original.part(offset, piece.size, "a table")
        if piece.size:
            first, last = self._divide(offset), self._divide(offset + piece.size)
            self._starts[first:last] = [offset]
            self._pieces[first:last] = [piece]

    def _divide(self, offset: int) -> int:
        """Makes a piece start at `offset`, and returns its index."""
        index = bisect.bisect_right(self._starts, offset) - 1
        piece, inside = self._pieces[index], offset - self._starts[index]
        if inside == 0:
            return index
        if inside < piece.size:
            self._pieces[index : index + 1] = [piece.part(0, inside), piece.part(inside, piece.size - inside)]
            self._starts.insert(index + 1, offset)
        return index + 1
