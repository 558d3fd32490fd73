"""An edited file as a list of stretches, so that neither version is ever held in memory."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass

from splitter.base.span import Span, windows_of, zeros


@dataclass(frozen=True, slots=True)
class Stretch:
    size: int
    # An offset in the original, new content, or None for zeros.
    source: int | Span | None

    def part(self, start: int, size: int) -> "Stretch":
        if isinstance(self.source, Span):
            return Stretch(size, self.source.part(start, size))
        return Stretch(size, None if self.source is None else self.source + start)


class Editor:
    """All offsets are those of the original file, which is why the cut is applied last."""

    def __init__(self, original: Span) -> None:
        self._original = original
        self._starts = [0]
        self._stretches = [Stretch(original.size, 0)]
        self._cut = range(0)

    def write(self, offset: int, data: bytes) -> None:
        self.place(offset, Span.of_bytes(data))

    def place(self, offset: int, *contents: Span) -> None:
        """Puts the contents one after another, over what was there."""
        for content in contents:
            self._put(offset, Stretch(content.size, content))
            offset += content.size

    def copy(self, offset: int, source: int, size: int) -> None:
        """Puts the original's bytes from `source` at `offset`."""
        self._put(offset, Stretch(self._original.part(source, size).size, source))

    def zero(self, offset: int, size: int) -> None:
        self._put(offset, Stretch(size, None))

    def cut(self, offset: int, size: int) -> None:
        """Leaves a range out of the result. There is only one: a second call replaces the first."""
        self._cut = range(offset, offset + size)

    def stretches(self) -> list[Stretch]:
        """Those of the result, in order."""
        first, last = self._divide(self._cut.start), self._divide(self._cut.stop)
        return self._stretches[:first] + self._stretches[last:]

    def spans(self) -> Iterator[Span]:
        for stretch in self.stretches():
            if isinstance(stretch.source, int):
                yield self._original.part(stretch.source, stretch.size)
            else:
                yield from [stretch.source] if stretch.source else map(Span.of_bytes, zeros(stretch.size))

    def chunks(self) -> Iterator[bytes]:
        return windows_of(self.spans())

    def _put(self, offset: int, stretch: Stretch) -> None:
        self._original.part(offset, stretch.size, "a table")
        if stretch.size:
            first, last = self._divide(offset), self._divide(offset + stretch.size)
            self._starts[first:last] = [offset]
            self._stretches[first:last] = [stretch]

    def _divide(self, offset: int) -> int:
        """Makes a stretch start at `offset`, and returns its index."""
        index = bisect.bisect_right(self._starts, offset) - 1
        stretch, inside = self._stretches[index], offset - self._starts[index]
        if inside == 0:
            return index
        if inside < stretch.size:
            self._stretches[index : index + 1] = [stretch.part(0, inside), stretch.part(inside, stretch.size - inside)]
            self._starts.insert(index + 1, offset)
        return index + 1
