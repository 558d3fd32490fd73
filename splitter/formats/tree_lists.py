"""Keeping the installers' lists true in a tree that is on no disk: an image, or an archive."""

import os
import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.files import write_file
from splitter.base.scratch import Scratch
from splitter.base.span import Span
from splitter.formats.conda import CondaFiles, CondaPaths
from splitter.formats.installed import InstalledList, NewContent
from splitter.formats.registry import INSTALLED_LISTS, sealed_databases
from splitter.store.layout import is_manifest, root_of_manifest
from splitter.store.manifest import read_manifest
from splitter.tree import FileTree, MemberType

# A conda package's own lists count only in that package, and not where a cache has unpacked it.
_OF_PACKAGE: list[type[InstalledList]] = [CondaFiles, CondaPaths]
_DATABASES = tuple(path for each in sealed_databases() for path in each.database_paths)
_ALSO_READ = tuple({path for kind in INSTALLED_LISTS for path in kind.also_reads})


def _base_of(kind: type[InstalledList], path: str) -> str | None:
    """The directory that the list's paths start from. None if the path is no such list's."""
    for pattern in kind.patterns:
        if path.endswith(pattern.rpartition("*")[2]) and PurePosixPath(path).match(pattern):
            base = "/".join(path.split("/")[: -1 - pattern.count("/")])
            return None if base and kind in _OF_PACKAGE else base
    return None


def is_list_file(path: str) -> bool:
    """Whether `TreeLists` or `split_files` may read it."""
    return (
        path.endswith((*_ALSO_READ, *_DATABASES))
        or is_manifest(path)
        or any(_base_of(kind, path) is not None for kind in INSTALLED_LISTS)
    )


class TreeLists:
    def __init__(self, tree: FileTree, scratch: Scratch) -> None:
        self._tree, self._scratch = tree, scratch
        self._directory, self._place = cache(tree.resolve), cache(self._place_for)

    def _place_for(self, base: str) -> Path:
        """A list looks on the disk for the other files that it reads, so those are put where nothing else is."""
        place = self._scratch.new_path()
        for path in _ALSO_READ:
            if (found := self._tree.resolve(posixpath.join(base, path))) and found.content:
                limits.METADATA_SIZE.check(found.content.size, found.content.name)
                (place / path).parent.mkdir(parents=True, exist_ok=True)
                write_file(place / path, found.content.windows())
        return place

    def _lists(self, kinds: Sequence[type[InstalledList]]) -> Iterator[tuple[str, InstalledList, dict[str, str]]]:
        """Each with its path, and with where its files lie by its own names for them."""
        for kind in kinds:
            for path, member in self._tree.members.items():
                base = _base_of(kind, path)
                if base is not None and member.content and member.content.size <= limits.METADATA_SIZE.most:
                    # Its own installer cannot use it either.
                    with suppress(BadInputError, ValueError):
                        found = kind(Path(path), self._place(base), member.content.read())
                        yield path, found, {name: self._path_of(base, name) for name in found.paths()}

    def _path_of(self, base: str, name: str) -> str:
        above, last = posixpath.split(posixpath.join(base, name))
        directory = self._directory(above)
        return posixpath.join(directory.path, last) if directory else ""

    def pinned(self) -> set[str]:
        return {path for _, _, paths in self._lists([k for k in INSTALLED_LISTS if k.pins]) for path in paths.values()}

    def stale_warnings(self, changed: Collection[str]) -> list[str]:
        def file_at(path: str) -> Span | None:
            return found.content if (found := self._tree.resolve(path)) else None

        return stale_warnings(file_at, lambda path: self._path_of("", path), changed, self._scratch)

    def updated(self, contents: Mapping[str, Span], removed: Collection[str]) -> dict[str, Span]:
        """The new bytes of each list that those changes make untrue."""
        new = {content: NewContent(content.size, content) for content in contents.values()}
        changes = {**dict.fromkeys(removed), **{path: new[content] for path, content in contents.items()}}
        lists = {}
        for path, found, paths in self._lists([*INSTALLED_LISTS, *_OF_PACKAGE] if changes else []):
            own = {name: changes[place] for name, place in paths.items() if place in changes}
            for name, place in paths.items() if found.follows_links else ():
                member = self._tree.members.get(place)
                end = self._tree.resolve(place) if member and member.type is MemberType.SYMLINK else None
                own |= {name: changes[end.path]} if end and name not in own and changes.get(end.path) else {}
            if own and (content := found.rewritten(own)) != found.content:
                lists[path] = Span.of_bytes(content)
                changes[path] = NewContent(len(content), lists[path])
        return lists


def stale_warnings(
    file_at: Callable[[str], Span | None], place_of: Callable[[str], str], changed: Collection[str], scratch: Scratch
) -> list[str]:
    """For the databases of one system that cannot be kept true. Both functions take a path from its root.

    `place_of` says where that lies, in the terms of `changed`.
    """
    names, warnings = set(map(posixpath.basename, changed)), []

    def is_changed(path: str) -> bool:
        return path.rpartition("/")[2] in names and place_of(path.lstrip("/")) in changed

    for each in sealed_databases() if changed else ():
        if database := next((file for path in each.database_paths if (file := file_at(path)) and file.size), None):
            warnings += each.stale_warnings(database, is_changed, scratch)
    return warnings


def split_files(tree: FileTree) -> set[str]:
    """The paths of what was split before it came into the tree, which `join` needs as it is."""
    paths = set()
    for member, content in (pair for pair in tree.files() if is_manifest(pair[0].path)):
        paths.add(member.path)
        with suppress(BadInputError):
            base, manifest = root_of_manifest(f"/{member.path}").lstrip("/"), read_manifest(content)
            paths.update(os.path.join(base, path) for path in manifest.file_paths)
    return paths
