"""What `check` judges: each package's containers and data files, seen alike whether it is split or not."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from splitter.base.errors import BadInputError
from splitter.base.output import Scratch
from splitter.base.span import Span
from splitter.containers.model import Container, Kind
from splitter.deb.control import PACKAGE_FIELD
from splitter.deb.package import MemberType, Package
from splitter.gpu.targets import Target
from splitter.packs import format as pack_format
from splitter.scan.data_files import DataFile, DataRule, by_name
from splitter.scan.inventory import Inventory, scan_file
from splitter.scan.kernels import is_stub, kernels_by_entry
from splitter.scan.split_output import SplitOutput
from splitter.scan.split_package import (
    Finding,
    SplitLibrary,
    SplitPackage,
    find_split_packages,
    noting_damage,
    read_split_library,
)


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
    def some_kernels(self) -> list[str]:
        """The kernels of the first target that shows any. Targets of one source file rarely differ in them."""
        return sorted(next(filter(None, map(self.kernels, sorted(self.targets, key=lambda t: t.order))), ()))


@dataclass
class CodeFile:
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
    path: str
    data: DataFile
    size: int = 0
    # Its code, if it holds any.
    unit: Unit | None = None
    # The package to install, if the file is in one that was not given.
    absent: str | None = None


@dataclass
class Subject:
    name: str
    package: Package
    split: SplitPackage | None = None
    files: list[CodeFile] = field(default_factory=list)
    data: list[DataEntry] = field(default_factory=list)


# Given a package's name: its data rules, and whether a path is excluded.
RulesFor = Callable[[str], tuple[Sequence[DataRule], Callable[[str], bool]]]


def read_subjects(
    packages: list[Package], rules_for: RulesFor, scratch: Scratch, findings: list[Finding]
) -> list[Subject]:
    splits = find_split_packages(packages, findings)
    owned = {id(package) for split in splits for package in split.parts.packages}
    subjects = [Subject(split.name, split.common, split) for split in splits]
    for package in packages:
        if id(package) in owned:
            continue
        if common := package.fields.get(PACKAGE_FIELD):
            findings.append(Finding("missing", package.origin, f"its common package {common} is not among the inputs"))
        else:
            subjects.append(Subject(package.name or package.origin, package))
    everything = SplitOutput(packages)
    for subject in subjects:
        _Reader(subject, everything, scratch, findings).read(*rules_for(subject.name))
    findings += _orphan_packs(packages, subjects)
    return subjects


def _orphan_packs(packages: list[Package], subjects: list[Subject]) -> Iterator[Finding]:
    names = {file.split.descriptor.directory_name for subject in subjects for file in subject.files if file.split}
    for package in packages:
        for member, content in package.files():
            if _is_pack(member.path) and posixpath.basename(posixpath.dirname(member.path)) not in names:
                yield Finding("split", content.name, "the pack belongs to no library among the inputs")


def _is_pack(path: str) -> bool:
    return path.endswith(pack_format.SUFFIX) and path.split("/")[-3:-2] == ["archsplit"]


class _Reader:
    def __init__(self, subject: Subject, everything: SplitOutput, scratch: Scratch, findings: list[Finding]) -> None:
        self._subject, self._everything, self._scratch, self._findings = subject, everything, scratch, findings

    def read(self, rules: Sequence[DataRule], excluded: Callable[[str], bool]) -> None:
        subject, split = self._subject, self._subject.split
        members = (split.manifest.original if split else subject.package).members
        for added in split.added_families if split else ():
            members = members | added.members
        homes = {path: row.package for row in split.manifest.families for path in row.paths} if split else {}
        for path, member in members.items():
            if excluded(path) or _is_pack(path) or member.type not in (MemberType.FILE, MemberType.SYMLINK):
                continue
            content = split.parts.files.get(path) if split else member.content
            data = None if subject.package.bare else by_name(path, rules)
            present = not split or any(path in package.members for package in split.parts.packages)
            if data and data.gpus:
                absent = None if present else homes.get(path, subject.name)
                subject.data.append(
                    DataEntry(path, data, content.size if content else 0, self._data_code(content), absent)
                )
            elif not present and split and path in split.manifest.pack_directories:
                self._findings.append(Finding("missing", path, f"the file is missing from {subject.name}"))
            elif content and member.inode == path and split:
                with noting_damage(self._findings):
                    self._read_code(path, content)
            elif content and member.inode == path:
                self._read_code(subject.package.origin if subject.package.bare else path, content)

    def _data_code(self, content: Span | None) -> Unit | None:
        with suppress(BadInputError):
            if content and (inventory := scan_file(content)) and inventory.has_code:
                return Unit(0, inventory.containers, self._scratch)
        return None

    def _read_code(self, path: str, content: Span) -> None:
        inventory = scan_file(content)
        if not inventory:
            return
        file = CodeFile(path, [], inventory)
        if inventory.host and (descriptor := inventory.host.descriptor):
            directory = self._everything.pack_directory_of(descriptor, content if self._subject.package.bare else None)
            file.split = read_split_library(content, descriptor, directory, self._findings)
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
        prefix = self._subject.name if self._subject.split else "the family "
        return {
            f"{prefix}-{family}" if self._subject.split else prefix + family: targets
            & library.record.containers[number]
            for family, targets in library.record.packs.items()
            if family not in library.packs
        }
