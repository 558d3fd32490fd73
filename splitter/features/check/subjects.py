"""What `check` judges: each package's containers and data files, seen alike whether it is split or not."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from splitter.base.errors import BadInputError
from splitter.base.findings import Finding, FindingKind, damage_from, noting_damage
from splitter.base.output import Scratch
from splitter.config.settings import Config, Settings
from splitter.containers.model import Container, Kind
from splitter.gpu.targets import Target
from splitter.package import Package
from splitter.scan.classify import ClassifiedFile, classify
from splitter.scan.data_files import DataFile
from splitter.scan.inventory import Inventory
from splitter.scan.kernels import is_stub, kernels_by_entry
from splitter.store.layout import is_pack
from splitter.store.library import SplitLibrary, read_split_library
from splitter.store.split_set import SplitPackage, SplitSet
from splitter.tree import FileTree


@dataclass
class Unit:
    """One container as the runtime sees it. In split output its code lies in several packs."""

    number: int
    parts: list[Container]
    scratch: Scratch
    # The targets of the packs that were not given, by the package that has them.
    absent: dict[str, frozenset[Target]] = field(default_factory=dict)
    _kernels: dict[Target, frozenset[str]] = field(default_factory=dict)

    @cached_property
    def targets(self) -> frozenset[Target]:
        return frozenset().union(*(part.targets for part in self.parts))

    @property
    def all_targets(self) -> frozenset[Target]:
        return self.targets.union(*self.absent.values())

    @property
    def compressed(self) -> bool:
        return any(part.compression for part in self.parts)

    def kernels(self, target: Target) -> frozenset[str]:
        """Their names. It needs the files and the scratch space to be there still."""
        if target not in self._kernels:
            names: set[str] = set()
            # Unreadable code still has a target, and that is what is judged.
            with suppress(BadInputError):
                for part in self.parts:
                    entries = [entry for entry in part.code if entry.target == target]
                    names.update(
                        *(found for _, found in kernels_by_entry(part, entries, self.scratch)) if entries else ()
                    )
            self._kernels[target] = frozenset(names)
        return self._kernels[target]

    @cached_property
    def some_kernels(self) -> tuple[str, ...]:
        """The kernels of the first target that shows any. Targets of one source file rarely differ in them."""
        found = map(self.kernels, sorted(self.targets, key=lambda target: target.order))
        return tuple(sorted(next(filter(None, found), ())))


@dataclass
class CodeFile:
    """A file with GPU code that is not per-GPU data."""

    path: str
    units: list[Unit]
    inventory: Inventory
    split: SplitLibrary | None = None
    # Containers that are not among the units, because they hold nothing.
    empty_containers: int = 0

    @property
    def targets(self) -> frozenset[Target]:
        return frozenset().union(*(unit.all_targets for unit in self.units))


@dataclass
class DataEntry:
    """One name of a per-GPU data file."""

    path: str
    data: DataFile
    # Its code, if it holds any.
    unit: Unit | None = None
    # The package to install, if the file is in one that was not given.
    absent: str | None = None


@dataclass
class Subject:
    """A package, a directory or a lone file; or a split package with those of its parts that were given."""

    name: str
    package: Package
    settings: Settings
    split: SplitPackage | None = None
    files: list[CodeFile] = field(default_factory=list)
    data: list[DataEntry] = field(default_factory=list)
    # The paths of the GPU code and data that a setting excludes.
    excluded: list[str] = field(default_factory=list)

    @property
    def has_code(self) -> bool:
        return bool(self.files or self.data)


def read_subjects(given: SplitSet, config: Config, scratch: Scratch, findings: list[Finding]) -> list[Subject]:
    """Damage to split output becomes a finding. Damage to anything else is raised."""
    findings += map(damage_from, given.errors)
    subjects = [Subject(split.name, split.common, config.for_package(split.name), split) for split in given.splits]
    for package in given.others:
        if package.membership:
            message = f"its common package {package.membership.common} is not among the inputs"
            findings.append(Finding(FindingKind.MISSING, package.origin, message))
        else:
            name = package.name or package.origin
            subjects.append(Subject(name, package, config.for_package(name)))
    for subject in subjects:
        _Reader(subject, given, scratch, findings).read()
    findings += _orphan_packs(given.packages, subjects)
    return subjects


def _orphan_packs(packages: Sequence[Package], subjects: list[Subject]) -> Iterator[Finding]:
    names = {file.split.descriptor.directory_name for subject in subjects for file in subject.files if file.split}
    for package in packages:
        for member, content in package.tree.files():
            if is_pack(member.path) and posixpath.basename(posixpath.dirname(member.path)) not in names:
                yield Finding(FindingKind.SPLIT, content.name, "the pack belongs to no library among the inputs")


def _as_shipped(split: SplitPackage) -> FileTree:
    """The original's names, and those of families that were added, with the bytes that the given parts hold."""
    members = dict(split.manifest.original.members)
    for added in split.added_families:
        members |= added.tree.members
    shipped = {path: replace(member, content=split.index.files.get(path)) for path, member in members.items()}
    return FileTree(split.common.origin, shipped)


