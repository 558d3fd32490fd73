"""What is to change in one input, and what stays of other GPUs' code."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from splitter.base.choices import Verdict
from splitter.base.reasons import Leftover, Reason
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.base.text import some
from splitter.config.settings import Settings
from splitter.coverage.cells import reason_text
from splitter.coverage.data_sets import data_sets, judge_data
from splitter.coverage.judge import Judge
from splitter.coverage.requests import unmet_requests
from splitter.coverage.stand_ins import stand_in_groups
from splitter.coverage.subjects import Subject
from splitter.features.prune.file import Pruner
from splitter.features.prune.files_to_remove import FileSet, ends_of, exceptions, file_sets, is_fat
from splitter.features.prune.options import PruneOptions
from splitter.gpu.devices import Gpu, in_order
from splitter.gpu.picks import fits
from splitter.gpu.targets import Target, parse_target, target_ids
from splitter.scan.classify import ClassifiedFile, FileKind
from splitter.scan.evidence import why_not_data
from splitter.scan.inventory import CodeFileKind, Inventory
from splitter.scan.kpacks import Kpacks
from splitter.tree import FileTree, MemberType, in_archive_order, new_file

_MOST_TARGETS = 6


@dataclass
class PruningPlan:
    """What changes in one input, by the paths within it."""

    # The new bytes of each name that gets any. They are in scratch space, or in a dry run only have a size.
    contents: dict[str, Span] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)
    # The directories that held nothing else, the deepest first.
    emptied: list[str] = field(default_factory=list)
    # The targets that each changed or removed file loses.
    lost: dict[str, frozenset[Target]] = field(default_factory=dict)
    leftovers: list[Leftover] = field(default_factory=list)
    # What `check` would say of the files that serve the GPUs only in part.
    gaps: list[str] = field(default_factory=list)
    # The files that a copy gains.
    added: dict[str, bytes] = field(default_factory=dict)

    def applied_to(self, original: FileTree) -> FileTree:
        """A file's names stay hard links to each other if they all change, or all do not."""
        gone = self.removed.union(self.emptied, self.added)
        members = (
            replace(member, content=self.contents[path], link=f"{member.inode}\0") if path in self.contents else member
            for path, member in original.members.items()
            if path not in gone
        )
        tree = FileTree(original.origin)
        for member in in_archive_order(members):
            tree.add(member, like=original)
        for path, content in self.added.items():
            tree.add(new_file(path, content, original.newest_time))
        return tree

    @property
    def changed(self) -> set[str]:
        return {*self.contents, *self.removed}

    def size_after(self, tree: FileTree) -> int:
        left = ((path, member) for path, member in tree.members.items() if path not in self.removed)
        return sum({m.inode: self.contents.get(path, m.content).size for path, m in left if m.content}.values())


