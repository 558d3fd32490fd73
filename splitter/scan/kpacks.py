"""Following a library that ROCm's kpack has split to its archives, as the runtime does."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from splitter.base.span import Span
from splitter.containers.kpack import read_kpack
from splitter.containers.model import Container, Entry
from splitter.gpu.devices import gpus_named_by
from splitter.gpu.picks import runnable
from splitter.gpu.targets import AmdTarget, Target, parse_target
from splitter.package import Package
from splitter.scan.inventory import Inventory
from splitter.tree import FileTree

_ANY_TARGET = "@GFXARCH@"


@dataclass(frozen=True)
class _Archive:
    span: Span
    # What stands for @GFXARCH@ in its path. None if every GPU opens it.
    named_for: Target | None


class Kpacks:
    """The archives that some inputs lead to. Packages count as installed together, since each GPU's has its own."""

    def __init__(self, packages: Sequence[Package]) -> None:
        self._packages = packages
        self._read, self._find = cache(read_kpack), cache(self._archives)
        # The keys that a library has asked for, by archive.
        self._taken: dict[tuple[object, int], set[str]] = {}

    def followed(self, package: Package, path: str, library: Inventory) -> Inventory:
        """The library with the code that its archives have of it. Raises if one of those is damaged."""
        assert library.kpack
        reference, pieces, numbers = library.kpack, list(library.containers), list(range(len(library.containers)))
        directory, source = posixpath.dirname(path), library.span.source
        # The input may be only the library, only its directory, or have only a link to it.
        is_on_disk = isinstance(source, Path) and (package.bare or package.root) and not library.span.offset
        real = Path(os.path.realpath(str(source))).parent if is_on_disk else None
        archives = [
            each for pattern in reference.search_paths for each in self._find(package, directory, real, pattern)
        ]
        for number in reference.numbers:
            key, seen = reference.key(number), set[Target]()
            for archive in archives:
                self._taken.setdefault(_place(archive.span), set()).add(key)
                if piece := self._read(archive.span).get(key):
                    entries = (_as_reached(entry, archive.named_for) for entry in piece.entries)
                    pieces.append(replace(piece, entries=tuple(e for e in entries if e and e.target not in seen)))
                    numbers.append(len(library.containers) + number)
                    seen |= pieces[-1].targets
        return replace(library, containers=pieces, numbers=numbers)

    def is_reached(self, archive: Span) -> bool:
        """Whether one of the libraries that were followed looks into it."""
        return _place(archive) in self._taken

    def untaken(self, archive: Inventory) -> list[Container]:
        """What it has of other libraries than those that were followed."""
        taken = self._taken.get(_place(archive.span), set())
        return [each for key, each in zip(archive.keys, archive.containers, strict=True) if key not in taken]

    @cached_property
    def _installed(self) -> FileTree:
        packaged = (package for package in self._packages if package.identity)
        return FileTree("", {path: member for each in packaged for path, member in each.tree.members.items()})

    def _archives(self, package: Package, directory: str, real: Path | None, pattern: str) -> list[_Archive]:
        start, has_target, end = pattern.partition(_ANY_TARGET)
        above, prefix = posixpath.split(start)
        suffix, _, below = end.partition("/")
        found: dict[str, Span] = {}
        for place in self._places(package, directory, real, above):
            for name in place.names() if has_target else [prefix]:
                is_wanted = name.startswith(prefix) and name.endswith(suffix) and name not in found
                if is_wanted and (span := place.file(f"{name}/{below}" if below else name)):
                    found[name] = span
        if not has_target:
            return [_Archive(span, None) for span in found.values()]
        named = ((parse_target(name.removeprefix(prefix).removesuffix(suffix)), name) for name in sorted(found))
        return [_Archive(found[name], target) for target, name in named if isinstance(target, AmdTarget)]

    def _places(
        self, package: Package, directory: str, real: Path | None, relative: str
    ) -> Iterator["_InTree | _OnDisk"]:
        if not package.bare:
            tree = self._installed if package.identity else package.tree
            if found := tree.resolve(posixpath.join(directory, relative)):
                yield _InTree(tree, found.path)
        if real and (package.bare or not posixpath.isabs(relative)):
            yield _OnDisk(real / relative)


@dataclass(frozen=True)
class _InTree:
    tree: FileTree
    directory: str

    def names(self) -> list[str]:
        start = posixpath.join(self.directory, "")
        inside = (path.removeprefix(start) for path in self.tree.members if path.startswith(start))
        return [name for name in inside if "/" not in name]

    def file(self, name: str) -> Span | None:
        found = self.tree.resolve(posixpath.join(self.directory, name))
        return found.content if found else None


@dataclass(frozen=True)
class _OnDisk:
    directory: Path

    def names(self) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return os.listdir(self.directory)
        return []

    def file(self, name: str) -> Span | None:
        path = self.directory / name
        return Span.of_file(Path(os.path.realpath(path))) if os.path.isfile(path) else None


def _place(span: Span) -> tuple[object, int]:
    """The same under every name of a file."""
    return span.stamp[:2] if span.stamp else span.source, span.offset


def _as_reached(entry: Entry, named_for: Target | None) -> Entry | None:
    """Only a GPU that opens the archive gets the entry, so its target may be narrower than it says, or be no GPU's."""
    if not named_for or named_for == entry.target:
        return entry
    own, opening = _users(entry.target), _users(named_for)
    return entry if own and own <= opening else replace(entry, target=named_for) if opening and opening <= own else None


@cache
def _users(target: Target) -> frozenset[object]:
    modes = (mode for gpu in gpus_named_by(target) for mode in gpu.modes())
    return frozenset(mode for mode in modes if runnable(frozenset([target]), mode))
