"""`verify ORIGINAL PRUNED --gpu ...`: every file of a pruned input is there and right, or was proved another GPU's."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.findings import Finding, FindingKind, damage_from, noting_damage
from splitter.base.session import Session
from splitter.base.span import Span, same_bytes
from splitter.config.settings import Config, Settings
from splitter.elf.reader import MAGIC
from splitter.elf.second_opinion import reader_name, second_views
from splitter.features.verify.files import member_findings
from splitter.features.verify.lists import conffiles_in, is_list, list_findings
from splitter.features.verify.pruned_file import PrunedProof
from splitter.features.verify.removals import RemovalProof, file_behind
from splitter.features.verify.run import Verification
from splitter.formats import bare
from splitter.formats.archives import open_archive
from splitter.formats.disk import read_file
from splitter.formats.inputs import find_inputs, is_package, others_beside, read_input
from splitter.formats.registry import format_of
from splitter.gpu.lists import GpuList
from splitter.package import Package
from splitter.scan.classify import classify, classify_bytes, read_ahead
from splitter.store import pruning_record
from splitter.store.split_set import require_unsplit
from splitter.tree import FileTree, Member, MemberType


def verify_pruned(original: Path, pruned: Path, listed: GpuList, config: Config, session: Session) -> Verification:
    """Proves a pruned input. For a folder of packages, `pruned` has each one's pruned form under the same name."""
    proved = Verification(is_pruned=True, packages=[str(pruned)], gpus={gpu.name for gpu in listed.gpus})
    pruned.stat()
    packages = find_inputs([original])
    if packages == [original]:
        _verify_input(original, pruned, listed, config, session, proved, is_alone=True)
        return proved
    if not pruned.is_dir():
        raise BadInputError(str(pruned), f"it is not the same kind of input as {original}")
    for old in (*packages, *others_beside(original)):
        if not (new := pruned / old.name).exists():
            proved.findings.append(Finding(FindingKind.MISSING, str(new), "it is missing"))
        elif old.is_file() and new.is_file() and same_bytes(Span.of_file(old), Span.of_file(new)):
            proved.files += 1
        else:
            _verify_input(old, new, listed, config, session, proved, is_alone=False)
    names = {path.name for path in packages}
    strays = (path for path in find_inputs([pruned]) if path.name not in names and path != pruned)
    proved.findings += (Finding(FindingKind.STRAY, str(path), "the original has no such package") for path in strays)
    return proved


def _verify_input(
    original: Path,
    pruned: Path,
    listed: GpuList,
    config: Config,
    session: Session,
    proved: Verification,
    is_alone: bool,
) -> None:
    with session.scratch_space():
        before = _read(original, session)
        settings = config.for_package(before.name or before.origin)
        if not before.root and not before.is_system:
            require_unsplit(before)
        files = classify(before, settings, session.scratch)
        if is_alone and not any(file.has_code or (file.evidence and file.evidence.rule.patterns) for file in files):
            raise BadInputError(before.origin, "no GPU code found", "give the original first, and then the pruned one")
        try:
            after = _read(pruned, session)
        except BadInputError as error:
            proved.findings.append(damage_from(error))
            return
        if before.bare != after.bare:
            raise BadInputError(after.origin, f"it is not the same kind of input as {before.origin}")
        after = bare.renamed(after, next(before.tree.files())[0].path) if before.bare else after
        before, after = _with_linked_files(_without_records(before), after), _without_records(after)
        verify_trees(before, after, listed, settings, session, proved)


def _read(path: Path, session: Session) -> Package:
    archive = None if is_package(path) else open_archive(path, session)
    return archive.package if archive else read_input(path, session)


def verify_trees(
    before: Package, after: Package, listed: GpuList, settings: Settings, session: Session, proved: Verification
) -> None:
    roots = [package.root for package in (before, after) if package.root]
    removals = RemovalProof(before, roots, listed.gpus, settings, session.scratch)
    proved.findings += _missing_findings(before, after, removals, session)
    _verify_remaining(before, after, listed, session, proved)


def _without_records(package: Package) -> Package:
    own = {path for path in package.tree.members if posixpath.basename(path) != pruning_record.FILE_NAME}
    return replace(package, tree=package.tree.only(own)) if package.root else package


