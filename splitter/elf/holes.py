"""Choosing which blanked addresses to cut out of a file. Each hole costs a program header, and few fit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from splitter.base.limits import KIB
from splitter.base.span import Span, align_up, total_size
from splitter.elf.blobs import Blob
from splitter.elf.reshape import HeaderEdits

_SMALLEST_HOLE = 64 * KIB
# Empty containers stay in place if the holes between them are at least this share of what is possible.
_ENOUGH_OF_THE_BEST = 0.9


@dataclass(frozen=True)
class Blank:
    """A blob that leaves, and what is put at its start."""

    blob: Blob
    content: Sequence[Span] = ()
    # The content is only an empty container, which a long run of blanks can do without.
    is_empty: bool = False


def choose_holes(shape: HeaderEdits, blanks: Sequence[Blank], most: int) -> list[range]:
    """The longest, by address."""
    between, across = (_longest(shape, blanks, most, keeps_empty) for keeps_empty in (True, False))
    return between if sum(map(len, between)) >= _ENOUGH_OF_THE_BEST * sum(map(len, across)) else across


def _longest(shape: HeaderEdits, blanks: Sequence[Blank], most: int, keeps_empty: bool) -> list[range]:
    holes = (
        range(align_up(run.start, shape.step), run.stop - run.stop % shape.step) for run in _runs(blanks, keeps_empty)
    )
    worthwhile = [hole for hole in holes if len(hole) >= _SMALLEST_HOLE and not shape.is_special(hole)]
    return sorted(sorted(worthwhile, key=len, reverse=True)[: max(most, 0)], key=lambda hole: hole.start)


def _runs(blanks: Sequence[Blank], keeps_empty: bool) -> Iterable[range]:
    runs: list[range] = []
    for blank in blanks:
        blob, section = blank.blob, blank.blob.section
        kept = total_size(blank.content) if keeps_empty or not blank.is_empty else 0
        # A section keeps a byte at each end, so that it is never empty and a hole never joins two.
        start, end = (
            max(blob.address + kept, section.sh_addr + 1),
            min(blob.address + blob.own_size, section.end_address - 1),
        )
        if runs and runs[-1].stop == start:
            runs[-1] = range(runs[-1].start, end)
        else:
            runs.append(range(start, end))
    return runs
