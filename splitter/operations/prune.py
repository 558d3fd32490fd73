"""`archsplit prune`: a file, tree or package that stands alone, with the code for chosen GPUs only."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from splitter.base.choices import Compression, Verdict
from splitter.base.errors import BadInputError
from splitter.base.output import Scratch, staged_file, staged_output
from splitter.base.workers import Workers
from splitter.deb.control import PACKAGE_FIELD, ROCM_GPUS_FIELD, Fields
from splitter.deb.package import MemberType, Package, in_archive_order, new_file
from splitter.deb.tree import write_trees
from splitter.deb.write_deb import file_name, write_debs
from splitter.gpu.devices import AmdGpu, Gpu
from splitter.gpu.picks import fits
from splitter.gpu.verdicts import same_vendor
from splitter.operations.prune_file import Pruner
from splitter.plan.coverage import Judge, data_sets
from splitter.plan.package import already_split
from splitter.plan.settings import Config, Settings
from splitter.scan.inputs import open_input
from splitter.scan.split_output import is_manifest
from splitter.scan.subjects import Subject, read_subjects


@dataclass(frozen=True)
class PruneResult:
    path: Path
    size_before: int
    size_after: int
    removed_files: int
    warnings: list[str]


def prune(source: Path, gpus: Sequence[Gpu], output: Path, config: Config, workers: Workers) -> PruneResult:
    if source.is_dir():
        with staged_output(output, [source]) as (stage, scratch):
            package, result = _pruned(open_input(source, scratch, workers), gpus, config, scratch, workers)
            package.control_files.pop("md5sums", None)
            write_trees([(package, stage)], scratch, workers)
        return replace(result, path=output)

    output = output / source.name if output.is_dir() else output
    with staged_file(output) as (path, scratch):
        original = open_input(source, scratch, workers)
        package, result = _pruned(original, gpus, config, scratch, workers)
        directory = scratch.new_path()
        directory.mkdir()
        if original.bare:
            ((member, content),) = package.files()
            status = source.stat()
            package.members[member.path] = new_file(member.path, content, int(status.st_mtime), status.st_mode & 0o777)
            write_trees([(package, directory)], scratch, workers)
        else:
            write_debs(
                [(package, config.for_package(package.name).compression or Compression.XZ)], directory, scratch, workers
            )
        (directory / (member.path if original.bare else file_name(package))).rename(path)
    return replace(result, path=output)


def _pruned(
    original: Package, gpus: Sequence[Gpu], config: Config, scratch: Scratch, workers: Workers
) -> tuple[Package, PruneResult]:
    if PACKAGE_FIELD in original.fields or any(map(is_manifest, original.members)):
        raise already_split(original.origin)
    settings = config.for_package(original.name)
    (subject,) = read_subjects([original], lambda name: (settings.data, settings.excludes), scratch, [])
    pruner = Pruner(gpus, scratch, _coverage_warnings(subject, gpus), workers)
    contents = {file.inventory.span: pruner.prune(file.inventory) for file in subject.files}
    removed = _unwanted_data(subject, gpus)
    if (
        not removed
        and all(new == old for old, new in contents.items())
        and (left := [w for w in pruner.warnings if " stays " in w])
    ):
        raise BadInputError(original.origin, f"no GPU code can be removed: {left[0]}")

    package = Package(
        original.origin, fields=Fields(original.fields.items()), control_files=dict(original.control_files)
    )
    parents = {posixpath.dirname(path) for path in original.members}
    staying = (
        m
        for path, m in original.members.items()
        if path not in removed and (m.type is not MemberType.DIRECTORY or path not in parents)
    )
    for member in in_archive_order(staying):
        package.add(
            replace(member, content=contents.get(member.content, member.content)) if member.content else member,
            like=original,
        )
    if ROCM_GPUS_FIELD in package.fields:
        package.fields[ROCM_GPUS_FIELD] = " ".join(gpu.name for gpu in gpus if isinstance(gpu, AmdGpu))
    if package.fields:
        package.write_control()
    before, after = (sum(content.size for _, content in each.files()) for each in (original, package))
    return package, PruneResult(Path(), before, after, len(removed), pruner.warnings)


def _coverage_warnings(subject: Subject, gpus: Sequence[Gpu]) -> list[str]:
    origin = subject.package.origin
    if any(file.split or file.inventory.pack for file in subject.files):
        raise already_split(origin)
    if not subject.files and not subject.data:
        raise BadInputError(origin, "no GPU code found")
    targets = frozenset().union(*(file.targets for file in subject.files))
    with_data = {gpu.tag for entry in subject.data for gpu in entry.data.gpus}
    if lacking := [gpu.name for gpu in gpus if not fits(targets, gpu) and gpu.tag not in with_data]:
        present = dict.fromkeys([*(t.id for t in sorted(targets, key=lambda t: t.order)), *sorted(with_data)])
        raise BadInputError(
            origin, f"it has no code for {' '.join(lacking)}; the targets present are {' '.join(present)}"
        )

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
    return [f"{path} on {cell.gpu.name}: {cell.reason}" for path, cell in cells if not cell.passed]


def _unwanted_data(subject: Subject, gpus: Sequence[Gpu]) -> set[str]:
    package, tags = subject.package, {gpu.tag for gpu in gpus}
    removed = {
        entry.path
        for entry in subject.data
        if not any(gpu.tag in tags for gpu in entry.data.gpus)
        and not (entry.unit and any(fits(entry.unit.targets, g) for g in gpus))
    } - package.conffiles()
    # What a remaining symlink leads to remains too.
    pending = [
        member for path, member in package.members.items() if member.type is MemberType.SYMLINK and path not in removed
    ]
    while pending:
        target = pending.pop().link_target
        needed = {path for path in removed if path == target or path.startswith(f"{target}/")}
        removed -= needed
        pending += [package.members[path] for path in needed if package.members[path].type is MemberType.SYMLINK]
    return removed
