"""Proving that split packages hold the original's files and metadata, and nothing else."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from splitter.base.checksum import checksum_of
from splitter.base.errors import BadInputError
from splitter.base.findings import Finding, FindingKind, damage_from
from splitter.base.session import Session
from splitter.base.span import Span, same_bytes
from splitter.base.workers import Workers
from splitter.elf.debug_file import with_first_segment_size
from splitter.elf.descriptor import find_descriptor
from splitter.elf.machines import LOADER_SONAME
from splitter.elf.reader import MAGIC, Elf
from splitter.features.verify.claims import claim_findings
from splitter.features.verify.objects import is_mergeable, lost_in_merge
from splitter.formats.registry import packaging_of
from splitter.package import Package
from splitter.store.layout import is_manifest
from splitter.store.split_set import SplitPackage
from splitter.tree import Member, MemberType


def package_findings(original: Package, split: SplitPackage, session: Session) -> Iterator[Finding]:
    """All but what is inside the split files and the packs."""
    format, members = packaging_of(split.common), original.tree.members
    hollowed = {members[path].inode for path in split.manifest.pack_directories if path in members}
    parts = [replace(part, tree=tree) for part, tree in split.trees.items()]
    merged = _merged_files(original, parts) if split.has_other_builds else {}
    yield from member_findings(original, parts, hollowed | set(merged), session.workers)
    yield from _merged_findings(merged, session.workers)
    yield from _stray_findings(original, split)
    yield from _loader_findings(split)
    yield from _origin_findings(original, split)
    yield from claim_findings(split)
    if split.is_packaged:
        given = {package.name for package in split.parts}
        given.update(row.package for row in split.manifest.families if format.holds_families and split.holds(row))
        for name in (*(row.package for row in split.manifest.families), format.metapackage(split.common)):
            if name and name not in given:
                yield Finding(FindingKind.MISSING, name, "the package is not among the inputs")
        yield from format.relation_findings(split)
    yield from format.metadata_findings(original, split, session)


def sibling_findings(original: Package, sibling: Package, workers: Workers) -> Iterator[Finding]:
    """Where a package that had nothing to move differs from its original, but for archives that were merged."""
    merged = _merged_files(original, [sibling])
    yield from member_findings(original, [sibling], set(merged), workers)
    yield from _merged_findings(merged, workers)
    before, after = original.archive, sibling.archive
    if packaging_of(original).passes_on and before and after and not merged and not same_bytes(before, after):
        yield Finding(FindingKind.DAMAGE, sibling.origin, "it is not a copy of the original")


def _merged_files(build: Package, parts: Sequence[Package]) -> dict[str, tuple[Span, Span]]:
    """The object files and archives that differ, as the build has them and as they were shipped."""
    shipped = {path: member.content for part in parts for path, member in part.tree.members.items()}
    pairs = ((member.path, old, shipped.get(member.path)) for member, old in build.tree.files() if is_mergeable(old))
    return {path: (old, new) for path, old, new in pairs if new and not same_bytes(old, new)}


def _merged_findings(merged: Mapping[str, tuple[Span, Span]], workers: Workers) -> Iterator[Finding]:
    def compare(pair: tuple[Span, Span]) -> Finding | None:
        try:
            return Finding(FindingKind.DAMAGE, pair[1].name, lost) if (lost := lost_in_merge(*pair)) else None
        except BadInputError as error:
            return damage_from(error)

    return filter(None, workers.map("Comparing members", compare, merged.values(), lambda pair: pair[0].size))


def _loader_findings(split: SplitPackage) -> Iterator[Finding]:
    for path in (f"{directory}/{LOADER_SONAME}" for directory in split.manifest.pack_directories.values()):
        checksum, file = split.manifest.checksums.get(path), split.index.files.get(path)
        if checksum != (file and checksum_of(file.windows())):
            yield Finding(FindingKind.DAMAGE, file.name if file else path, "it is not the loader that was shipped")


def _origin_findings(original: Package, split: SplitPackage) -> Iterator[Finding]:
    """A library that has a loader of its own reaches it under each of its names."""
    tree, directories = split.common.tree, split.manifest.pack_directories
    for path in original.tree.members if split.layout.has_own_loaders else ():
        end = original.tree.resolve(path)
        content = split.index.files.get(end.inode) if end and end.inode in directories else None
        if end and content and posixpath.dirname(path) != posixpath.dirname(end.inode):
            found = find_descriptor(Elf(content))
            reached = found and tree.resolve(posixpath.join(posixpath.dirname(path), found[1].relative_path))
            if not reached or reached.path != directories[end.inode]:
                yield Finding(FindingKind.HOST, path, "under this name the library does not find its loader")


def member_findings(original: Package, parts: Sequence[Package], hollowed: set[str], workers: Workers) -> list[Finding]:
    """Each of the original's files is in one of the parts, unchanged unless it is among the `hollowed`."""
    shipped = {path: member for package in reversed(parts) for path, member in package.tree.members.items()}
    # Trees keep owners only when root writes them.
    with_owners = original.download_size is not None and all(part.download_size is not None for part in parts)

    def compare(old: Member) -> Finding | None:
        new = shipped.get(old.path)
        if not new:
            return Finding(FindingKind.MISSING, old.path, "it is in none of the packages")
        name = new.content.name if new.content else old.path
        if old.type is not new.type or (old.type is MemberType.SYMLINK and old.link != new.link):
            return Finding(
                FindingKind.DAMAGE, name, "it is not the same kind of file as the original, or not the same link"
            )
        if old.path and (old.mode != new.mode or (with_owners and old.owner != new.owner)):
            return Finding(FindingKind.DAMAGE, name, "its mode or owner differs from the original's")
        if old.capabilities != new.capabilities:
            return Finding(FindingKind.DAMAGE, name, "its capabilities differ from the original's")
        if with_owners and old.attributes != new.attributes:
            return Finding(FindingKind.DAMAGE, name, "its flags or other attributes differ from the original's")
        if old.inode != old.path and new.inode != shipped.get(old.inode, old).inode:
            return Finding(FindingKind.DAMAGE, name, f"it is no longer a hard link to {old.inode}")
        if (
            old.content
            and new.content
            and old.inode not in hollowed
            and not same_bytes(old.content, new.content)
            and not _is_mended(old.path, old.content, new.content)
        ):
            return Finding(FindingKind.DAMAGE, name, "it differs from the original")
        return None

    def size(member: Member) -> int:
        return member.content.size if member.content and member.inode not in hollowed else 0

    return list(filter(None, workers.map_runs("Comparing files", compare, original.tree.members.values(), size)))


