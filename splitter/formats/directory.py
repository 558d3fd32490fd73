"""Packages as directories, which have their metadata where dpkg-deb wants it, and inputs that are no package."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.formats.deb.metadata import (
    CONTROL_DIRECTORY,
    control_files,
    finished,
    from_control_tree,
    has_control_file,
)
from splitter.formats.deb.rules import DebianRules
from splitter.formats.disk import read_directory, read_file, write_directories
from splitter.package import Identity, Package
from splitter.tree import FIXED_TIME, FileTree, new_file, safe_path


class DirectoryFormat(DebianRules):
    name = "tree"

    def recognises(self, path: Path) -> bool:
        return has_control_file(path)

    def read(self, path: Path, session: Session) -> Package:
        if not path.is_dir():
            return Package(self.name, _lone_file(path), bare=True)
        tree = read_directory(path, without=lambda name: name == CONTROL_DIRECTORY and (path / name).is_dir())
        if self.recognises(path):
            return self._labelled(tree, path)
        # In the middle of a build there may be scripts, and no control file yet.
        control = path / CONTROL_DIRECTORY
        files = control_files(read_directory(control), tree.origin) if control.is_dir() else {}
        return Package(self.name, tree, metadata_files=files, root=path)

    def read_label(self, path: Path, session: Session) -> Package:
        return self._labelled(FileTree(str(path)), path)

    def _labelled(self, tree: FileTree, path: Path) -> Package:
        return from_control_tree(self.name, tree, read_directory(path / CONTROL_DIRECTORY))

    def file_name(self, identity: Identity, ambiguous: bool) -> str:
        return f"{identity.name}_{identity.architecture}" if ambiguous else identity.name

    def write(self, packages: Mapping[Path, Package], session: Session) -> None:
        done = [(finished(package), path) for path, package in packages.items()]
        trees = [(each.tree.with_metadata(CONTROL_DIRECTORY, each.metadata_files), path) for each, path in done]
        write_directories(trees, session)


def _lone_file(path: Path) -> FileTree:
    span = Span.of_file(path)
    if not path.is_file():
        raise BadInputError(str(path), "not a regular file or a directory")
    # Through a symlink such as libfoo.so, the file's own name is the one that belongs in a package.
    name = Path(os.path.realpath(path)).name if ".so" in path.name else path.name
    tree = FileTree(str(path))
    plain, found = new_file(safe_path(name, str(path)), span, FIXED_TIME), read_file(path)
    tree.add(replace(found, path=plain.path, mtime=FIXED_TIME, content=span) if found.is_privileged else plain)
    return tree
