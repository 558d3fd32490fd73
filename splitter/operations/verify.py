"""`archsplit verify`: proof, without a GPU, that a split keeps its promises."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from splitter.base.checksum import KnownChecksums, checksum_of
from splitter.base.errors import BadInputError
from splitter.base.output import Scratch, scratch_space
from splitter.base.span import Span, same_bytes
from splitter.base.workers import Workers
from splitter.deb import bare
from splitter.deb.control import RELATION_FIELDS, ROCM_GPUS_FIELD, relation_items
from splitter.deb.package import Member, MemberType, Package
from splitter.deb.write_deb import md5_of
from splitter.elf.debug_file import with_first_segment_size
from splitter.elf.host import Host
from splitter.elf.reader import MAGIC, Elf
from splitter.elf.second_opinion import reader_name, second_views
from splitter.operations import verify_library
from splitter.packs import hints
from splitter.plan import split_rules
from splitter.plan.package import already_split
from splitter.scan.inputs import expand_inputs, open_input, open_inputs
from splitter.scan.inventory import scan_file
from splitter.scan.split_output import is_manifest
from splitter.scan.split_package import (
    Finding,
    SplitLibrary,
    SplitPackage,
    find_split_packages,
    noting_damage,
    read_split_library,
)

_SCRIPTS = {"preinst", "postinst", "prerm", "postrm", "config"}
_CHANGED_FIELDS = {"version", "source", "installed-size"}


@dataclass
class VerifyResult:
    # The second ELF reader.
    reader: str
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    files: int = 0
    split_files: int = 0
    code_objects: int = 0
    gpus: set[str] = field(default_factory=set)


def verify(original: Path, split_paths: Sequence[Path], workers: Workers) -> VerifyResult:
    result = VerifyResult(reader_name())
    with scratch_space() as scratch:

        def open_part(path: Path) -> Package | None:
            with noting_damage(result.findings):
                return open_input(path, scratch, workers)
            return None

        originals = open_inputs([original], scratch, workers)
        parts = [part for part in workers.map("Reading", open_part, expand_inputs(split_paths)) if part]
        splits = find_split_packages(parts, result.findings)
        for package in originals:
            if any(map(is_manifest, package.members)):
                raise already_split(package.origin)
            split = next(
                (s for s in splits if s.name == package.name), None if package.name else _likeliest(package, splits)
            )
            sibling = next((part for part in parts if package.name and part.name == package.name), None)
            if split:
                verify_package(_placed(package, split), split, scratch, workers, result)
            elif sibling and len(originals) > 1:
                result.findings += _member_findings(package, [sibling], set(), workers)
            else:
                result.findings.append(Finding("missing", package.origin, "no common package was made from it"))
    result.findings = list(dict.fromkeys(result.findings))
    return result


def _likeliest(original: Package, splits: Sequence[SplitPackage]) -> SplitPackage | None:
    names = set(map(os.path.basename, original.members))
    return max(splits, key=lambda s: len(names & set(map(os.path.basename, s.manifest.original.members))), default=None)


def _placed(original: Package, split: SplitPackage) -> Package:
    """A bare file where `split` put it. It may have been renamed since."""
    if not original.bare:
        return original
    ((member, content),) = original.files()
    inventory = scan_file(content)
    if not inventory or not inventory.host or not inventory.has_code:
        raise BadInputError(
            original.origin, "no GPU code found", "give the original first, and then the split packages"
        )
    if split.has_other_builds:
        return split.in_place(original)
    name = os.path.basename(next(iter(split.manifest.pack_directories), member.path))
    return bare.placed(bare.renamed(original, name), inventory.host.elf)


def verify_package(
    original: Package, split: SplitPackage, scratch: Scratch, workers: Workers, result: VerifyResult
) -> None:
    findings = result.findings
    result.packages.append(split.name)
    result.files += len(list(original.files()))
    result.gpus.update(gpu.name for gpus in split.claims().values() for gpu in gpus)
    libraries = {
        path: (member.content, split.parts.files[path])
        for path in split.manifest.pack_directories
        if (member := original.members.get(path)) and member.content and path in split.parts.files
    }
    to_view = [] if split.has_other_builds else [after for _, after in libraries.values()]
    with workers.meanwhile(lambda: second_views(to_view)) as views:
        findings += _package_findings(original, split, workers)
        for path, (before, after) in libraries.items():
            with noting_damage(findings):
                host, hollowed, library = _read_library(path, before, after, split, findings)
                if split.has_other_builds:
                    result.code_objects += sum(
                        len(c.code) for gpu in host.gpu_sections for c in gpu.containers.values()
                    )
                    findings += verify_library.build_findings(path, host, hollowed, library, split.claims(), workers)
                    continue
                with noting_damage(findings):
                    _verify_code(path, host, after, library, split, scratch, workers, result)
                findings += verify_library.host_findings(host, after, views()[after])


def _package_findings(original: Package, split: SplitPackage, workers: Workers) -> Iterator[Finding]:
    manifest = split.manifest
    hollowed = {original.members[path].inode for path in manifest.pack_directories if path in original.members}
    yield from _member_findings(original, split.parts.packages, hollowed, workers)
    yield from _stray_findings(original, split)
    yield from split_rules.claim_findings(split)
    if split.common.name == split.name:
        given = {package.name for package in split.parts.packages}
        for name in (*(row.package for row in manifest.families), f"{split.name}-all"):
            yield from [Finding("missing", name, "the package is not among the inputs")] * (name not in given)
        yield from split_rules.relation_findings(split)
        yield from _control_findings(original, split)
    yield from _md5_findings(split.parts.packages, workers)


def _read_library(
    path: str, before: Span, after: Span, split: SplitPackage, findings: list[Finding]
) -> tuple[Host, Host, SplitLibrary]:
    if checksum_of(after.windows()) != split.manifest.checksums.get(path):
        findings.append(Finding("host", after.name, "the file was changed after the split"))
    original, hollowed = (inventory and inventory.host for inventory in map(scan_file, (before, after)))
    if not original or not hollowed or not hollowed.descriptor:
        raise after.error(f"it is not a split form of {before.name}")
    return original, hollowed, read_split_library(after, hollowed.descriptor, split.pack_directory(path), findings)


def _verify_code(
    path: str,
    original: Host,
    after: Span,
    library: SplitLibrary,
    split: SplitPackage,
    scratch: Scratch,
    workers: Workers,
    result: VerifyResult,
) -> None:
    findings, before, known = result.findings, original.elf.span, KnownChecksums()
    containers = verify_library.moved_containers(original, library)
    if containers is None:
        raise after.error(f"its containers are not those of {before.name}")
    result.split_files += 1
    result.code_objects += sum(len(container.code) for container in containers)

    rows = [row for row in split.manifest.families if row.name in library.packs]
    table = split.parts.files.get(table_path := f"{split.manifest.pack_directories[path]}/{hints.FILE_NAME}")
    expected = hints.encode_hints(
        f"{split.name}-all", [(row.package, library.packs[row.name][0].index.gpus) for row in rows]
    )
    if library.record and set(library.record.packs) <= set(library.packs):
        if not table or table.head(len(expected) + 1) != expected:
            findings.append(Finding("damage", table.name if table else table_path, "the table of packages is wrong"))
        directory = split.pack_directory(path)
        with noting_damage(findings):
            findings += verify_library.join_findings(before, after, directory, known, scratch, workers, result.notes)
    findings += verify_library.code_findings(path, containers, library, split.claims(), known, workers)


def _member_findings(
    original: Package, parts: Sequence[Package], hollowed: set[str], workers: Workers
) -> list[Finding]:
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
