"""The .deb file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from splitter.base.session import Session
from splitter.base.span import Span
from splitter.formats.deb.changes import is_changes, listed_packages
from splitter.formats.deb.metadata import from_control_tree
from splitter.formats.deb.read_deb import is_deb, read_control_tar, read_data_tar
from splitter.formats.deb.rules import DebianRules
from splitter.formats.deb.write_deb import write_debs
from splitter.formats.protocol import Parcel
from splitter.package import Identity, Package
from splitter.tree import FileTree


class DebFormat(DebianRules):
    name = "deb"

    def recognises(self, path: Path) -> bool:
        return path.is_file() and is_deb(Span.of_file(path))

    def listed_in(self, path: Path) -> list[Path]:
        return listed_packages(path) if path.is_file() and is_changes(Span.of_file(path)) else []

    def read_label(self, path: Path, session: Session) -> Package:
        return from_control_tree(self.name, FileTree(str(path)), read_control_tar(Span.of_file(path), session))

    def read(self, path: Path, session: Session) -> Package:
        deb = Span.of_file(path)
        return replace(self.read_label(path, session), tree=read_data_tar(deb, session), download_size=deb.size)

    def file_name(self, identity: Identity, ambiguous: bool) -> str:
        return f"{identity.name}_{identity.version.split(':', 1)[-1]}_{identity.architecture}.deb"

    def write(self, parcels: Sequence[Parcel], session: Session) -> None:
        write_debs(parcels, session)
