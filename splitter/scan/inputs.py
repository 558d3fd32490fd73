"""Opening what the user names: a file, a directory, a .deb, a .changes file, or a directory of packages."""

import os
from collections.abc import Sequence
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.output import Scratch
from splitter.base.span import Span
from splitter.base.workers import ONE_THREAD, Workers
from splitter.deb.changes import is_changes, listed_packages
from splitter.deb.package import FIXED_TIME, Package, new_file, safe_path
from splitter.deb.read_deb import is_deb, read_deb
from splitter.deb.tree import is_package_tree, read_tree
from splitter.elf import reader


def open_inputs(paths: Sequence[Path], scratch: Scratch, workers: Workers) -> list[Package]:
    return workers.map("Reading", lambda path: open_input(path, scratch, workers), expand_inputs(paths))


def expand_inputs(paths: Sequence[Path]) -> list[Path]:
    return [part for path in paths for part in _packages_in(path) or [path]]


def _packages_in(path: Path) -> list[Path]:
    """Empty unless it is a .changes file, or holds packages and at most files such as an apt index."""
    if path.is_file() and is_changes(Span.of_file(path)):
        return listed_packages(path)
    if not path.is_dir() or is_package_tree(path):
        return []
    packages = []
    for child in sorted(path.iterdir()):
        if is_package_tree(child) or (child.is_file() and is_deb(Span.of_file(child))):
            packages.append(child)
        elif child.is_dir() or (child.is_file() and Span.of_file(child).head(len(reader.MAGIC)) == reader.MAGIC):
            return []
    return packages


def open_input(path: Path, scratch: Scratch, workers: Workers = ONE_THREAD) -> Package:
    if path.is_dir():
        return read_tree(path)
    span = Span.of_file(path)
    if not path.is_file():
        raise BadInputError(str(path), "not a regular file or a directory")
    if is_deb(span):
        return read_deb(span, scratch, workers)
    package = Package(str(path), bare=True)
    # Through a symlink such as libfoo.so, the file's own name is the one that belongs in a package.
    name = Path(os.path.realpath(path)).name if ".so" in path.name else path.name
    package.add(new_file(safe_path(name, str(path)), span, FIXED_TIME))
    return package
