"""A first look at several inputs, for what each must know of the others."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from splitter.tree import MOST_LINKS


@dataclass
class Overview:
    """What the inputs must know of each other. Empty for a single one, which has all of it in its own tree."""

    # The directories that the inputs are or lie in, and the last names of their files.
    roots: set[Path] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    # By place: what a symlink in another input leads to or through, and that link.
    linked: dict[str, str] = field(default_factory=dict)


def overview_of(places: Sequence[Path]) -> Overview:
    """Lists the inputs that lie at those places. No file is opened."""
    found = Overview()
    for place in places if places[1:] else ():
        found.roots.add(place if place.is_dir() else place.parent)
        for path in _paths_in(place):
            found.names.add(os.path.basename(path))
            outside = (end for end in _hops(path) if not end.startswith(f"{place}/"))
            found.linked |= dict.fromkeys(outside, path)
    return found


def _paths_in(place: Path) -> Iterator[str]:
    yield str(place)
    for directory, below, files in os.walk(place):
        # Below a mount point may lie all of /proc, or a slow network.
        below[:] = [name for name in below if not os.path.ismount(os.path.join(directory, name))]
        yield from (os.path.join(directory, name) for name in (*below, *files))


def _hops(link: str) -> Iterator[str]:
    """In an image an absolute link starts at the image's root, which may be any directory above it."""
    for _ in range(MOST_LINKS):
        if not os.path.islink(link):
            return
        target = os.readlink(link)
        tops = Path(link).parents if target.startswith("/") else [Path(link).parent]
        end = next(filter(os.path.lexists, (top / target.lstrip("/") for top in tops)), Path(f"{link}.absent"))
        link = os.path.join(os.path.realpath(end.parent), end.name)
        yield link