class Planner:
    """Looks at one input. `apart` are the paths that must stay as they are, each with its reason."""

    def __init__(self, subject: Subject, apart: Mapping[str, Reason], options: PruneOptions, session: Session) -> None:
        self.subject, self._options, self._session = subject, options, session
        self._gpus, self._plan = options.listed.gpus, PruningPlan()
        self._files = [file for file in subject.classified if not file.holder and file.kind is not FileKind.SPLIT]
        members = subject.package.tree.members
        self._apart = {members[path].inode: reason for path, reason in apart.items() if path in members}
        self._apart |= dict.fromkeys(self._kpacks_of_excluded(), Reason.EXCLUDED)
        self._sets = file_sets(self._files, self._gpus)
        named_as_data = {file.member.inode for file in self._files if file.data and not is_fat(file)}
        self._libraries = [
            (file, file.reading.inventory)
            for file in self._files
            if file.is_first_name and file.reading.inventory and file.has_code and file.path not in named_as_data
        ]

    def _kpacks_of_excluded(self) -> list[str]:
        """The archives that hold an excluded library's code."""
        kpacks = Kpacks([self.subject.package])
        for file in (file for file in self._files if file.excluded or file.member.inode in self._apart):
            if file.reading.inventory and file.reading.inventory.kpack:
                kpacks.followed(self.subject.package, file.path, file.reading.inventory)
        return [file.member.inode for file in self._files if file.code and kpacks.is_reached(file.code.span)]

    @property
    def has_code(self) -> bool:
        return any(not file.excluded and (file.data or file.has_code) for file in self._files)

    @property
    def targets(self) -> frozenset[Target]:
        """Those of its code but the stubs, and those that its data files are named for."""
        files = (file for file in self.subject.files if not file.holder and not file.split)
        units = (each for file in files for unit in file.units for each in (unit, *unit.inputs))
        return frozenset().union(*(unit.targets for unit in units), *(_targets_of(f) for f in self._files if f.data))

    @property
    def served_gpus(self) -> list[Gpu]:
        targets = frozenset().union(*(f.targets for f in self.subject.files if not f.holder and not f.split))
        data = {file.data for file in self._files if file.data}
        return [gpu for gpu in self._gpus if fits(targets, gpu) or any(each.serves(gpu) for each in data)]

    @property
    def main_library(self) -> tuple[int, bool]:
        """The size of the most GPU code in one library, and whether that library has any for the chosen GPUs."""
        sizes = [
            (sum(_size_of(file) for file in each.files), not each.is_unserved) for each in self._sets if each.is_library
        ]
        if largest := max(
            (inventory for _, inventory in self._libraries), key=lambda each: each.code_size, default=None
        ):
            sizes.append((largest.code_size, self._pruner().serves(largest)))
        return max(sizes, default=(0, True))

    @property
    def depends_on_main_library(self) -> bool:
        return not self._options.drop_unserved and any(each.is_unserved and not each.is_library for each in self._sets)

    def plan(self, main_library_is_served: bool, linked: Mapping[str, str]) -> PruningPlan:
        """Decides what goes, given two facts about all inputs. `linked` are the paths that others' symlinks lead to.

        Where even the main library has nothing for the GPUs, they are most likely the wrong ones. A directory of loose
        code that has nothing for them then stays too.
        """
        unwanted: dict[str, ClassifiedFile] = {}
        for each in self._sets:
            if each.is_unserved and not self._options.drop_unserved and (each.is_library or not main_library_is_served):
                self._leave_set(each)
            else:
                unwanted |= {file.path: file for file in each.unwanted if not self._is_set_apart(file, _size_of(file))}
        self._remove(unwanted, linked)
        settled = {file.path for each in self._sets for file in each.unwanted}
        self._rewrite([(file, inventory) for file, inventory in self._libraries if file.path not in settled])
        self._note_the_rest()
        self._plan.gaps += self._gaps()
        return self._plan

    def _pruner(self) -> Pruner:
        session, embedded = self._session, bool(self.subject.settings.embedded)
        return Pruner(self._gpus, session.scratch, session.workers, self._options.listed.with_ptx, embedded)

    def _leave(self, path: str, size: int, reason: Reason, /, **details: object) -> None:
        self._plan.leftovers.append(Leftover(path, size, reason, details))

    def _leave_unserved(self, path: str, size: int, targets: Iterable[Target]) -> None:
        self._leave(path, size, Reason.UNSERVED, targets=some(target_ids(set(targets)), _MOST_TARGETS))

    def _leave_set(self, files: FileSet) -> None:
        if own := [file for file in files.files if not self._is_set_apart(file, _size_of(file))]:
            self._leave_unserved(files.path, sum(map(_size_of, own)), (t for file in own for t in _targets_of(file)))

    def _why_apart(self, file: ClassifiedFile) -> Reason | None:
        return Reason.EXCLUDED if file.excluded else self._apart.get(file.member.inode)

    def _is_set_apart(self, file: ClassifiedFile, others_size: int) -> bool:
        """Notes it if so."""
        reason = self._why_apart(file)
        if reason and others_size:
            self._leave(file.path, others_size, reason)
        return bool(reason)

    def _remove(self, unwanted: dict[str, ClassifiedFile], linked: Mapping[str, str]) -> None:
        plan, package = self._plan, self.subject.package
        staying = exceptions(self.subject, set(unwanted), self._gpus, linked) if unwanted else {}
        for path, (reason, link) in staying.items():
            self._leave(path, _size_of(unwanted.pop(path)), reason, link=link)
        plan.removed.update(unwanted)
        links = (member for member in package.tree.members.values() if member.is_build_id_link)
        plan.removed.update(link.path for link in links if not unwanted.keys().isdisjoint(ends_of(package, link)))
        plan.lost |= {path: _targets_of(file) for path, file in unwanted.items()}
        plan.emptied += self._emptied(package.tree) if unwanted else []

    def _emptied(self, tree: FileTree) -> list[str]:
        """But for those that a link leads to, or that hold something which was not read."""
        package, gone = self.subject.package, set(self._plan.removed)
        links = (m for path, m in tree.members.items() if m.type is MemberType.SYMLINK and path not in gone)
        needed = {end for link in links for end in ends_of(package, link)}
        children: dict[str, list[str]] = {}
        for path in tree.members:
            children.setdefault(posixpath.dirname(path), []).append(posixpath.basename(path))
        for directory in sorted(children.keys() - needed - {""}, reverse=True):
            if all(f"{directory}/{name}" in gone for name in children[directory]) and (
                not package.root or len(os.listdir(package.root / directory)) == len(children[directory])
            ):
                gone.add(directory)
        return sorted(gone - self._plan.removed, reverse=True)

    def _rewrite(self, libraries: Sequence[tuple[ClassifiedFile, Inventory]]) -> None:
        plan, chosen, new = self._plan, list[tuple[str, Inventory]](), dict[str, Span]()
        for file, inventory in libraries:
            pruner = self._pruner()
            if self._why_apart(file) and self._is_set_apart(file, pruner.others_size(inventory)):
                continue
            why = why_not_data(inventory) if inventory.carrier.is_loose_code else None
            if why and (why is Reason.OTHER_DATA or inventory.carrier is not CodeFileKind.CONTAINER):
                if size := pruner.others_size(inventory):
                    self._leave(file.path, size, why, holder="it")
                continue
            if not self._options.drop_unserved and not pruner.serves(inventory):
                self._leave_unserved(file.path, inventory.code_size, _targets_of(file))
                continue
            chosen.append((file.path, inventory))
        for (path, inventory), (content, pruner) in zip(
            chosen, self._pruned([each for _, each in chosen]), strict=True
        ):
            if content != inventory.span:
                new[path], plan.lost[path] = content, frozenset(pruner.lost)
            for reason, size in pruner.staying.items():
                self._leave(path, size, reason, **pruner.details.get(reason, {}))
        for path, member in self.subject.package.tree.members.items():
            if member.content and member.inode in new and path not in plan.removed:
                plan.contents[path], plan.lost[path] = new[member.inode], plan.lost[member.inode]

    def _pruned(self, files: Sequence[Inventory]) -> list[tuple[Span, Pruner]]:
        """Each one's new bytes, and what its pruner has noted. A compressed bundle takes every core and much memory."""

        def prune(number: int) -> tuple[Span, Pruner]:
            content = (pruner := self._pruner()).prune(files[number])
            if self._options.dry_run and content != files[number].span:
                self._session.scratch.discard(content)
            return content, pruner

        plain = [n for n, file in enumerate(files) if not any(each.compression for each in file.containers)]
        done = self._session.workers.map_apart("Pruning", prune, plain, lambda number: files[number].code_size)
        found = dict(zip(plain, done, strict=True))
        return [found.get(number) or prune(number) for number in range(len(files))]

    def _note_the_rest(self) -> None:
        """The code that is not among the input's own files, and the files that only a name ties to other GPUs."""
        members, held = self.subject.package.tree.members, dict[str, int]()
        for file in self.subject.classified:
            if file.holder and file.reading.inventory:
                held[file.holder] = held.get(file.holder, 0) + self._pruner().others_size(file.reading.inventory)
        counted = {file.path for file in self._files if file.data and not is_fat(file)}
        counted.update(file.path for each in self._sets for file in each.unwanted)
        for path, size in held.items():
            if size and path not in counted:
                self._leave(path, size, Reason.PACKED if members[path].content else Reason.LINKED_OUTSIDE)
        for file in (file for file in self._files if not file.data and not file.has_code and not file.excluded):
            if file.evidence and not any(map(file.evidence.serves, self._gpus)) and _size_of(file):
                self._leave(file.path, _size_of(file), Reason.NO_EVIDENCE, others="")

    def _gaps(self) -> Iterator[str]:
        judge, subject = Judge(Settings(allow=(Verdict.JIT,))), self.subject
        named = {left.path for left in self._plan.leftovers if left.reason is Reason.UNSERVED} | self._plan.removed
        named.update(file.path for file in self._files if file.data and not is_fat(file))
        files = [file for file in subject.files if not file.holder and not file.split and file.path not in named]
        served = self.served_gpus
        groups = stand_in_groups(files)
        cells = [
            (g.path, judge.file(g.file_for(gpu), gpu)) for g in groups for gpu in served if gpu.vendor in g.vendors
        ]
        for data in (data for data in data_sets(subject) if any(map(data.owned_by, served))):
            cells += [(data.path, judge_data(judge, data, gpu)) for gpu in served if gpu.vendor in data.vendors]
        yield from (f"{path} on {cell.gpu.name}: {reason_text(cell)}" for path, cell in cells if not cell.passed)
        unmet = unmet_requests(replace(subject, files=files), self._options.listed)
        yield from (f"{each.path} {each.message}" for each in unmet)


def _size_of(file: ClassifiedFile) -> int:
    return file.member.content.size if file.member.content and file.is_first_name else 0


def _targets_of(file: ClassifiedFile) -> frozenset[Target]:
    """Those of its code, or else the GPUs that it is named for."""
    if file.code and file.code.has_code:
        return frozenset().union(*(container.targets for container in file.code.all_containers))
    return frozenset(parse_target(gpu.name) for gpu in in_order(file.data.gpus if file.data else ()))
