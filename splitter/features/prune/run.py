"""The whole job of `prune`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from splitter.base.choices import Verdict
from splitter.base.errors import BadInputError, already_split
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.base.text import human_size
from splitter.config.settings import Config, Settings
from splitter.features.check.data_sets import data_sets, judge_data
from splitter.features.check.judge import Judge
from splitter.features.check.remarks import absent_ptx
from splitter.features.check.report import reason_text
from splitter.features.check.subjects import Subject, read_subjects
from splitter.features.prune.data import own_data, unwanted_data
from splitter.features.prune.file import Pruner
from splitter.formats.disk import read_file, write_directories
from splitter.formats.inputs import read_input
from splitter.formats.protocol import Parcel
from splitter.formats.registry import format_of
from splitter.gpu.devices import Gpu, in_order
from splitter.gpu.lists import GpuList
from splitter.gpu.picks import fits
from splitter.gpu.targets import target_ids
from splitter.store.split_set import SplitSet, require_unsplit
from splitter.tree import FileTree, MemberType, in_archive_order

_HOW_HELD = {
    MemberType.FILE: "has its GPU code inside an archive, which must be unpacked first",
    MemberType.SYMLINK: "is a link to GPU code outside the input",
}


@dataclass(frozen=True)
class Pruned:
    path: Path
    size_before: int
    size_after: int
    removed_files: tuple[str, ...]
    warnings: tuple[str, ...]
    # None unless it was pruned in place.
    replaced_files: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Pruning:
    """What is to change in one input."""

    gpus: Sequence[Gpu]
    # The new bytes of each file that has any, by the first of its names.
    contents: Mapping[str, Span]
    removed: set[str]
    # A warning for each file in which other GPUs' code stays.
    staying: Sequence[str]

    def applied_to(self, original: FileTree) -> FileTree:
        tree, members = FileTree(original.origin), original.with_contents(self.contents).leaves()
        for member in in_archive_order(member for member in members if member.path not in self.removed):
            tree.add(member, like=original)
        return tree


def prune(source: Path, output: Path, listed: GpuList, config: Config, session: Session) -> Pruned:
    """The output is of the input's kind."""
    with session.staging(output, [source]) if source.is_dir() else session.staging_file(output) as stage:
        return write_pruned(source, stage, output, listed, config, session)


def write_pruned(source: Path, stage: Path, output: Path, listed: GpuList, config: Config, session: Session) -> Pruned:
    """Writes to `stage` what is to become `output`."""
    original = read_input(source, session)
    require_unsplit(original)
    (subject,) = read_subjects(SplitSet([original]), config, session.scratch, [])
    pruning = prune_subject(subject, listed, config, session)
    if pruning.staying and not pruning.removed and not pruning.contents:
        raise BadInputError(original.origin, f"no GPU code can be removed: {pruning.staying[0]}")
    tree = pruning.applied_to(original.tree)
    before, after = content_size(original.tree), content_size(tree)
    if original.bare:
        _write_lone_file(tree, source, stage, session)
    else:
        format = format_of(original)
        package = format.narrowed(replace(original, tree=tree), pruning.gpus)
        format.write([Parcel(package, stage, config.for_package(original.name).compression)], session)
        session.warnings += format.rewriting_warnings(package, output)
        if format.size_limit and stage.stat().st_size > format.size_limit.most:
            session.warnings.append(f"{output} has {human_size(stage.stat().st_size)}, above {format.size_limit.name}")
    return Pruned(output, before, after, tuple(sorted(pruning.removed)), tuple(session.warnings))


def content_size(tree: FileTree) -> int:
    return sum(content.size for _, content in tree.files())


def prune_subject(subject: Subject, listed: GpuList, config: Config, session: Session) -> Pruning:
    """The new files are in scratch space."""
    gpus = _gpus_with_code(subject, listed)
    session.warnings += config.unused_tables([subject.name])
    session.warnings += [*_coverage_warnings(subject, listed, gpus), *_passed_over(subject)]
    removed = unwanted_data(subject, gpus, session.warnings)
    pruner = Pruner(gpus, session.scratch, session.workers, listed.with_ptx, bool(subject.settings.embedded))
    pruned = {file.inventory.span: pruner.prune(file.inventory) for file in subject.files if not file.holder}
    session.warnings += pruner.staying
    changed = {member.path: pruned[old] for member, old in subject.package.tree.files() if pruned.get(old, old) != old}
    return Pruning(gpus, changed, removed, pruner.staying)


def _write_lone_file(tree: FileTree, source: Path, path: Path, session: Session) -> None:
    ((member, content),) = tree.files()
    directory = session.scratch.new_path()
    tree.members[member.path] = replace(read_file(source), path=member.path, content=content)
    write_directories([(tree, directory)], session)
    (directory / member.path).rename(path)


def _gpus_with_code(subject: Subject, listed: GpuList) -> list[Gpu]:
    """Refuses a GPU that has nothing, unless it is only one of a set such as gfx110X and another member has."""
    origin, files = subject.package.origin, [file for file in subject.files if not file.holder]
    if any(file.inventory.is_split_output for file in files):
        raise already_split(origin)
    if not files and not own_data(subject):
        obstacles = [*(f"{path} is excluded" for path in subject.excluded), *_passed_over(subject)]
        raise BadInputError(origin, f"no GPU code can be removed: {obstacles[0]}" if obstacles else "no GPU code found")
    units = (each for file in files for unit in file.units for each in (unit, *unit.inputs))
    targets = frozenset().union(*(unit.targets for unit in units))
    with_data = {gpu.tag for entry in subject.data for gpu in entry.data.gpus}
    borrowing = {gpu.tag for entry in subject.data for gpu in entry.data.borrowers}
    served = [gpu for gpu in listed.gpus if fits(targets, gpu) or gpu.tag in with_data | borrowing]
    unserved = (request for request in listed.requests if set(request.gpus).isdisjoint(served))
    if lacking := in_order(gpu for request in unserved for gpu in request.gpus):
        present = " ".join(dict.fromkeys([*target_ids(targets), *sorted(with_data)]))
        names = " ".join(gpu.name for gpu in lacking)
        raise BadInputError(origin, f"it has no code for {names}; the targets present are {present}")
    return served


def _passed_over(subject: Subject) -> list[str]:
    """The code that stays because it was not read, or is not among the input's own files."""
    holders = [*(file.holder for file in subject.files), *(entry.holder for entry in subject.data)]
    return [
        *(
            f"{subject.package.label(path)} {_HOW_HELD[subject.package.tree.members[path].type]}"
            for path in dict.fromkeys(filter(None, holders))
        ),
        *(f"{each.path} is not read: {each.cause}" for each in subject.unread),
    ]


def _coverage_warnings(subject: Subject, listed: GpuList, gpus: Sequence[Gpu]) -> list[str]:
    judge = Judge(Settings(allow=(Verdict.JIT,)))
    cells = [(f.path, judge.file(f, gpu)) for f in subject.files for gpu in gpus if gpu.vendor in f.vendors]
    cells += [
        (data.path, judge_data(judge, data, gpu))
        for data in data_sets(subject)
        for gpu in gpus
        if gpu.vendor in data.vendors
    ]
    warnings = [f"{path} on {cell.gpu.name}: {reason_text(cell)}" for path, cell in cells if not cell.passed]
    if lacking := [gpu.name for gpu in listed.gpus if gpu not in gpus]:
        warnings.append(f"{subject.package.origin} has no code for {' '.join(lacking)}")
    return [*warnings, *absent_ptx(subject, listed)]
