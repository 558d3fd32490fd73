"""Finding the installers' lists that name an input's files, and working out what each must say afterwards."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.span import Span
from splitter.formats.installed import InstalledList, NewContent
from splitter.formats.registry import INSTALLED_LISTS
from splitter.store.layout import is_manifest
from splitter.tree import MOST_LINKS, FileTree


class Resolver:
    """Follows symlinks on disk. An absolute one starts at the first of `roots` that has its target, as in an image."""

    def __init__(self, *roots: Path) -> None:
        self._roots = [str(root).rstrip("/") for root in roots]
        self._directories = {"": "", "/": ""}

    def place_of(self, path: str, hops: int = 0) -> str:
        """Where the last name of an absolute path lies, which may itself be a link."""
        directory, _, name = path.rpartition("/")
        if directory not in self._directories:
            self._directories[directory] = self.behind(self.place_of(directory, hops), hops)
        found = self._directories[directory]
        return found if name in ("", ".") else found.rpartition("/")[0] if name == ".." else f"{found}/{name}"

    def behind(self, place: str, hops: int = 0) -> str:
        """What a result of `place_of` leads to."""
        if hops > MOST_LINKS or not os.path.islink(place):
            return place
        target = os.readlink(place)
        if not target.startswith("/"):
            target = f"{place.rpartition('/')[0]}/{target}"
        else:
            target = next((root + target for root in self._roots if os.path.lexists(root + target)), target)
        return self.behind(self.place_of(target, hops + 1), hops + 1)


@dataclass
class Listing:
    """A list, and where on disk those of its files are that matter."""

    list: InstalledList
    # By the list's own path for it: where it lies, and for a symlink where that leads.
    places: dict[str, tuple[str, str]]

    def changes_among(self, changes: Mapping[str, NewContent | None]) -> dict[str, NewContent | None]:
        """`changes` are by place, and the result by the list's own paths."""
        found = {path: changes[place] for path, (place, _) in self.places.items() if place in changes}
        return {path: changes[end] for path, (_, end) in self.places.items() if changes.get(end)} | found


class InstalledFiles:
    """The lists of every installer that has files below some directories."""

    def __init__(self, warnings: list[str]) -> None:
        self._warnings = warnings
        self._listings: dict[Path, Listing] = {}
        # The manifests of split packages that any list names, wherever they lie.
        self.manifests: set[str] = set()

    def __iter__(self) -> Iterator[Listing]:
        """One list may vouch for another, as conda's does for a RECORD. That other one comes first."""
        return iter(sorted(self._listings.values(), key=lambda each: INSTALLED_LISTS.index(type(each.list))))

    def add(self, root: Path, tree: FileTree, with_those_above: bool, also: Collection[str] = ()) -> None:
        """Takes in the lists for the files of a tree, which lies at `root`, and for the places in `also`."""
        prefix, wanted = os.path.join(root, ""), set(also)
        for kind in INSTALLED_LISTS:
            found = dict(_lists_in(kind, root, tree)) | (dict(_lists_above(kind, root)) if with_those_above else {})
            resolvers = {base: Resolver(base, root) for base in set(found.values())}
            for path, base in found.items():
                self._read(kind, path, base, resolvers[base], lambda place: place.startswith(prefix) or place in wanted)
            wanted.update(map(str, self._listings))

    def _read(
        self, kind: type[InstalledList], path: Path, base: Path, resolver: Resolver, matters: Callable[[str], bool]
    ) -> None:
        places = {}
        try:
            installed = kind(path, base, read_list(Path(resolver.behind(str(path)))))
            for name in installed.paths():
                place = resolver.place_of(name if name.startswith("/") else f"{base}/{name}")
                end = resolver.behind(place) if kind.follows_links else place
                if matters(place) or matters(end):
                    places[name] = place, end
                if name.endswith("manifest") and is_manifest(place):
                    self.manifests.add(place)
        except (BadInputError, OSError, ValueError, RecursionError) as error:
            # Its own installer cannot use it either.
            cause = error.cause if isinstance(error, BadInputError) else getattr(error, "strerror", error)
            self._warnings += [f"{path} is not read: {cause}"] if matters(str(path)) else []
            return
        if places:
            self._listings.setdefault(path, Listing(installed, {})).places |= places

    def lists_by_place(self) -> dict[str, list[InstalledList]]:
        found = defaultdict(list)
        for listing in self:
            for place, _ in listing.places.values():
                found[place].append(listing.list)
        return found

    def updates(
        self, changes: Mapping[str, NewContent | None], claim: Callable[[InstalledList], None] = lambda each: None
    ) -> Iterator[tuple[InstalledList, Collection[str], bytes]]:
        """Each list that the changes, which are by place, make untrue: with the paths concerned and its new content.

        `claim` is called first with each that might be.
        """
        changes = dict(changes)
        for listing in self:
            if own := listing.changes_among(changes):
                claim(listing.list)
                if (content := listing.list.rewritten(own)) != listing.list.content:
                    changes[str(listing.list.path)] = NewContent(len(content), Span.of_bytes(content))
                    yield listing.list, own, content


def read_list(path: Path) -> bytes:
    if not path.is_file():
        raise BadInputError(str(path), "it is not a file")
    limits.METADATA_SIZE.check(path.stat().st_size, str(path))
    return path.read_bytes()


def _lists_in(kind: type[InstalledList], root: Path, tree: FileTree) -> Iterable[tuple[Path, Path]]:
    """Each with the directory that its paths start from."""
    for pattern in kind.patterns:
        ending = pattern.rpartition("*")[2]
        for file in (root / path for path in tree.members if path.endswith(ending)):
            if PurePosixPath(file).match(pattern):
                yield file, file.parents[pattern.count("/")]


def _lists_above(kind: type[InstalledList], root: Path) -> Iterable[tuple[Path, Path]]:
    """Those that may name the files of a part of an installation, such as site-packages/torch."""
    parents = (root, *root.parents)
    bases = {
        base.resolve() for top in parents for each in kind.bases for base in ([top] if each == "." else top.glob(each))
    }
    return ((path, base) for base in sorted(bases) for pattern in kind.patterns for path in sorted(base.glob(pattern)))
