"""Finding files and pack directories among several packages, as if they were installed together."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from splitter.base.span import Span
from splitter.elf.descriptor import Descriptor
from splitter.package import Package
from splitter.store import pack_format, record
from splitter.store.layout import BUNDLE_SUFFIX


@dataclass(frozen=True)
class PackDirectory:
    # By family.
    packs: Mapping[str, Span]
    record: Span | None
    # By checksum, the compressed bundles that were kept because they cannot be made again.
    bundles: Mapping[str, Span]


class FileIndex:
    """Where two packages have one path, the first counts."""

    def __init__(self, packages: Iterable[Package]) -> None:
        self.files: dict[str, Span] = {}
        # By a directory's own name, which for packs is unique, so that they are found under any prefix.
        self._directories: dict[str, dict[str, Span]] = defaultdict(dict)
        for package in packages:
            for path, member in package.tree.members.items():
                if member.content:
                    self.files.setdefault(path, member.content)
                    directory, name = posixpath.split(path)
                    if package.bare and isinstance(member.content.source, Path):
                        directory = str(member.content.source.absolute().parent)
                    self._directories[posixpath.basename(directory)].setdefault(name, member.content)

    def pack_directory(self, path: str) -> PackDirectory:
        return _pack_directory(self._directories.get(posixpath.basename(path), {}))

    def pack_directory_of(self, descriptor: Descriptor, bare: Span | None) -> PackDirectory:
        """A library's packs among the inputs, and for a `bare` one also what the loader would find on this machine."""
        files = dict(self._directories.get(descriptor.directory_name, {}))
        if bare and isinstance(bare.source, Path):
            search_path = filter(None, os.environ.get("ARCHSPLIT_PATH", "").split(":"))
            places = [Path(directory, descriptor.directory_name) for directory in search_path]
            places += [file.parent / descriptor.relative_path for file in (bare.source, bare.source.resolve())]
            for place in filter(Path.is_dir, [*places, Path(descriptor.installed_path)]):
                for file in filter(Path.is_file, sorted(place.iterdir())):
                    files.setdefault(file.name, Span.of_file(Path(os.path.realpath(file))))
        return _pack_directory(files)


def _pack_directory(files: Mapping[str, Span]) -> PackDirectory:
    def ending_in(suffix: str) -> dict[str, Span]:
        return {name.removesuffix(suffix): span for name, span in sorted(files.items()) if name.endswith(suffix)}

    return PackDirectory(ending_in(pack_format.SUFFIX), files.get(record.FILE_NAME), ending_in(BUNDLE_SUFFIX))
