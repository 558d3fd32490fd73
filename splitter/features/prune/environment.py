"""Reading an installed environment or an image's tree, with what uv has linked into it."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from splitter.base.scratch import PREFIX
from splitter.base.span import Span
from splitter.formats.disk import read_directory, read_file
from splitter.formats.wheel.installed import InstalledRecord, is_record, read_installed, records_above
from splitter.store.layout import is_manifest
from splitter.tree import FileTree, MemberType

# Of the new files while they wait beside the old ones.
STAGED_PREFIX = f"{PREFIX}new-"


@dataclass(frozen=True)
class Environment:
    # Absolute, and with no link in it.
    root: Path
    # In it, a link that a RECORD lists as a file is that file.
    tree: FileTree
    records: Sequence[InstalledRecord]
    # What a run that was killed has left.
    litter: Sequence[Path]


def read_environment(root: Path, only: str | None, warnings: list[str]) -> Environment:
    """With `only`, nothing but that one name at the top."""
    litter = []

    def is_passed_over(path: str) -> bool:
        if only:
            return path != only
        if posixpath.basename(path).startswith(STAGED_PREFIX):
            litter.append(root / path)
            return True
        if _is_cache(file := os.path.join(root, path)):
            warnings.append(f"{path} is a cache, and stays as it is")
            return True
        # Without its manifest, a split package does not hide the files beside it.
        return is_manifest(path) or Path(file).is_socket()

    tree = read_directory(root, is_passed_over)
    paths = [*(root / path for path in tree.members if is_record(path)), *records_above(root / (only or ""))]
    records = [read_installed(path, Span.of_file(found)) for path in paths if (found := _behind(path, root, None))]
    for file, row in (pair for record in records for pair in record.rows):
        path = str(file).removeprefix(os.path.join(root, ""))
        link = tree.members.get(path)
        if (
            link
            and link.type is MemberType.SYMLINK
            and not tree.resolve(path)
            and (found := _behind(file, root, row.size))
        ):
            tree.members[path] = replace(read_file(found), path=path, content=Span.of_file(found, str(file)))
    return Environment(root, tree, records, litter)


def _is_cache(path: str) -> bool:
    """uv marks its environments in the same way, to keep them out of backups."""
    is_marked = os.path.exists(f"{path}/CACHEDIR.TAG") and not os.path.islink(path)
    return is_marked and not os.path.exists(f"{path}/pyvenv.cfg")


def _behind(path: Path, root: Path, size: int | None) -> Path | None:
    """The file of that size that a path leads to. In an image, an absolute link starts at the image's root."""
    places = [root / os.readlink(path).lstrip("/"), path] if path.is_symlink() else [path]
    return next((each.resolve() for each in places if each.is_file() and size in (None, each.stat().st_size)), None)
