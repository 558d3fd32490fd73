"""Finding the installers' lists that name an input's files, and working out what each must say afterwards."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.scratch import Scratch
from splitter.base.span import Span
from splitter.features.prune.overview import Overview
from splitter.formats.installed import InstalledList, NewContent
from splitter.formats.registry import INSTALLED_LISTS
from splitter.formats.tree_lists import stale_warnings
from splitter.store.layout import OWN_DIRECTORY, is_manifest
from splitter.tree import MOST_LINKS, FileTree, MemberType


class Resolver:
    """Follows symlinks on disk. An absolute one starts at the first of `roots` that has its target, as in an image."""

    def __init__(self, *roots: Path) -> None:
        self._roots = [str(root).rstrip("/") for root in roots]
        self._directories = {"": ""}

    def directory(self, path: str, hops: int = 0) -> str:
        """What an absolute path leads to, without a slash at its end."""
        path = path.rstrip("/")
        if path not in self._directories:
            self._directories[path] = self.behind(self._place_of(path, hops), hops)
        return self._directories[path]

    def _place_of(self, path: str, hops: int) -> str:
        """Where its last name lies, which may itself be a link."""
        parent, _, name = path.rpartition("/")
        found = self.directory(parent, hops)
        return found if name in ("", ".") else found.rpartition("/")[0] if name == ".." else f"{found}/{name}"

    def behind(self, place: str, hops: int = 0) -> str:
        """What a name leads to whose directory has no link in its path."""
        if hops > MOST_LINKS or not os.path.islink(place):
            return place
        target = os.readlink(place)
        if not target.startswith("/"):
            target = f"{place.rpartition('/')[0]}/{target}"
        else:
            target = next((root + target for root in self._roots if os.path.lexists(root + target)), target)
        return self.behind(self._place_of(target, hops + 1), hops + 1)


@dataclass
class Listing:
    """A list, and where on disk those of its files are that matter."""

    list: InstalledList
    # By the list's own path for it: where it lies, and for a symlink where that leads.
    places: dict[str, tuple[str, str]]

    def changes_among(self, changes: Mapping[str, NewContent | None]) -> dict[str, NewContent | None]:
        """The changes that concern this list, by its own paths. `changes` are by place."""
        found = {path: changes[place] for path, (place, _) in self.places.items() if place in changes}
        return {path: changes[end] for path, (_, end) in self.places.items() if changes.get(end)} | found


class InstalledFiles:
    """The lists of every installer that has files below some directories."""

    def __init__(self, warnings: list[str], overview: Overview | None = None) -> None:
        self._warnings, overview = warnings, overview or Overview()
        self._listings: dict[Path, Listing] = {}
        # A list is read once, for all the inputs: for these directories, and the places outside them that matter.
        self._prefixes = {os.path.join(root, "") for root in overview.roots}
        self._wanted: set[str] = set()
        self._names = {os.fsencode(name) for name in (OWN_DIRECTORY, *overview.names)}
        self._searched: set[tuple[type[InstalledList], Path]] = set()
        # The manifests of split packages that any list names, wherever they lie.
        self.manifests: set[str] = set()

    def __iter__(self) -> Iterator[Listing]:
        """One list may vouch for another, as conda's does for a RECORD. That other one comes first."""
        return iter(sorted(self._listings.values(), key=lambda each: INSTALLED_LISTS.index(type(each.list))))

    def want(self, places: Collection[str]) -> None:
        """Makes the next `add` also take in the lists for these places, where there may be no file any more."""
        self._wanted.update(places)
        self._names.update(os.fsencode(os.path.basename(place)) for place in places)
        self._searched.clear()

    def add(self, root: Path, tree: FileTree, with_those_above: bool) -> None:
        """Takes in the lists for the files of a tree, which lies at `root`."""
        self._prefixes.add(os.path.join(root, ""))
        files = (path for path, member in tree.members.items() if member.type is not MemberType.DIRECTORY)
        self._names.update(os.fsencode(os.path.basename(path)) for path in files)
        prefixes, concerned = tuple(self._prefixes), dict[tuple[Path, str], bool]()

        def matters(place: str) -> bool:
            return place.startswith(prefixes) or place in self._wanted

        for kind in INSTALLED_LISTS:
            tops = [top for top in (root, *root.parents) if with_those_above and (kind, top) not in self._searched]
            self._searched.update((kind, top) for top in tops)
            found = dict(_lists_in(kind, root, tree)) | dict(_lists_above(kind, tops))
            resolvers = {base: Resolver(base, root) for base in set(found.values())}
            for path, base in found.items():
                # The machine's own dpkg has thousands of lists. A package's first names all its files, so it decides.
                package = path.parent, path.stem
                if concerned.get(package, True):
                    concerned.setdefault(package, self._read(kind, path, base, resolvers[base], matters))
            own = found.keys() & self._listings.keys()
            self._names.update(os.fsencode(path.name) for path in own)
            # A list of a later kind may vouch for these, and so must be read again.
            if outside := [str(path) for path in own if not matters(str(path))]:
                self._wanted.update(outside)
                later = INSTALLED_LISTS[INSTALLED_LISTS.index(kind) + 1 :]
                self._searched = {each for each in self._searched if each[0] not in later}

    def _read(
        self,
        kind: type[InstalledList],
        path: Path,
        base: Path,
        resolver: Resolver,
        matters: Callable[[str], bool],
    ) -> bool:
        """Returns whether it names anything that matters."""
        places, start = {}, os.path.join(base, "")
        try:
            installed = kind(path, base, read_list(resolver.behind(str(path))))
            by_directory = defaultdict(list)
            for name in installed.paths() if installed.may_name(self._names) else ():
                by_directory[name[: name.rfind("/") + 1]].append(name)
            for directory, paths in by_directory.items():
                found = resolver.directory(directory if directory.startswith("/") else start + directory)
                for name in paths:
                    place = f"{found}/{name[len(directory) :]}"
                    end = resolver.behind(place) if kind.follows_links else place
                    if matters(place) or (end is not place and matters(end)):
                        places[name] = place, end
                    if name.endswith("manifest") and is_manifest(place):
                        self.manifests.add(place)
        except (BadInputError, OSError, ValueError, RecursionError) as error:
            # Its own installer cannot use it either.
            cause = error.cause if isinstance(error, BadInputError) else getattr(error, "strerror", error)
            self._warnings += [f"{path} is not read: {cause}"] if matters(str(path)) else []
            return False
        if places:
            self._listings.setdefault(path, Listing(installed, {})).places |= places
        return bool(places)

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


