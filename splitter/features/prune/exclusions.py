"""`--exclude`, whose patterns may name a file within its input or as a shell would."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from splitter.base.errors import ArchsplitError
from splitter.base.globs import compile_glob


class Exclusions:
    """Matches the paths of every input, and remembers which patterns have matched none."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        # A directory's name stands for all below it.
        self._matchers = {each: (compile_glob(each), compile_glob(f"{each.rstrip('/')}/")) for each in patterns}
        self._unmatched = dict.fromkeys(patterns)

    def among(self, paths: Iterable[str], top: Path) -> set[str]:
        """Those of the paths that are excluded. They start from `top`, which is as it was typed."""
        excluded, listed = set(), list(paths) if self._matchers else []
        for pattern, (itself, below) in self._matchers.items():
            spellings = ((path, start + path) for start in set(_starts(pattern, top)) for path in listed)
            if found := {path for path, spelled in spellings if itself.fullmatch(spelled) or below.fullmatch(spelled)}:
                self._unmatched.pop(pattern, None)
                excluded |= found
        return excluded

    def require_matched(self) -> None:
        """Raises for a pattern that has matched nothing, since a slip in it would lose what it was meant to keep."""
        for pattern in self._unmatched:
            raise ArchsplitError(f"--exclude {pattern} matches nothing in the inputs", "correct it, or leave it out")


def _starts(pattern: str, top: Path) -> Iterator[str]:
    """What may stand before a path within the input. A pattern such as `lib/` does not mean a directory above it."""
    absolute = os.path.abspath(top)
    tops = [absolute, os.path.realpath(top)] if pattern.startswith("/") else [os.path.basename(absolute)]
    tops += [] if top.is_absolute() else [os.path.normpath(top)]
    yield ""
    yield from (f"{each}/".lstrip("/") for each in tops)
