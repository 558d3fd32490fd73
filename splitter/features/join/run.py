"""The whole job of `join`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from splitter.base.checksum import checksum_of
from splitter.base.errors import BadInputError
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.elf.debug_file import debug_file_of, first_segment_size, with_first_segment_size
from splitter.elf.reader import Elf
from splitter.formats.disk import write_directories
from splitter.formats.inputs import by_split, find_inputs, read_inputs, stray_warnings
from splitter.formats.registry import format_of_split
from splitter.package import ANY_ARCHITECTURE
from splitter.scan.classify import inventories
from splitter.store.file_index import FileIndex, PackDirectory
from splitter.store.layout import is_own
from splitter.store.restore import MERGED, Restoration
from splitter.store.split_set import SplitPackage, SplitSet
from splitter.tree import FileTree


@dataclass(frozen=True)
class Joined:
    """One original, written as a directory."""

    name: str
    architecture: str
    directory: Path
    files: int
    # The files that were put together again, each with its number of bundles that were compressed anew.
    restored: Mapping[str, int]


def join(inputs: Sequence[Path], output: Path, session: Session) -> list[Joined]:
    with session.staging(output, inputs) as stage:
        paths, outer = find_inputs(inputs), session.scratch
        session.warnings += stray_warnings(inputs)
        joined = []
        for batch in by_split(paths, session):
            with session.scratch_space():
                given = SplitSet(read_inputs([paths[position] for position in batch], session))
                if given.errors:
                    raise given.errors[0]
                joined += [_join_package(split, given.index, outer.new_path(), session) for split in given.splits]
        joined = joined or _join_loose_files(SplitSet(read_inputs(paths, session)), outer.new_path(), session)

        named = ", ".join(map(str, inputs))
        if not joined:
            raise BadInputError(named, "no split library or common package found")
        if len({(each.name, each.architecture) for each in joined}) < len(joined):
            raise BadInputError(named, "one package is there twice", "join them one at a time")
        return list(_moved_into_place(joined, stage, output))


def _moved_into_place(joined: Sequence[Joined], stage: Path, output: Path) -> Iterator[Joined]:
    """One original becomes the output itself. Several get a directory each, named as `split` names its trees."""
    names = Counter(each.name for each in joined)
    for each in joined:
        name = each.name if names[each.name] == 1 else f"{each.name}_{each.architecture}"
        below = name if len(joined) > 1 else ""
        each.directory.rename(stage / below)
        yield replace(each, directory=output / below)


def _join_package(split: SplitPackage, everything: FileIndex, directory: Path, session: Session) -> Joined:
    manifest = split.manifest
    if manifest.merged:
        raise BadInputError(manifest.name, MERGED)
    contents = {member.path: _shipped_file(member.path, split, everything) for member, _ in manifest.original.files()}

    def require_unchanged(path: str) -> None:
        if checksum_of(contents[path].windows()) != manifest.checksums[path]:
            raise contents[path].error("the file was changed after the split")

    whole = [path for path in contents if path not in manifest.pack_directories]
    session.workers.map("Checking files", require_unchanged, whole, lambda path: contents[path].size)
    restored = {}
    for path, content in contents.items():
        if packs := manifest.pack_directories.get(path):
            contents[path], restored[path] = _restore(content, everything.pack_directory(packs), session)
            sizes = first_segment_size(content), first_segment_size(contents[path])
            if sizes[1] and sizes[0] != sizes[1] and (debug := debug_file_of(Elf(content), path, contents)):
                contents[debug] = session.scratch.store(with_first_segment_size(contents[debug], sizes[1]).chunks())

    tree = replace(manifest.original.with_contents(contents), origin=manifest.name)
    # No manifest has these, so they pass from tree to tree.
    for path, member in (pair for part in split.trees.values() for pair in part.members.items()):
        if (old := tree.members.get(path)) and member.owner_on_disk and old.owner == member.owner:
            tree.members[path] = replace(old, owner_on_disk=member.owner_on_disk, capabilities=member.capabilities)
    for path, member in split.common.tree.members.items() if split.is_packaged else ():
        if member.inode.startswith(manifest.unrecorded) and path not in tree.members and not is_own(path):
            tree.add(member, like=split.common.tree)
    joined = format_of_split(split).joined(tree, manifest.metadata_files, session)
    write_directories([(joined, directory)], session)
    return Joined(manifest.name, split.architecture, directory, len(list(tree.files())), restored)


def _shipped_file(path: str, split: SplitPackage, everything: FileIndex) -> Span:
    """From the split's own parts if they have it, because another package may have a file of that path."""
    if content := split.index.files.get(path) or everything.files.get(path):
        return content
    owner = next((family.package for family in split.manifest.families if path in family.paths), split.name)
    raise BadInputError(path, f"the file is missing; it belongs to {owner}", f"give {owner} too")


def _restore(hollowed: Span, directory: PackDirectory, session: Session) -> tuple[Span, int]:
    """The original, and the number of its bundles that are now in other compressed bytes."""
    if not directory.record:
        raise hollowed.error("its record is missing, so it cannot be joined", "give the whole common package")
    restoration = Restoration(hollowed, directory, session.scratch)
    return restoration.store(session.workers), len(restoration.recompressed)


def _join_loose_files(given: SplitSet, directory: Path, session: Session) -> list[Joined]:
    """Without a manifest there is no tree to rebuild, but each split file can still be joined."""
    tree, restored = FileTree("files"), {}
    for package in given.packages:
        for path, inventory in inventories(package):
            if inventory.descriptor:
                packs = given.index.pack_directory_of(inventory.descriptor, inventory.span if package.bare else None)
                content, restored[path] = _restore(inventory.span, packs, session)
                tree.add(replace(package.tree.members[path], content=content))
    if not restored:
        return []
    write_directories([(tree, directory)], session)
    return [Joined(tree.origin, ANY_ARCHITECTURE, directory, len(restored), restored)]
