"""The whole job of `verify`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from splitter.base.checksum import KnownChecksums, checksum_of
from splitter.base.errors import ArchsplitError, BadInputError, already_split
from splitter.base.findings import Finding, FindingKind, damage_from, noting_damage
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.config.load import load_config
from splitter.elf.host import Host
from splitter.elf.second_opinion import reader_name, second_views
from splitter.features.verify import library as library_checks
from splitter.features.verify.files import package_findings, sibling_findings
from splitter.features.verify.objects import is_mergeable
from splitter.formats import bare
from splitter.formats.inputs import by_split, find_inputs, read_input, read_inputs, read_labels, stray_warnings
from splitter.formats.registry import PREFIX, format_of_split
from splitter.package import Package
from splitter.scan.classify import classify, classify_bytes
from splitter.store import hints
from splitter.store.layout import is_manifest
from splitter.store.library import SplitLibrary, read_split_library
from splitter.store.split_set import SplitPackage, SplitSet

# Each by its name and version.
_Sources = set[tuple[str, str]]
_MOST_FINDINGS = 5


@dataclass
class Verification:
    """What has been proved so far, and what could not be."""

    # The second ELF readers that were used.
    readers: set[str] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    files: int = 0
    split_files: int = 0
    code_objects: int = 0
    gpus: set[str] = field(default_factory=set)
    # If so, `split_files` counts the files that were pruned.
    is_pruned: bool = False

    @property
    def reader(self) -> str:
        return " and ".join(sorted(self.readers)) or reader_name()


def verify(original: Path, split: Sequence[Path], session: Session) -> Verification:
    proved = Verification()
    with session.scratch_space():
        originals = find_inputs([original])
        paths = [*originals, *find_inputs(split)]
        proved.notes += stray_warnings([original, *split])
        written_sources = cache(lambda: _sources_of(paths[len(originals) :], session))
        for batch in by_split(paths, session):
            with session.scratch_space():
                packages = read_inputs([paths[n] for n in batch if n < len(originals)], session)
                given = _read_parts([paths[n] for n in batch if n >= len(originals)], session, proved)
                for package in packages:
                    _verify_original(package, given, len(originals) > 1, written_sources, session, proved)
    proved.findings = list(dict.fromkeys(proved.findings))
    return proved


def _read_parts(paths: Sequence[Path], session: Session, proved: Verification) -> SplitSet:
    """Damage to the original is an error, but damage to a part is what `verify` is there to find."""

    def read_part(path: Path) -> Package | BadInputError:
        try:
            return read_input(path, session)
        except BadInputError as error:
            return error

    parts = session.workers.map("Reading", read_part, paths)
    given = SplitSet([part for part in parts if isinstance(part, Package)])
    proved.findings += map(damage_from, [*(part for part in parts if isinstance(part, BadInputError)), *given.errors])
    return given


def _sources_of(paths: Sequence[Path], session: Session) -> _Sources:
    return {label.identity.source for label in read_labels(paths, session) if label and label.identity}


def _needs_successor(original: Package, written_sources: _Sources) -> bool:
    """`split` passes over a package only if neither it nor another of its source has anything to move."""
    if original.identity and original.identity.source in written_sources:
        return True
    files = classify(original, load_config(None).everywhere)
    # Embedded code moves only on request.
    return any(
        file.data or (file.has_code and file.reading.inventory and file.reading.inventory.containers) for file in files
    )


def _verify_original(
    original: Package,
    given: SplitSet,
    may_be_sibling: bool,
    written_sources: Callable[[], _Sources],
    session: Session,
    proved: Verification,
) -> None:
    if any(map(is_manifest, original.tree.members)):
        raise already_split(original.origin)
    if split := given.made_from(original) if original.identity else _likeliest(original, given.splits):
        verify_package(_placed(original, split), split, session, proved)
    elif may_be_sibling and (sibling := given.successor_of(original)):
        proved.findings += sibling_findings(original, sibling, session.workers)
    elif merged := _with_merged_archives(original, given):
        proved.packages.append(merged.name or merged.origin)
        proved.files += len(list(original.tree.files()))
        proved.findings += sibling_findings(original, merged, session.workers)
    elif may_be_sibling and not _needs_successor(original, written_sources()):
        proved.notes.append(f"{original.origin} has no GPU code, and nothing was made from it")
    else:
        proved.findings.append(Finding(FindingKind.MISSING, original.origin, "no common package was made from it"))
        proved.notes += [] if given.splits else ["To verify what prune made, give its GPUs with --gpu."]


def _with_merged_archives(build: Package, given: SplitSet) -> Package | None:
    """What `merge` made of builds whose GPU code is all in object files and archives. That has no manifest."""
    merged = given.successor_of(build) if build.identity else next(iter(given.packages), None)
    if not merged or not any(is_mergeable(content) for _, content in build.tree.files()):
        return None
    holders = (file for file in classify(build) if file.has_code and file.member.content)
    if not all(file.member.content and is_mergeable(file.member.content) for file in holders):
        return None
    files = list(merged.tree.files())
    if build.bare and len(files) == 1:
        return bare.renamed(
            replace(merged, tree=merged.tree.only({files[0][0].path})), next(build.tree.files())[0].path
        )
    return merged


def _likeliest(original: Package, splits: Sequence[SplitPackage]) -> SplitPackage | None:
    """For an original that has no name to go by."""
    names = set(map(os.path.basename, original.tree.members))
    return max(splits, key=lambda s: len(names & set(map(os.path.basename, s.manifest.original.members))), default=None)


def _placed(original: Package, split: SplitPackage) -> Package:
    """A bare file where `split` put it. It may have been renamed since."""
    if not original.bare:
        return original
    ((member, content),) = original.tree.files()
    inventory = classify_bytes(content).require_sound()
    if not inventory or not inventory.host or not inventory.has_code:
        raise BadInputError(
            original.origin, "no GPU code found", "give the original first, and then the split packages"
        )
    if split.has_other_builds:
        return split.in_place(original)
    name = os.path.basename(next(iter(split.manifest.pack_directories), member.path))
    return bare.placed(bare.renamed(original, name), inventory.host.elf, format_of_split(split).layout)


def verify_package(original: Package, split: SplitPackage, session: Session, proved: Verification) -> None:
    """Proves one split against its original, which for merged output is one of the builds."""
    findings, workers = proved.findings, session.workers
    proved.packages.append(split.name)
    proved.files += len(list(original.tree.files()))
    proved.gpus.update(gpu.name for gpus in split.claims.values() for gpu in gpus)
    libraries = {
        path: (member.content, split.index.files[path])
        for path in split.manifest.pack_directories
        if (member := original.tree.members.get(path)) and member.content and path in split.index.files
    }
    own_loader = format_of_split(split).layout.has_own_loaders
    to_view = [] if split.has_other_builds else [after for _, after in libraries.values()]
    proved.readers.update(reader_name(file.size) for file in to_view)
    with workers.meanwhile(lambda: second_views(to_view)) as views:
        findings += package_findings(original, split, session)
        for path, (before, after) in libraries.items():
            with noting_damage(findings):
                host, hollowed, library = _read_library(path, before, after, split, findings)
                if split.has_other_builds:
                    proved.code_objects += sum(len(c.code) for g in host.gpu_sections for c in g.containers.values())
                    findings += library_checks.build_findings(path, host, hollowed, library, split.claims, workers)
                    continue
                with noting_damage(findings):
                    _verify_code(path, host, after, library, split, session, proved)
                findings += library_checks.split_host_findings(host, after, library, views()[after], own_loader)


def _read_library(
    path: str, before: Span, after: Span, split: SplitPackage, findings: list[Finding]
) -> tuple[Host, Host, SplitLibrary]:
    if checksum_of(after.windows()) != split.manifest.checksums.get(path):
        findings.append(Finding(FindingKind.HOST, after.name, "the file was changed after the split"))
    original, hollowed = (classify_bytes(content).require_host() for content in (before, after))
    if not original or not hollowed or not hollowed.descriptor:
        raise after.error(f"it is not a split form of {before.name}")
    return original, hollowed, read_split_library(after, hollowed.descriptor, split.pack_directory(path), findings)


def _verify_code(
    path: str,
    original: Host,
    after: Span,
    library: SplitLibrary,
    split: SplitPackage,
    session: Session,
    proved: Verification,
) -> None:
    findings, before, known = proved.findings, original.elf.span, KnownChecksums()
    containers = library_checks.moved_containers(original, library)
    if containers is None:
        raise after.error(f"its containers are not those of {before.name}")
    proved.split_files += 1
    proved.code_objects += sum(len(container.code) for container in containers)

    rows = [row for row in split.manifest.families if row.name in library.packs]
    table = split.index.files.get(table_path := f"{split.manifest.pack_directories[path]}/{hints.FILE_NAME}")
    served = [(row.package, library.packs[row.name][0].index.gpus) for row in rows]
    format = format_of_split(split)
    installers = [format.installer(split.common), *([hints.NIX] if format is PREFIX else [])]
    expected = [hints.encode_hints(format.metapackage(split.named), served, each) for each in installers]
    if library.record and set(library.record.packs) <= set(library.packs):
        if not table or table.head(max(map(len, expected)) + 1) not in expected:
            findings.append(
                Finding(FindingKind.DAMAGE, table.name if table else table_path, "the table of packages is wrong")
            )
        directory = split.pack_directory(path)
        # First, because it leaves behind the checksums that the comparison of the code needs.
        with noting_damage(findings):
            findings += library_checks.join_findings(before, after, directory, known, session, proved.notes)
    findings += library_checks.code_findings(path, containers, library, split.claims, known, session.workers)


def require_verified(builds: Sequence[Package], written: Sequence[Package], session: Session) -> None:
    """Raises unless a split inside a package's own build is right."""
    splits = SplitSet(written)
    proved = Verification(findings=list(map(damage_from, splits.errors)))
    for split in splits.splits:
        for original in builds:
            verify_package(original, split, session, proved)
    if proved.findings or not proved.packages:
        details = "; ".join(f"{finding.file}: {finding.message}" for finding in proved.findings[:_MOST_FINDINGS])
        raise ArchsplitError(f"the split of {builds[0].name} failed its verification: {details}")