def _is_mended(path: str, old: Span, new: Span) -> bool:
    """Whether a debug file differs only in the size of its first segment."""
    if not path.startswith("usr/lib/debug/") or {old.head(len(MAGIC)), new.head(len(MAGIC))} != {MAGIC}:
        return False
    sizes = [load.p_memsz for load in Elf(new).loads[:1]]
    return any(checksum_of(with_first_segment_size(old, size).chunks()) == checksum_of(new.windows()) for size in sizes)


def _stray_findings(original: Package, split: SplitPackage) -> Iterator[Finding]:
    """Nothing is shipped but the original's files, the pack directories and the new packages' documents."""
    if not split.is_packaged or split.has_other_builds:
        return  # An installed tree holds other packages too, and merged output other builds' files.
    directories = tuple(f"{directory}/" for directory in split.manifest.pack_directories.values())
    for package in split.parts:
        own = (*directories, *packaging_of(package).added_paths(package))
        for path, member in split.trees[package].members.items():
            known = path in original.tree.members or path.startswith(own) or is_manifest(path)
            if member.type is MemberType.SYMLINK and f"{member.link_target}/" in directories:
                continue
            if not known and member.type is not MemberType.DIRECTORY:
                yield Finding(FindingKind.STRAY, f"{package.origin}: {path}", "the original has no such file")
    for path in sorted(split.manifest.original.members.keys() ^ original.tree.members.keys()):
        if path in split.manifest.original.members or not path.startswith(split.manifest.unrecorded):
            yield Finding(FindingKind.JOIN, path, "the manifest and the original disagree on this path")
