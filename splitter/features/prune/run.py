"""The whole job of `prune`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from splitter.base.choices import Verdict
from splitter.base.errors import BadInputError, already_split
from splitter.base.session import Session
from splitter.config.settings import Config, Settings
from splitter.features.check.judge import Judge, data_sets
from splitter.features.check.report import reason_text
from splitter.features.check.subjects import Subject, read_subjects
from splitter.features.prune.file import Pruner
from splitter.formats.disk import write_directories
from splitter.formats.inputs import read_input
from splitter.formats.protocol import Parcel
from splitter.formats.registry import format_of
from splitter.gpu.devices import AmdGpu, Gpu
from splitter.gpu.picks import fits
from splitter.gpu.targets import target_ids
from splitter.gpu.verdicts import same_vendor
from splitter.store.split_set import SplitSet, require_unsplit
from splitter.tree import FileTree, MemberType, in_archive_order, new_file


@dataclass(frozen=True)
class Pruned:
    path: Path
    size_before: int
    size_after: int
    removed_files: tuple[str, ...]
    warnings: tuple[str, ...]


def prune(source: Path, output: Path, gpus: Sequence[Gpu], config: Config, session: Session) -> Pruned:
    """The output is of the input's kind. A file may also be written into an existing directory."""
    if not source.is_dir() and output.is_dir():
        output /= source.name
    with session.staging(output, [source]) if source.is_dir() else session.staging_file(output) as stage:
        original = read_input(source, session)
        require_unsplit(original)
        (subject,) = read_subjects(SplitSet([original]), config, session.scratch, [])
        _require_code_for(subject, gpus)
        session.warnings += _coverage_warnings(subject, gpus)
        removed = _unwanted_data(subject, gpus)
        tree = _pruned_tree(subject, gpus, removed, session)
        before, after = (sum(content.size for _, content in each.files()) for each in (original.tree, tree))
        if original.bare:
            _write_lone_file(tree, source, stage, session)
        else:
            format = format_of(original)
            package = format.narrowed(replace(original, tree=tree), gpus)
            format.write([Parcel(package, stage, config.for_package(original.name).compression)], session)
    return Pruned(output, before, after, tuple(sorted(removed)), tuple(session.warnings))


def _pruned_tree(subject: Subject, gpus: Sequence[Gpu], removed: set[str], session: Session) -> FileTree:
    original, pruner = subject.package.tree, Pruner(gpus, session.scratch, session.workers)
    contents = {file.inventory.span: pruner.prune(file.inventory) for file in subject.files}
    if pruner.staying and not removed and all(new == old for old, new in contents.items()):
        raise BadInputError(original.origin, f"no GPU code can be removed: {pruner.staying[0]}")
    session.warnings += pruner.staying

    by_path = {member.path: contents[content] for member, content in original.files() if content in contents}
    tree = FileTree(original.origin)
    for member in in_archive_order(m for m in original.with_contents(by_path).leaves() if m.path not in removed):
        tree.add(member, like=original)
    return tree


def _write_lone_file(tree: FileTree, source: Path, path: Path, session: Session) -> None:
    ((member, content),) = tree.files()
    status, directory = source.stat(), session.scratch.new_path()
    tree.members[member.path] = new_file(member.path, content, int(status.st_mtime), status.st_mode & 0o777)
    write_directories([(tree, directory)], session)
    (directory / member.path).rename(path)


def _require_code_for(subject: Subject, gpus: Sequence[Gpu]) -> None:
    origin = subject.package.origin
    if any(file.inventory.is_split_output for file in subject.files):
        raise already_split(origin)
    if not subject.files and not subject.data:
        excluded = f"no GPU code can be removed: {subject.excluded[0]} is excluded" if subject.excluded else None
        raise BadInputError(origin, excluded or "no GPU code found")
    targets = frozenset().union(*(file.targets for file in subject.files))
    with_data = {gpu.tag for entry in subject.data for gpu in entry.data.gpus}
    if lacking := [gpu.name for gpu in gpus if not fits(targets, gpu) and gpu.tag not in with_data]:
        present = dict.fromkeys([*target_ids(targets), *sorted(with_data)])
        raise BadInputError(
            origin, f"it has no code for {' '.join(lacking)}; the targets present are {' '.join(present)}"
        )


def _coverage_warnings(subject: Subject, gpus: Sequence[Gpu]) -> list[str]:
    judge = Judge(Settings(allow=(Verdict.JIT,)))
    cells = [
        (f.path, judge.file(f, gpu))
        for f in subject.files
        for gpu in gpus
        if any(same_vendor(t, gpu) for t in f.targets)
    ]
    cells += [
        (data.path, judge.data(data, gpu, False))
        for data in data_sets(subject)
        for gpu in gpus
        if isinstance(gpu, AmdGpu)
    ]
    return [f"{path} on {cell.gpu.name}: {reason_text(cell)}" for path, cell in cells if not cell.passed]


def _unwanted_data(subject: Subject, gpus: Sequence[Gpu]) -> set[str]:
    members, tags = subject.package.tree.members, {gpu.tag for gpu in gpus}
    removed = {
        entry.path
        for entry in subject.data
        if not any(gpu.tag in tags for gpu in entry.data.gpus)
        and not (entry.unit and any(fits(entry.unit.targets, g) for g in gpus))
    } - format_of(subject.package).pinned_files(subject.package)
    # What a remaining symlink leads to remains too.
    pending = [member for path, member in members.items() if member.type is MemberType.SYMLINK and path not in removed]
    while pending:
        target = pending.pop().link_target
        needed = {path for path in removed if path == target or path.startswith(f"{target}/")}
        removed -= needed
        pending += [members[path] for path in needed if members[path].type is MemberType.SYMLINK]
    return removed
