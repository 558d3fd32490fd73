"""Finding several byte strings in one pass."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

Needles = tuple[bytes, ...]


@cache
def searcher(needles: Needles) -> Callable[[bytes], list[int]]:
    """A function that gives every position at which one of the needles starts, in order."""
    # It is twenty times as fast for the signs of GPU code. Debian has no package of it.
    with suppress(ImportError):
        from ahocorasick_rs import BytesAhoCorasick, MatchKind

        matches = BytesAhoCorasick(needles, MatchKind.LeftmostFirst).find_matches_as_indexes
        # Only matches that do not overlap are found that fast. Any other starts within one of those.
        return lambda data: [
            at for _, start, end in matches(data) for at in range(start, end) if data.startswith(needles, at)
        ]
    return lambda data: sorted({position for needle in needles for position in _positions(needle, data)})


def _positions(needle: bytes, data: bytes) -> Iterator[int]:
    # Backwards, Python searches a third faster.
    end = len(data)
    while (position := data.rfind(needle, 0, end)) >= 0:
        yield position
        end = position + len(needle) - 1