def _with_linked_files(before: Package, after: Package) -> Package:
    """Where an installer had linked a file in from its cache, pruning in place puts a file of its own."""
    members = dict(before.tree.members)
    for path, link in before.tree.members.items():
        if link.type is MemberType.SYMLINK and path in after.tree.members and after.tree.members[path].content:
            if (end := before.tree.resolve(path)) and end.content:
                members[path] = replace(end, path=path, link="")
            elif (content := file_behind(before, link)) and isinstance(content.source, Path):
                members[path] = replace(read_file(content.source), path=path, content=content)
    return replace(before, tree=FileTree(before.origin, members))


def _pinned_files(package: Package) -> set[str]:
    """The paths that pruning may neither change nor remove, in a package or in an installed system."""
    return format_of(package).pinned_files(package) | conffiles_in(package.tree)


def _missing_findings(before: Package, after: Package, proof: RemovalProof, session: Session) -> Iterator[Finding]:
    old, new, pinned = before.tree.members, after.tree.members, _pinned_files(before)

    def objection(member: Member) -> str | None:
        if member.type is MemberType.DIRECTORY:
            return "it was empty, and no GPU's"
        return "its package needs it" if member.path in pinned else proof.objection_to(member)

    gone = [member for member in before.tree.leaves() if member.path not in new]
    for member, why in zip(gone, session.workers.map("Proving removals", objection, gone), strict=True):
        yield from [Finding(FindingKind.MISSING, member.path, f"it is gone, but {why}")] if why else []
    for path in (path for path, member in new.items() if member.type is MemberType.SYMLINK and path in old):
        if (end := before.tree.resolve(path)) and end.path not in new:
            yield Finding(FindingKind.MISSING, end.path, f"it is gone, but {path} is a link to it")
    yield from (Finding(FindingKind.STRAY, path, "the original has no such file") for path in new if path not in old)


def _verify_remaining(before: Package, after: Package, listed: GpuList, session: Session, proved: Verification) -> None:
    old, new, is_installed = before.tree.members, after.tree.members, before.root or before.is_system
    pairs = {path: (a, b) for path in old if path in new and (a := old[path].content) and (b := new[path].content)}
    verdicts = session.workers.map_apart(
        "Comparing files", lambda p: same_bytes(*p), pairs.values(), lambda p: p[1].size
    )
    changed = {path for path, is_same in zip(pairs, verdicts, strict=True) if not is_same}
    for path in sorted(changed & _pinned_files(before)):
        proved.findings.append(Finding(FindingKind.DAMAGE, path, "it has changed, but its package needs it as it was"))
    # The names of one file stay linked, but a cache that had one of them keeps the old bytes.
    first_names: dict[tuple[str, bool], str] = {}
    firsts = {path: first_names.setdefault((old[path].inode, path in changed), path) for path in pairs}
    members = {
        path: replace(old[path], link=firsts[path]) if path in firsts else old[path] for path in old if path in new
    }
    kept = replace(before, tree=FileTree(before.origin, members))
    proved.findings += member_findings(kept, [after], set(pairs), session.workers)
    for name in format_of(before).pruning_differences(before, after):
        proved.findings.append(Finding(FindingKind.RELATION, after.origin, f"it differs from the original in {name}"))
    pruned = [
        path for path in pairs if path in changed and firsts[path] == path and not (is_installed and is_list(path))
    ]
    linked = [content for _, content in map(pairs.__getitem__, pruned) if content.head(len(MAGIC)) == MAGIC]
    proved.readers.update(reader_name(file.size) for file in linked)
    with session.workers.meanwhile(lambda: second_views(linked)) as second_reader:
        read_ahead((content for path in pruned for content in pairs[path]), session.workers)
        proved.findings += list_findings(before.tree, after.tree, changed) if is_installed else ()
        views = second_reader()

    def prove(path: str) -> tuple[list[Finding], int]:
        proof, findings = PrunedProof(listed.gpus, listed.with_ptx, session.scratch, views), list[Finding]()
        with noting_damage(findings):
            findings += proof.file(classify_bytes(pairs[path][0]).inventory, pairs[path][1])
        return findings, proof.code_objects

    for findings, count in session.workers.map_apart("Proving", prove, pruned, lambda path: pairs[path][0].size):
        proved.findings += findings
        proved.code_objects += count
    proved.files += len(list(after.tree.files()))
    proved.split_files += len(pruned)
