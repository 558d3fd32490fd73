"""An edited file as a list of stretches, so that neither version is ever held in memory."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from splitter.base.span import Span, windows_of, zeros


@dataclass(frozen=True, slots=True)
class Extent:
    size: int
    # An offset in the original, new content, or None for zeros.
    source: int | Span | None

    def part(self, start: int, size: int) -> "Extent":
        if isinstance(self.source, Span):
            return Extent(size, self.source.part(start, size))
        return Extent(size, None if self.source is None else self.source + start)


class Editor:
    """All offsets are those of the original file, which is why the cuts are applied last."""

    def __init__(self, original: Span) -> None:
        self._original = original
        # Each at its offset. A later one hides what it covers of the earlier ones.
        self._edits = [(0, Extent(original.size, 0))]
        self._cuts: list[range] = []
        # Before the cuts.
        self.size = original.size

    def write(self, offset: int, data: bytes) -> None:
        self.place(offset, Span.of_bytes(data))

    def place(self, offset: int, *contents: Span) -> None:
        """Puts the contents one after another, over what was there."""
        for content in contents:
            self._put(offset, Extent(content.size, content))
            offset += content.size

    def copy(self, offset: int, source: int, size: int) -> None:
        """Puts the original's bytes from `source` at `offset`."""
        self._put(offset, Extent(self._original.part(source, size).size, source))

    def zero(self, offset: int, size: int) -> None:
        self._put(offset, Extent(size, None))

    def extend_to(self, size: int) -> None:
        """Adds zeros at the end."""
        self._edits.append((self.size, Extent(size - self.size, None)))
        self.size = size

    def cut(self, offset: int, size: int) -> None:
        """Leaves a range out of the result. No two may overlap."""
        self._cuts.append(range(offset, offset + size))

    def after_cuts(self, offset: int) -> int:
        """Where the result has what is at that offset."""
        return offset - sum(min(offset, cut.stop) - cut.start for cut in self._cuts if cut.start < offset)

    def stretches(self) -> list[Extent]:
        """Those of the result, in order."""
        # Cuts come last, so they hide everything.
        layers = [*(range(offset, offset + stretch.size) for offset, stretch in self._edits), *self._cuts]
        waiting = sorted(range(len(layers)), key=lambda number: layers[number].start, reverse=True)
        edges = sorted({edge for layer in layers for edge in (layer.start, layer.stop)})
        # Negated, so that the heap has the latest on top.
        covering: list[int] = []
        visible: list[tuple[int, int, int]] = []
        for start, stop in itertools.pairwise(edges):
            while waiting and layers[waiting[-1]].start <= start:
                heapq.heappush(covering, -waiting.pop())
            while covering and layers[-covering[0]].stop <= start:
                heapq.heappop(covering)
            if covering:
                is_continued = visible and visible[-1][0] == -covering[0]
                visible.append((-covering[0], visible.pop()[1] if is_continued else start, stop))
        return [
            self._edits[number][1].part(start - layers[number].start, stop - start)
            for number, start, stop in visible
            if number < len(self._edits)
        ]

    def spans(self) -> Iterator[Span]:
        for stretch in self.stretches():
            if isinstance(stretch.source, int):
                yield self._original.part(stretch.source, stretch.size)
            else:
                yield from [stretch.source] if stretch.source else map(Span.of_bytes, zeros(stretch.size))

    def chunks(self) -> Iterator[bytes]:
        return windows_of(self.spans())

    def _put(self, offset: int, stretch: Extent) -> None:
        if not 0 <= offset <= offset + stretch.size <= self.size:
            raise self._original.error(f"truncated or damaged: a table needs {stretch.size} bytes at {offset:#x}")
        self._edits.append((offset, stretch))
