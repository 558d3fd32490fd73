"""The .deb file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from splitter.base.session import Session
from splitter.base.span import Span
from splitter.formats.deb.changes import is_changes, listed_packages, listed_paths, write_changes
from splitter.formats.deb.metadata import from_control_tree
from splitter.formats.deb.read_deb import is_deb, read_control_tar, read_data_tar
from splitter.formats.deb.repository import is_repository, published_packages
from splitter.formats.deb.rules import DebianRules
from splitter.formats.deb.write_deb import write_debs, write_relabelled
from splitter.gpu.devices import Gpu
from splitter.package import Identity, Package
from splitter.tree import FileTree


class DebFormat(DebianRules):
    name = "deb"

    def recognises(self, path: Path) -> bool:
        return path.is_file() and is_deb(Span.of_file(path))

    def listed_in(self, path: Path) -> list[Path]:
        if is_repository(path):
            return published_packages(path)
        return listed_packages(path) if path.is_file() and is_changes(Span.of_file(path)) else []

    def publish(
        self,
        outputs: Mapping[Path, Sequence[Path]],
        given: Sequence[Path],
        top: Path,
        gpus: Sequence[Gpu],
        session: Session,
    ) -> None:
        for index in (each for each in given if each.is_file() and is_changes(Span.of_file(each))):
            if paths := [path for listed in listed_paths(index) for path in outputs.get(listed, ())]:
                write_changes(index, {path: self.read_label(path, session) for path in paths}, top)

    def read_label(self, path: Path, session: Session) -> Package:
        return self._label(Span.of_file(path), session)

    def _label(self, deb: Span, session: Session) -> Package:
        return from_control_tree(self.name, FileTree(deb.name), read_control_tar(deb, session))

    def read(self, path: Path, session: Session) -> Package:
        deb = Span.of_file(path)
        return replace(self._label(deb, session), tree=read_data_tar(deb, session), download_size=deb.size)

    def read_unopened(self, path: Path, session: Session) -> Package:
        """Reads only the control files, for a package that gets a new version with no unpacking or compressing."""
        deb = Span.of_file(path)
        return replace(self._label(deb, session), unopened=deb)

    def file_name(self, identity: Identity, ambiguous: bool) -> str:
        return f"{identity.name}_{identity.version.split(':', 1)[-1]}_{identity.architecture}.deb"

    def write(self, packages: Mapping[Path, Package], session: Session) -> None:
        write_debs({path: package for path, package in packages.items() if not package.unopened}, session)
        for path, package in packages.items():
            if package.unopened:
                write_relabelled(package, package.unopened, path, session)