class _Reader:
    def __init__(self, subject: Subject, given: SplitSet, scratch: Scratch, findings: list[Finding]) -> None:
        self._subject, self._given, self._scratch, self._findings = subject, given, scratch, findings

    def read(self) -> None:
        subject, split = self._subject, self._subject.split
        tree = _as_shipped(split) if split else subject.package.tree
        # A pack is judged with its library.
        package = replace(subject.package, tree=tree.only({path for path in tree.members if not is_pack(path)}))
        homes = {path: row.package for row in split.manifest.families for path in row.paths} if split else {}
        for file in classify(package, subject.settings):
            path = file.path
            present = not split or any(path in part.members for part in split.trees.values())
            if file.excluded:
                if file.data or file.has_code:
                    subject.excluded.append(path)
            elif file.data:
                absent = None if present else homes.get(path, subject.name)
                subject.data.append(DataEntry(path, file.data, self._data_code(file), absent))
            elif not present and split and path in split.manifest.pack_directories:
                self._findings.append(Finding(FindingKind.MISSING, path, f"the file is missing from {subject.name}"))
            elif file.is_first_name:
                with noting_damage(self._findings) if split else nullcontext():
                    if inventory := file.reading.require_sound():
                        self._read_code(package.label(path), inventory)

    def _data_code(self, file: ClassifiedFile) -> Unit | None:
        inventory = file.reading.inventory
        return Unit(0, inventory.containers, self._scratch) if inventory and inventory.has_code else None

    def _read_code(self, path: str, inventory: Inventory) -> None:
        file = CodeFile(path, [], inventory)
        if descriptor := inventory.descriptor:
            bare = inventory.span if self._subject.package.bare else None
            directory = self._given.index.pack_directory_of(descriptor, bare)
            file.split = read_split_library(inventory.span, descriptor, directory, self._findings)
        every_unit = list(self._units(file))
        file.units = [unit for unit in every_unit if unit.all_targets]
        # nvcc adds a container without code when it links, for its default target alone.
        targets = file.targets
        file.units = [u for u in file.units if u.targets == targets or not is_stub(u.parts, self._scratch)]
        file.empty_containers = len(every_unit) - len(file.units)
        if file.units or file.split:
            self._subject.files.append(file)

    def _units(self, file: CodeFile) -> Iterator[Unit]:
        inventory = file.inventory
        groups = [[container] for container in inventory.containers]
        absent: list[dict[str, frozenset[Target]]] = [{} for _ in groups]
        if library := file.split:
            # In the original, the containers that moved came before those of __nv_relfatbin.
            assert inventory.host
            first_moved = library.descriptor.slots[0][0] if library.descriptor.slots else 0
            before = sum(address < first_moved for gpu in inventory.host.gpu_sections for address in gpu.containers)
            numbers = range(len(library.descriptor.slots))
            groups[before:before] = [[own[n] for _, own in library.packs.values() if n in own] for n in numbers]
            absent[before:before] = [self._absent(library, n) for n in numbers]
        yield from (Unit(n, group, self._scratch, absent[n]) for n, group in enumerate(groups))

        # Without wrappers the host code chooses among the containers, so only their sum can be judged.
        pooled = [container for _, container in inventory.embedded]
        if any(entry.kind is not Kind.UNKNOWN for container in pooled for entry in container.code):
            yield Unit(len(groups), pooled, self._scratch)

    def _absent(self, library: SplitLibrary, number: int) -> dict[str, frozenset[Target]]:
        if not library.record:
            return {}
        prefix = f"{self._subject.name}-" if self._subject.split else "the family "
        return {
            prefix + family: targets & library.record.containers[number]
            for family, targets in library.record.packs.items()
            if family not in library.packs
        }
