"""What `check` judges: each package's containers and data files, seen alike whether it is split or not."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from splitter.base.errors import BadInputError
from splitter.base.findings import Finding, FindingKind, damage_from, noting_damage
from splitter.base.scratch import Scratch
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.config.data_rules import directory_of_series, series_of
from splitter.config.settings import Config, Settings
from splitter.coverage.data_entries import (
    DataEntry,
    DataNeed,
    data_entry,
    data_need,
    is_judged_as_data,
    without_strangers,
)
from splitter.coverage.file_units import SplitView, units_of, units_with_kernels
from splitter.coverage.unit import Unit
from splitter.gpu.devices import Gpu, parse_gpus
from splitter.gpu.targets import Target, Vendor, target_ids
from splitter.package import Package
from splitter.scan.classify import ClassifiedFile, classify, read_ahead, require_readable
from splitter.scan.evidence import KPACK, LOOSE_CODE, DataFile, Ground
from splitter.scan.inventory import Inventory
from splitter.scan.kpacks import Kpacks
from splitter.store.file_index import FileIndex
from splitter.store.layout import is_pack
from splitter.store.library import SplitLibrary, read_split_library
from splitter.store.split_set import SplitPackage, SplitSet
from splitter.tree import FileTree

_INTEL_TARGET = re.compile(r"\bspirv?(?:32|64)|\bintel_gpu")


@dataclass
class CodeFile:
    """A file with GPU code that is not per-GPU data."""

    path: str
    units: list[Unit]
    inventory: Inventory
    split: SplitLibrary | None = None
    # The archive that it is in, or the link that leads out to it.
    holder: str | None = None

    @property
    def is_loose(self) -> bool:
        """Whether it is no library, program, object file or archive of those."""
        return not self.inventory.host and not self.inventory.members

    @cached_property
    def targets(self) -> frozenset[Target]:
        return frozenset().union(*(unit.all_targets for unit in self.units))

    @cached_property
    def vendors(self) -> frozenset[Vendor]:
        return frozenset().union(*(unit.vendors for unit in self.units))


@dataclass(frozen=True)
class Unread:
    path: str
    cause: str
    # It is only a link that was not followed, and the input does not answer for what lies behind it.
    is_link: bool = False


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
    unread: list[Unread] = field(default_factory=list)
    data_needs: list[DataNeed] = field(default_factory=list)
    # Those of its files that hold GPU code, or that something ties to a GPU.
    classified: list[ClassifiedFile] = field(default_factory=list)
    # The paths of the files with code for Intel's GPUs, which is not judged.
    for_intel: list[str] = field(default_factory=list)
    # It has kpack archives that are judged with their libraries or their like, which may be another subject's.
    has_reached_kpacks: bool = False

    @property
    def has_code(self) -> bool:
        return bool(self.files or self.data)


def read_subjects(
    given: SplitSet, config: Config, session: Session, findings: list[Finding], gpus: Sequence[Gpu] = ()
) -> list[Subject]:
    """Damage to split output becomes a finding. Damage to anything else is raised.

    The kernels for `gpus`, or else for those of the settings, are read beforehand.
    """
    findings += map(damage_from, given.errors)
    subjects = [Subject(split.name, split.common, config.for_package(split.name), split) for split in given.splits]
    for package in given.others:
        if package.membership:
            message = f"its common package {package.membership.common} is not among the inputs"
            findings.append(Finding(FindingKind.MISSING, package.origin, message))
        else:
            name = package.name or package.origin
            subjects.append(Subject(name, package, config.for_package(name)))
    paths = {path for package in given.packages for path in package.tree.members}
    kpacks = Kpacks(given.packages)
    listed = [gpu for each in subjects if each.settings.gpus for gpu in each.settings.gpus.gpus]
    wanted, scratch = set(gpus or listed), session.scratch
    files = (file for package in given.packages for member, file in package.tree.files() if not is_pack(member.path))
    ready = read_ahead(files, session.workers, lambda inventory: units_with_kernels(inventory, wanted, scratch))
    for subject in subjects:
        _Reader(subject, given, paths, kpacks, ready, scratch, findings).read()
    for subject in subjects:
        # An archive is judged with its libraries, if any of them is there.
        reached = {id(e) for e in subject.data if e.inventory and kpacks.is_reached(e.inventory.span)}
        subject.has_reached_kpacks = bool(reached) or any(kpacks.is_reached(f.inventory.span) for f in subject.files)
        subject.data = [entry for entry in subject.data if id(entry) not in reached]
        subject.files = [file for file in subject.files if not kpacks.is_reached(file.inventory.span)]
    _gather_kpacks([subject for subject in subjects if subject.package.identity])
    findings += _orphan_packs(given.packages, subjects)
    return subjects


def _gather_kpacks(packages: list[Subject]) -> None:
    """Each GPU's archives are a package of their own, so those without their library are judged in the first."""
    homes: dict[str, Subject] = {}
    for subject in packages:
        for entry in [entry for entry in subject.data if entry.data.rule is KPACK]:
            if (home := homes.setdefault(series_of(entry.path), subject)) is not subject:
                home.data.append(entry)
                subject.data = [each for each in subject.data if each is not entry]
                subject.has_reached_kpacks = True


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


def _as_recorded(file: ClassifiedFile, gpus: Sequence[str]) -> DataFile:
    """A split's own word for whose a file is, where its bytes were not given or an earlier release had other rules."""
    rule = file.evidence.rule if file.evidence else LOOSE_CODE
    directory = file.evidence.directory if file.evidence else directory_of_series(file.path)
    return DataFile(rule, Ground.CONFIGURATION, tuple(parse_gpus(gpus)), " ".join(gpus), directory)


