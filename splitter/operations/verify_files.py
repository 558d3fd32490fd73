"""Proving that split packages hold the original's files and control data, and nothing else."""

import os
from collections.abc import Iterator, Sequence

from splitter.base.checksum import checksum_of, md5_of
from splitter.base.span import Span, same_bytes
from splitter.base.workers import Workers
from splitter.deb.control import RELATION_FIELDS, ROCM_GPUS_FIELD, relation_items
from splitter.deb.package import Member, MemberType, Package
from splitter.elf.debug_file import with_first_segment_size
from splitter.elf.reader import MAGIC, Elf
from splitter.plan import split_rules
from splitter.scan.split_output import is_manifest
from splitter.scan.split_package import Finding, SplitPackage

_SCRIPTS = {"preinst", "postinst", "prerm", "postrm", "config"}
_CHANGED_FIELDS = {"version", "source", "installed-size"}


def package_findings(original: Package, split: SplitPackage, workers: Workers) -> Iterator[Finding]:
    manifest = split.manifest
    hollowed = {original.members[path].inode for path in manifest.pack_directories if path in original.members}
    yield from member_findings(original, split.parts.packages, hollowed, workers)
    yield from _stray_findings(original, split)
    yield from split_rules.claim_findings(split)
    if split.common.name == split.name:
        given = {package.name for package in split.parts.packages}
        for name in (*(row.package for row in manifest.families), f"{split.name}-all"):
            yield from [Finding("missing", name, "the package is not among the inputs")] * (name not in given)
        yield from split_rules.relation_findings(split)
        yield from _control_findings(original, split)
    yield from _md5_findings(split.parts.packages, workers)


def member_findings(original: Package, parts: Sequence[Package], hollowed: set[str], workers: Workers) -> list[Finding]:
    shipped = {path: member for package in reversed(parts) for path, member in package.members.items()}
    # Trees keep owners only when root writes them.
    with_owners = original.download_size is not None and all(part.download_size is not None for part in parts)

    def compare(old: Member) -> Finding | None:
        new = shipped.get(old.path)
        if not new:
            return Finding("missing", old.path, "it is in none of the packages")
        name = new.content.name if new.content else old.path
        if old.type is not new.type or (old.type is MemberType.SYMLINK and old.link != new.link):
            return Finding("damage", name, "it is not the same kind of file as the original, or not the same link")
        if old.path and (old.mode != new.mode or (with_owners and old.owner != new.owner)):
            return Finding("damage", name, "its mode or owner differs from the original's")
        if old.inode != old.path and new.inode != shipped.get(old.inode, old).inode:
            return Finding("damage", name, f"it is no longer a hard link to {old.inode}")
        if (
            old.content
            and new.content
            and old.inode not in hollowed
            and not same_bytes(old.content, new.content)
            and not _is_mended(old.path, old.content, new.content)
        ):
            return Finding("damage", name, "it differs from the original")
        return None

    return [finding for finding in workers.map("Comparing files", compare, original.members.values()) if finding]


def _is_mended(path: str, old: Span, new: Span) -> bool:
    """Whether a debug file differs only in the size of its first segment."""
    if not path.startswith("usr/lib/debug/") or {old.head(len(MAGIC)), new.head(len(MAGIC))} != {MAGIC}:
        return False
    sizes = [load.p_memsz for load in Elf(new).loads[:1]]
    return any(checksum_of(with_first_segment_size(old, size).chunks()) == checksum_of(new.windows()) for size in sizes)


def _stray_findings(original: Package, split: SplitPackage) -> Iterator[Finding]:
    """Nothing is shipped but the original's files, the pack directories and the new packages' documents."""
    if split.common.name != split.name or split.has_other_builds:
        return  # An installed tree holds other packages too, and merged output other builds' files.
    directories = tuple(f"{directory}/" for directory in split.manifest.pack_directories.values())
    for package in split.parts.packages:
        own = (*directories, f"usr/share/doc/{package.name}/", f"usr/share/lintian/overrides/{package.name}")
        for path, member in package.members.items():
            known = path in original.members or path.startswith(own) or is_manifest(path)
            if not known and member.type is not MemberType.DIRECTORY:
                yield Finding("stray", f"{package.origin}: {path}", "the original has no such file")
    for path in split.manifest.original.members.keys() ^ original.members.keys():
        yield Finding("join", path, "the manifest and the original disagree on this path")


def _control_findings(original: Package, split: SplitPackage) -> Iterator[Finding]:
    common = split.common
    suffix = common.version.removeprefix(original.version)
    for key, value in original.fields.items():
        if key.title() in RELATION_FIELDS:
            # A relation on a sibling follows it to its new version.
            now = {item.replace(suffix, "") if suffix else item for item in relation_items(common.fields.get(key, ""))}
            kept = set(relation_items(value)) <= now
        else:
            widened = split.has_other_builds and key.lower() == ROCM_GPUS_FIELD.lower()
            kept = widened or key.lower() in _CHANGED_FIELDS or common.fields.get(key) == value
        if not kept:
            yield Finding("relation", common.origin, f"its {key} field has lost something of the original's")
    if not common.version.startswith(original.version):
        yield Finding("relation", common.origin, f"its version does not follow from {original.version}")
    for name, old in original.control_files.items():
        new = common.control_files.get(name)
        if name not in ("control", "md5sums") and not (
            new and new.content and old.content and same_bytes(old.content, new.content)
        ):
            yield Finding("damage", common.origin, f"its control file {name} is not the original's")
    for package in split.parts.packages:
        for script in sorted(
            _SCRIPTS & set(package.control_files) - set(original.control_files if package is common else ())
        ):
            yield Finding("stray", package.origin, f"it has a {script} script, which the original did not")


def _md5_findings(packages: Sequence[Package], workers: Workers) -> Iterator[Finding]:
    expected: list[tuple[Span, str | None]] = []
    for package in packages:
        if (listing := package.control_files.get("md5sums")) and listing.content:
            listed = {line[34:]: line[:32] for line in os.fsdecode(listing.content.read()).split("\n") if line}
            conffiles = package.conffiles()
            expected += [(content, listed.get(m.path)) for m, content in package.files() if m.path not in conffiles]
    actual = workers.map("Checking md5sums", md5_of, (content for content, _ in expected), lambda span: span.size)
    for (content, wanted), md5 in zip(expected, actual, strict=True):
        if wanted != md5:
            yield Finding("damage", content.name, "it does not match the package's md5sums")