def stale_on_disk(root: Path, with_those_above: bool, changed: Collection[str], scratch: Scratch) -> list[str]:
    """Warnings of the databases that the changes, which are by their paths from `root`, make untrue."""
    places = {str(root / path) for path in changed}

    def in_system(top: Path) -> list[str]:
        resolver = Resolver(top)

        def place_of(path: str) -> str:
            return f"{resolver.directory(str((top / path).parent))}/{os.path.basename(path)}"

        def file_at(path: str) -> Span | None:
            return Span.of_file(Path(place)) if os.path.isfile(place := place_of(path)) else None

        return stale_warnings(file_at, place_of, places, scratch)

    return [warning for top in (root, *(root.parents if with_those_above else ())) for warning in in_system(top)]


def read_list(path: str) -> bytes:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise BadInputError(path, "it is not a file")
    limits.METADATA_SIZE.check(status.st_size, path)
    with open(path, "rb") as file:
        return file.read()


def _lists_in(kind: type[InstalledList], root: Path, tree: FileTree) -> Iterable[tuple[Path, Path]]:
    """Each with the directory that its paths start from."""
    for pattern in kind.patterns:
        ending = pattern.rpartition("*")[2]
        for file in (root / path for path in tree.members if path.endswith(ending)):
            if PurePosixPath(file).match(pattern):
                yield file, file.parents[pattern.count("/")]


def _lists_above(kind: type[InstalledList], tops: Iterable[Path]) -> Iterable[tuple[Path, Path]]:
    """Those that may name the files of a part of an installation, given the directories above that part."""
    bases = {
        base.resolve() for top in tops for each in kind.bases for base in ([top] if each == "." else top.glob(each))
    }
    return ((path, base) for base in sorted(bases) for pattern in kind.patterns for path in sorted(base.glob(pattern)))