class _Reader:
    def __init__(
        self,
        subject: Subject,
        given: SplitSet,
        all_paths: set[str],
        kpacks: Kpacks,
        ready: dict[Span, list[Unit]],
        scratch: Scratch,
        findings: list[Finding],
    ) -> None:
        self._subject, self._given, self._all_paths = subject, given, all_paths
        self._kpacks, self._ready, self._scratch, self._findings = kpacks, ready, scratch, findings

    def read(self) -> None:
        subject, split = self._subject, self._subject.split
        tree = _as_shipped(split) if split else subject.package.tree
        # A pack is judged with its library.
        package = replace(subject.package, tree=tree.only({path for path in tree.members if not is_pack(path)}))
        homes = {path: row.package for row in split.manifest.families for path in row.paths} if split else {}
        data_paths = set()
        for file in classify(package, subject.settings, self._scratch):
            path = file.path
            if file.holder in data_paths:
                continue
            present = not split or any((file.holder or path) in part.members for part in split.trees.values())
            if split and path in split.manifest.data_files and not file.data:
                file = replace(file, evidence=_as_recorded(file, split.manifest.data_files[path]))
            subject.classified += [file] if file.evidence or file.has_code or (file.code and file.code.kpack) else []
            # Another package among the inputs may hold what a link leads to.
            target = file.member.link_target
            leads_elsewhere = target in self._all_paths and target not in tree.members
            if file.excluded:
                if file.data or file.has_code:
                    subject.excluded.append(path)
            elif file.data and not present:
                subject.data.append(DataEntry(path, file.data, absent=homes.get(path, subject.name)))
            elif file.evidence and is_judged_as_data(file):
                data_paths.add(path)
                subject.data.append(data_entry(file, file.evidence, leads_elsewhere, self._scratch))
                reading = file.leads_to or file.reading
                subject.unread += (Unread(path, cause) for cause in reading.unread if not reading.is_cut_code)
            elif not present and split and path in split.manifest.pack_directories:
                self._findings.append(Finding(FindingKind.MISSING, path, f"the file is missing from {subject.name}"))
            elif file.unfollowed and not leads_elsewhere:
                subject.unread.append(Unread(path, file.unfollowed, is_link=True))
            elif file.is_first_name:
                with noting_damage(self._findings) if split else self._sparing(package, file):
                    self._read_file(package, file)
        subject.data = without_strangers(subject.data)

    @cached_property
    def _index(self) -> FileIndex:
        """An image has all that it will ever have."""
        package = self._subject.package
        return FileIndex([package]) if package.is_system else self._given.index

    @contextmanager
    def _sparing(self, package: Package, file: ClassifiedFile) -> Iterator[None]:
        """Damage that shows late stops no command either, if the file has no GPU code."""
        try:
            yield
        except BadInputError as error:
            if package.bare or file.has_code or file.reading.problem or (file.code and file.code.kpack):
                error.hint = error.hint or (None if package.bare else f"to pass over it, exclude /{file.path}")
                raise
            self._subject.unread.append(Unread(file.path, error.cause))

    def _read_file(self, package: Package, file: ClassifiedFile) -> None:
        subject, path = self._subject, package.label(file.path)
        inventory = require_readable(package, file)
        subject.unread += (Unread(path, cause) for cause in file.reading.unread)
        if not inventory or (inventory.pack and file.holder):
            return
        if not inventory.members:
            inventory.readable()
        if inventory.host and (need := data_need(path, inventory.host.elf)):
            subject.data_needs.append(need)
        if inventory.kpack:
            if file.holder and file.holder != file.path:
                subject.unread.append(Unread(path, "kpack has split it, and its archives are found only in an input"))
                return
            inventory = self._kpacks.followed(self._subject.package, file.path, inventory)
        elif not inventory.all_containers and not inventory.descriptor:
            return
        library = view = None
        if descriptor := inventory.descriptor:
            alone = inventory.span if package.bare else None
            # As uv installs them. The loader looks beside the link.
            if file.holder == file.path and package.root:
                alone = Span.of_file(package.root / file.path)
            elif file.holder:
                subject.unread.append(Unread(path, "it is split, and its packs can be found only once it is an input"))
                return
            # Another version of the package may have the very same library.
            index = subject.split.index if subject.split and subject.split.is_packaged else self._index
            directory = index.pack_directory_of(descriptor, alone)
            library = read_split_library(inventory.span, descriptor, directory, self._findings, look_inside=True)
            view = SplitView(library, f"{subject.name}-" if subject.split else "the family ")
        units = self._ready.pop(inventory.span, None) or units_of(inventory, view, self._scratch)
        code = CodeFile(path, units, inventory, library, file.holder)
        if any(map(_is_intel_s, code.units)):
            subject.for_intel.append(path)
            code.units = [unit for unit in code.units if not _is_intel_s(unit)]
        if code.units or code.split:
            subject.files.append(code)
        if unplaced := [target for unit in code.units if not unit.vendors for target in unit.all_targets]:
            subject.unread.append(Unread(path, f"no GPU is known to run its {' '.join(target_ids(set(unplaced)))}"))


def _is_intel_s(unit: Unit) -> bool:
    return not unit.vendors and bool(unit.all_targets) and all(_INTEL_TARGET.search(t.id) for t in unit.all_targets)
