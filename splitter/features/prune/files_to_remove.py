"""Which whole files `prune` removes: those that are proved to be other GPUs', less those that must stay even so."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from splitter.base.reasons import Reason
from splitter.config.data_rules import series_of
from splitter.config.settings import Settings
from splitter.coverage.cells import Shortfall
from splitter.coverage.data_sets import DataSet, data_sets, judge_data
from splitter.coverage.judge import Judge
from splitter.coverage.subjects import Subject
from splitter.features.prune.embedded import usable_targets
from splitter.gpu.devices import Gpu
from splitter.package import Package
from splitter.scan.classify import ClassifiedFile
from splitter.scan.evidence import KPACK, proven_targets, reached_through, spans_processors
from splitter.tree import Member, MemberType


@dataclass
class FileSet:
    """The per-GPU files of one kind in one directory, or one file with code for several processors."""

    path: str
    # It is all that some library has, as the kernels of rocBLAS are, and is no addition for particular GPUs.
    is_library: bool
    files: list[ClassifiedFile] = field(default_factory=list)
    # Those of them that none of the chosen GPUs would open or could run.
    unwanted: list[ClassifiedFile] = field(default_factory=list)

    @property
    def is_unserved(self) -> bool:
        return len(self.unwanted) == len(self.files)


def is_fat(file: ClassifiedFile) -> bool:
    """Whether it is loose code for several processors, which a program uses as it would a library."""
    return bool(file.data and file.data.rule.code_only and spans_processors(proven_targets(file.code)))


def file_sets(files: Sequence[ClassifiedFile], gpus: Sequence[Gpu]) -> list[FileSet]:
    sets: dict[tuple[str, str], FileSet] = {}
    for file, data in ((file, file.data) for file in files if file.data):
        path = (
            file.path if is_fat(file) else series_of(file.path) if data.rule is KPACK else f"{data.directory or '.'}/"
        )
        found = sets.setdefault((path, data.rule.name), FileSet(path, is_fat(file) or data.rule.is_built_in))
        found.files.append(file)
        # A name can be wrong, so code that would run stays.
        runs = file.code and any(usable_targets(container, gpus) for container in file.code.containers)
        if not runs and (data.rule is KPACK or not any(map(data.serves, gpus))):
            found.unwanted.append(file)
    return list(sets.values())


def exceptions(
    subject: Subject, unwanted: set[str], gpus: Sequence[Gpu], linked: Mapping[str, str]
) -> dict[str, tuple[Reason, str]]:
    """Those of the unwanted files that stay. Each has its reason, and the link that needs it if one does."""
    package, members = subject.package, subject.package.tree.members
    witnesses = (path for data in data_sets(subject) for path in _witnesses(members, data, gpus))
    staying = {path: (Reason.WITNESS, "") for path in witnesses if path in unwanted}
    staying |= {path: (Reason.LINKED_FROM_ELSEWHERE, link) for path, link in linked.items() if path in unwanted}
    ordered, going = sorted(unwanted), unwanted - staying.keys()
    links = (member for path, member in members.items() if member.type is MemberType.SYMLINK and path not in going)
    pending = [link for link in links if not link.is_build_id_link]
    while pending:
        link = pending.pop()
        needed = going.intersection([*reached_through(link, ordered), *ends_of(package, link)])
        going -= needed
        staying |= dict.fromkeys(needed, (Reason.LINKED_FROM_ELSEWHERE, link.path))
        pending += [members[path] for path in needed if members[path].type is MemberType.SYMLINK]
    return staying


def ends_of(package: Package, link: Member) -> Iterator[str]:
    """Where a symlink leads if the tree is the root, and where it does on this machine."""
    if found := package.tree.resolve(link.path):
        yield found.path
    if package.root:
        yield os.path.relpath(os.path.realpath(package.root / link.path), os.path.realpath(package.root))


def _witnesses(members: Mapping[str, Member], data: DataSet, gpus: Sequence[Gpu]) -> Iterator[str]:
    """Only other GPUs' files show that a GPU lacks its own. Without one of them the gap would pass `check`."""
    judge = Judge(Settings())
    for gpu in (gpu for gpu in gpus if gpu.vendor in data.vendors):
        cell = judge_data(judge, data, gpu)
        if cell.passed or cell.shortfall not in (Shortfall.NO_DATA_FILE, Shortfall.NO_ESSENTIAL_FILE):
            continue
        own = data.owned_by(gpu)
        essentials = data.rule.essentials.values()
        lacking = [matches for matches in essentials if not any(matches(entry.path) for entry in own)]
        telling = [entry for entry in data.entries if any(matches(entry.path) for matches in lacking)]
        paths = (entry.path for entry in (telling if own else data.entries))
        yield min(paths, key=lambda path: members[path].disk_size if path in members else 0)
