"""Reading a directory that is no package: an environment, an image's tree, or any part of one."""

import os
import posixpath
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.span import Span
from splitter.features.prune.lists import InstalledFiles
from splitter.features.prune.swap import JOURNAL_NAME, STAGED_PREFIX
from splitter.formats import conda
from splitter.formats.disk import read_directory, read_file
from splitter.store import pruning_record
from splitter.store.layout import is_manifest, root_of_manifest
from splitter.store.manifest import read_manifest
from splitter.tree import FileTree, MemberType

# They store files under the hashes of their contents.
_REPOSITORIES = (".git", ".hg", ".svn", ".dvc")
_KERNEL_FILE_SYSTEMS = ("/proc", "/sys", "/dev", "/run")


@dataclass
class Environment:
    """What `prune` may change in a directory, and what it has met there."""

    # Absolute, and with no link in it.
    root: Path
    # Without what is passed over.
    tree: FileTree
    # The paths that were passed over, by the reason.
    passed_over: dict[str, list[str]] = field(default_factory=dict)
    # The same, and those that are not worth a word.
    unread: list[str] = field(default_factory=list)
    # What runs that were killed have left.
    journals: list[Path] = field(default_factory=list)
    litter: list[Path] = field(default_factory=list)
    # The paths that the user may have edited, such as dpkg's conffiles.
    pinned: set[str] = field(default_factory=set)
    split_packages: list[str] = field(default_factory=list)

    @property
    def records(self) -> list[Path]:
        """Of earlier prunings that may concern it."""
        inside = (self.root / path for path in self.tree.members if path.endswith(pruning_record.FILE_NAME))
        above = (directory / pruning_record.FILE_NAME for directory in (self.root, *self.root.parents))
        return sorted({path for path in (*inside, *above) if path.name == pruning_record.FILE_NAME and path.is_file()})

    def path_of(self, place: str) -> str | None:
        """The path within the tree of a place on disk. None if the tree lacks it."""
        path = place.removeprefix(os.path.join(self.root, ""))
        return path if path in self.tree.members else None


def read_environment(root: Path, only: str | None = None) -> Environment:
    """Lists a directory, less what is passed over. With `only`, nothing but that one file in it."""
    found, device = Environment(root, FileTree(str(root))), root.stat().st_dev

    def is_passed_over(path: str) -> bool:
        name, place = posixpath.basename(path), os.path.join(root, path)
        if name == JOURNAL_NAME or name.startswith(STAGED_PREFIX):
            (found.journals if name == JOURNAL_NAME else found.litter).append(Path(place))
            return True
        why = None if only else _why_passed_over(place, name, device)
        found.unread += [] if why is None else [path]
        if why:
            found.passed_over.setdefault(why, []).append(path)
        return why is not None

    found.tree = read_directory(root, is_passed_over, only)
    return found


def _why_passed_over(place: str, name: str, device: int) -> str | None:
    """Empty if that is not worth a word."""
    try:
        status = os.lstat(place)
    except OSError as error:
        return "" if isinstance(error, FileNotFoundError) else "it may not be read"
    if stat.S_ISSOCK(status.st_mode) or name in _REPOSITORIES:
        return ""
    if "\n" in name:
        return "its name has a line break"
    if not stat.S_ISDIR(status.st_mode):
        return None
    if status.st_dev != device:
        return "" if place in _KERNEL_FILE_SYSTEMS else "it is on another file system; name it as an input to prune it"
    if not os.access(place, os.R_OK | os.X_OK, effective_ids=True):
        return "it may not be read"
    return "it is a cache" if _is_cache(place) else None


def _is_cache(directory: str) -> bool:
    """uv and pixi mark their environments as caches too, to keep them out of backups."""
    if os.path.exists(f"{directory}/CACHEDIR.TAG"):
        return not any(os.path.exists(f"{directory}/{sign}") for sign in ("pyvenv.cfg", conda.META_DIRECTORY))
    return conda.is_extracted_package(directory)


def take_linked_files(environment: Environment, installed: InstalledFiles) -> None:
    """Puts in the place of each link that an installer has made into its cache the file behind it."""
    members = environment.tree.members
    for place, end in (pair for each in installed if each.list.installs_links for pair in each.places.values()):
        path = environment.path_of(place)
        if path and members[path].type is MemberType.SYMLINK and not environment.path_of(end) and os.path.isfile(end):
            members[path] = replace(read_file(Path(end)), path=path, content=Span.of_file(Path(end), place))


def set_apart(environment: Environment, installed: InstalledFiles) -> None:
    """Notes the pinned files, and takes out those of split packages, which `join` needs as they are."""
    root, members = environment.root, environment.tree.members
    own = (str(root / path) for path in members if is_manifest(path))
    # By the directory that a package is installed in, and its name.
    places, packages = set[str](), set[tuple[str, str]]()
    for manifest in sorted({*own, *installed.manifests}):
        with suppress(BadInputError, OSError):
            name, names, paths = _split_package(manifest)
            base = root_of_manifest(manifest)
            packages.update((base, _normalised(each)) for each in names)
            mine = {f"{base}/{path}" for path in paths}
            places |= mine
            environment.split_packages += [name] if any(map(environment.path_of, mine)) else []
    for listing in installed:
        listed = [place for place, _ in listing.places.values()]
        if listing.list.pins:
            environment.pinned.update(filter(None, map(environment.path_of, listed)))
        # An installer may have put a file elsewhere than the manifest says.
        if (str(listing.list.base).rstrip("/"), _normalised(listing.list.package)) in packages:
            places.update(listed)
    split = {members[path].inode for path in _files_at(environment, places)}
    kept = {path for path, member in members.items() if member.inode not in split and not is_manifest(path)}
    environment.tree = environment.tree.only(kept)


def _split_package(manifest: str) -> tuple[str, list[str], list[str]]:
    """Its name, the names of its parts, and the paths of their files."""
    found = read_manifest(Span.of_file(Path(manifest)))
    return found.name, [found.name, *(row.package for row in found.families)], found.file_paths


def _files_at(environment: Environment, places: Iterable[str]) -> Iterator[str]:
    paths = filter(None, map(environment.path_of, places))
    return (path for path in paths if environment.tree.members[path].type is not MemberType.DIRECTORY)


def _normalised(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()
