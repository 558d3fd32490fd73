"""`archsplit verify`: proof, without a GPU, that a split keeps its promises."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from splitter.base.checksum import KnownChecksums, checksum_of
from splitter.base.errors import BadInputError
from splitter.base.output import Scratch, scratch_space
from splitter.base.span import Span
from splitter.base.workers import Workers
from splitter.deb import bare
from splitter.deb.package import Package
from splitter.elf.host import Host
from splitter.elf.second_opinion import reader_name, second_views
from splitter.operations import verify_library
from splitter.operations.verify_files import member_findings, package_findings
from splitter.packs import hints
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
                result.findings += member_findings(package, [sibling], set(), workers)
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
        findings += package_findings(original, split, workers)
        for path, (before, after) in libraries.items():
            with noting_damage(findings):
                host, hollowed, library = _read_library(path, before, after, split, findings)
                if split.has_other_builds:
                    result.code_objects += sum(len(c.code) for g in host.gpu_sections for c in g.containers.values())
                    findings += verify_library.build_findings(path, host, hollowed, library, split.claims(), workers)
                    continue
                with noting_damage(findings):
                    _verify_code(path, host, after, library, split, scratch, workers, result)
                findings += verify_library.host_findings(host, after, views()[after])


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
        # First, because it leaves behind the checksums that the comparison of the code needs.
        with noting_damage(findings):
            findings += verify_library.join_findings(before, after, directory, known, scratch, workers, result.notes)
    findings += verify_library.code_findings(path, containers, library, split.claims(), known, workers)
