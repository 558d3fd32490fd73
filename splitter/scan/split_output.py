"""Finding the parts of split packages among any number of packages and trees."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from splitter.base.span import Span
from splitter.deb import manifest
from splitter.deb.package import Package
from splitter.elf.descriptor import Descriptor
from splitter.packs import format as pack_format
from splitter.packs import record


@dataclass(frozen=True)
class PackDirectory:
    # By family.
    packs: dict[str, Span]
    record: Span | None


class SplitOutput:
    def __init__(self, packages: Sequence[Package]) -> None:
        self.packages = packages
        self.files: dict[str, Span] = {}
        self._directories: dict[str, dict[str, Span]] = defaultdict(dict)
        for package in packages:
            for path, member in package.members.items():
                if member.content:
                    self.files.setdefault(path, member.content)
                    directory, name = posixpath.split(path)
                    if package.bare and isinstance(member.content.source, Path):
                        directory = str(member.content.source.absolute().parent)
                    self._directories[posixpath.basename(directory)].setdefault(name, member.content)

    def manifests(self) -> list[tuple[Package, manifest.Manifest]]:
        """Each with the common package that holds it."""
        return [
            (package, manifest.read_manifest(content))
            for package in self.packages
            for member, content in package.files()
            if is_manifest(member.path)
        ]

    def pack_directory(self, name: str) -> PackDirectory:
        return _pack_directory(self._directories.get(name, {}))

    def pack_directory_of(self, descriptor: Descriptor, bare: Span | None) -> PackDirectory:
        """For a `bare` library, also what the loader would find on this machine."""
        files = dict(self._directories.get(descriptor.directory_name, {}))
        if bare and isinstance(bare.source, Path):
            search_path = filter(None, os.environ.get("ARCHSPLIT_PATH", "").split(":"))
            places = [Path(directory, descriptor.directory_name) for directory in search_path]
            places += [file.parent / descriptor.relative_path for file in (bare.source, bare.source.resolve())]
            for place in filter(Path.is_dir, [*places, Path(descriptor.installed_path)]):
                for file in filter(Path.is_file, sorted(place.iterdir())):
                    files.setdefault(file.name, Span.of_file(Path(os.path.realpath(file))))
        return _pack_directory(files)


def _pack_directory(files: dict[str, Span]) -> PackDirectory:
    suffix = pack_format.SUFFIX
    packs = {name.removesuffix(suffix): span for name, span in sorted(files.items()) if name.endswith(suffix)}
    return PackDirectory(packs, files.get(record.FILE_NAME))


def is_manifest(path: str) -> bool:
    return path.endswith(manifest.SUFFIX) and posixpath.basename(posixpath.dirname(path)) == "archsplit"
