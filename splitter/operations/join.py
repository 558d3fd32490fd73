"""`archsplit join`: from split packages back to the original tree."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from splitter.base.checksum import checksum_of
from splitter.base.errors import BadInputError
from splitter.base.output import Scratch, staged_output
from splitter.base.span import Span
from splitter.base.workers import Workers
from splitter.deb.manifest import Manifest
from splitter.deb.package import Package
from splitter.deb.tree import write_trees
from splitter.packs.restore import MERGED, Restoration
from splitter.scan.inputs import open_inputs
from splitter.scan.inventory import scan_package
from splitter.scan.split_output import PackDirectory, SplitOutput


@dataclass
class Joined:
    name: str
    package: Package
    # The files that were put together again, each with its number of bundles that were compressed anew.
    restored: dict[str, int] = field(default_factory=dict)
    # Where the tree was written, below the output directory.
    directory: str = ""


def join(paths: Sequence[Path], output: Path, workers: Workers) -> list[Joined]:
    with staged_output(output, paths) as (stage, scratch):
        parts = SplitOutput(open_inputs(paths, scratch, workers))
        results = [_join_package(manifest, common, parts, scratch, workers) for common, manifest in parts.manifests()]
        results = results or _join_loose_files(parts, scratch, workers)
        if not results:
            raise BadInputError(", ".join(map(str, paths)), "no split library or common package found")
        if len({result.name for result in results}) < len(results):
            raise BadInputError(", ".join(map(str, paths)), "one package is there twice", "join them one at a time")
        for result in results if len(results) > 1 else ():
            result.directory = result.name
        write_trees([(result.package, stage / result.directory) for result in results], scratch, workers)
    return results


def _join_package(
    manifest: Manifest, common: Package, parts: SplitOutput, scratch: Scratch, workers: Workers
) -> Joined:
    if manifest.merged:
        raise BadInputError(manifest.name, MERGED)
    joined = Joined(manifest.name, Package(manifest.name, control_files=manifest.original.control_files))

    contents = {member.path: _shipped_file(member.path, manifest, parts) for member, _ in manifest.original.files()}

    def require_unchanged(path: str) -> None:
        if checksum_of(contents[path].windows()) != manifest.checksums[path]:
            raise contents[path].error("the file was changed after the split")

    whole = [path for path in contents if path not in manifest.pack_directories]
    workers.map("Checking files", require_unchanged, whole, lambda path: contents[path].size)
    for path, content in contents.items():
        if path in manifest.pack_directories:
            directory = parts.pack_directory(posixpath.basename(manifest.pack_directories[path]))
            contents[path] = _restore(joined, path, content, directory, scratch, workers)
    for member in manifest.original.members.values():
        joined.package.add(replace(member, content=contents[member.inode]) if member.content else member)
    for path, member in common.members.items() if common.name == manifest.name else ():
        if member.inode.startswith(manifest.unrecorded) and path not in joined.package.members:
            joined.package.add(member, like=common)
    return joined


def _shipped_file(path: str, manifest: Manifest, parts: SplitOutput) -> Span:
    if path not in parts.files:
        owner = next((family.package for family in manifest.families if path in family.paths), manifest.name)
        raise BadInputError(path, f"the file is missing; it belongs to {owner}", f"give {owner} too")
    return parts.files[path]


def _restore(
    joined: Joined, path: str, split: Span, directory: PackDirectory, scratch: Scratch, workers: Workers
) -> Span:
    if not directory.record:
        raise split.error("its record is missing, so it cannot be joined", "give the whole common package")
    restoration = Restoration(split, directory.record, directory.packs, scratch)
    content = restoration.store(workers)
    joined.restored[path] = len(restoration.recompressed)
    return content


def _join_loose_files(parts: SplitOutput, scratch: Scratch, workers: Workers) -> list[Joined]:
    """Without a manifest there is no tree to rebuild, but each split file can still be joined."""
    joined = Joined("files", Package("files"))
    for package in parts.packages:
        for file in scan_package(package):
            host, span = file.inventory.host, file.inventory.span
            if host and host.descriptor:
                directory = parts.pack_directory_of(host.descriptor, span if package.bare else None)
                content = _restore(joined, file.path, span, directory, scratch, workers)
                joined.package.add(replace(package.members[file.path], content=content))
    return [joined] if joined.restored else []
