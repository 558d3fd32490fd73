"""The output of one run, to which its sources are added one at a time."""

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from splitter.base.choices import Role
from splitter.base.errors import ArchsplitError
from splitter.base.output import check_output, check_writable
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.elf.machines import LOADER_SONAME, Machine
from splitter.elf.reader import MAGIC, Elf
from splitter.features.split.outcome import FIRST_ROLES, Original, Outcome, OutputPackage
from splitter.features.split.plan import PackagePlan, PlannedPackage, SplitPlan
from splitter.features.split.write import fill_source
from splitter.formats.protocol import PackageFormat, Parcel, Renewal
from splitter.gpu.families import Family
from splitter.loader.build import LoaderBuilder, find_compiler
from splitter.package import Identity

_LONGEST_FILE_NAME = 255


@dataclass(frozen=True)
class Destination:
    # Only a dry run can do without.
    directory: Path | None
    dry_run: bool = False
    # None leaves the loader out.
    build_loader: LoaderBuilder | None = None


@contextmanager
def delivering(destination: Destination, inputs: Sequence[Path], session: Session) -> Iterator["Delivery"]:
    """The output appears when the block has succeeded."""
    directory = destination.directory
    if directory and not destination.dry_run:
        with session.staging(directory, inputs) as stage:
            yield Delivery(destination, stage, session)
        return
    if directory:
        check_output(directory, inputs)
        check_writable(directory)
    with session.scratch_space():
        yield Delivery(destination, None, session)


@dataclass(frozen=True)
class _Delivered:
    original: Original | None
    format: PackageFormat
    identity: Identity
    row: OutputPackage


class Delivery:
    """Without a stage it is a dry run, which takes every step but those that write packages."""

    def __init__(self, destination: Destination, stage: Path | None, session: Session) -> None:
        self._destination, self._stage, self._session = destination, stage, session
        self._taken: set[tuple[str, str, str]] = set()
        self._loaders: dict[tuple[PackageFormat, Machine], None] = {}
        self._delivered: list[_Delivered] = []

    def carry_out(self, plan: SplitPlan) -> None:
        """Writes the packages of one source. Raises if one has the name of an earlier one."""
        self._claim_names(plan.format, plan.outputs)
        if self._destination.build_loader:
            for machine in (library.survey.machine for each in plan.packages for library in each.division.libraries):
                find_compiler(machine)  # Before the long work.
                self._loaders[plan.format, machine] = None
        originals: list[Original] = []
        for each in plan.packages:
            originals += itertools.repeat(_original(each), len(each.outputs))
        self._put(plan.format, fill_source(plan, self._session) if self._stage else plan.outputs, originals)

    def add(self, format: PackageFormat, outputs: Sequence[PlannedPackage]) -> None:
        """Complete packages that come from no plan."""
        self._claim_names(format, outputs)
        self._put(format, outputs, [None] * len(outputs))

    def add_loaders(self) -> None:
        """One for each machine that the plans have libraries for. A dry run builds them, but does not list them."""
        for format, machine in self._loaders:
            assert self._destination.build_loader
            loader = checked_loader(self._destination.build_loader(machine, self._session.scratch), machine)
            outputs = [PlannedPackage(Role.LOADER, format.loader_package(machine, loader))]
            self._claim_names(format, outputs)
            if self._stage:
                self._put(format, outputs, [None])

    def warn_of_siblings(self, inputs: Sequence[Path]) -> None:
        """Of packages that were not among the inputs, and that the new versions leave behind."""
        renewals: dict[PackageFormat, list[Renewal]] = defaultdict(list)
        for each in self._delivered:
            if each.original and each.row.role in FIRST_ROLES and each.original.version != each.identity.version:
                renewals[each.format].append(Renewal(Path(each.original.origin), each.original.version, each.identity))
        for format, own in renewals.items():
            self._session.warnings += format.left_behind(own, inputs, self._session)

    def add_indexes(self, inputs: Sequence[Path]) -> None:
        """For each input that is an index of packages, a new one of what they became."""
        if not self._stage:
            return
        for format in dict.fromkeys(each.format for each in self._delivered):
            written = defaultdict(list)
            for each in self._delivered:
                if each.format is format and each.original and each.row.path:
                    written[Path(each.original.origin)].append(each.row.path)
            for path in inputs:
                format.write_index(path, written, self._stage, self._session)

    def finish(self, inputs: Sequence[Path]) -> Outcome:
        """Gives the files their last names, which depend on what else was written, and reports in the inputs' order."""
        positions = {str(path): position for position, path in enumerate(inputs)}
        self._delivered.sort(key=lambda each: positions[each.original.origin] if each.original else len(inputs))
        names = Counter((each.format.name, each.identity.name) for each in self._delivered)
        packages = tuple(
            (each.original, self._settled(each, names[each.format.name, each.identity.name] > 1))
            for each in self._delivered
        )
        originals = [original for original, row in packages if original and row.role in FIRST_ROLES]
        warnings = (
            *self._session.warnings,
            *(warning for original in originals for warning in original.warnings),
            *(warning for original in originals for warning in original.package_warnings),
        )
        return Outcome(packages, warnings, self._destination.dry_run)

    def _claim_names(self, format: PackageFormat, outputs: Sequence[PlannedPackage]) -> None:
        for identity in map(_identity, outputs):
            if (format.name, *identity.key) in self._taken:
                raise ArchsplitError(
                    f"2 of the packages to write are named {identity.name}", "split the inputs one at a time"
                )
            self._taken.add((format.name, *identity.key))
            if len(os.fsencode(file_name := format.file_name(identity, True))) > _LONGEST_FILE_NAME:
                raise ArchsplitError(f"{file_name} is too long for a file's name")

    def _put(
        self, format: PackageFormat, outputs: Sequence[PlannedPackage], originals: Sequence[Original | None]
    ) -> None:
        rows = self._write(format, outputs, self._stage) if self._stage else list(map(_foreseen, outputs))
        for original, output, row in zip(originals, outputs, rows, strict=True):
            self._delivered.append(_Delivered(original, format, _identity(output), row))

    def _write(self, format: PackageFormat, outputs: Sequence[PlannedPackage], stage: Path) -> list[OutputPackage]:
        paths = [stage / format.file_name(_identity(output), True) for output in outputs]
        parcels = [
            Parcel(output.package, path, output.compression) for output, path in zip(outputs, paths, strict=True)
        ]
        format.write(parcels, self._session)
        return [
            replace(
                _foreseen(output),
                path=path,
                download_size=path.stat().st_size if path.is_file() else None,
                installed_size=format.installed_size(output.package),
            )
            for output, path in zip(outputs, paths, strict=True)
        ]

    def _settled(self, delivered: _Delivered, ambiguous: bool) -> OutputPackage:
        staged, directory = delivered.row.path, self._destination.directory
        if not staged or not directory:
            return delivered.row
        name = delivered.format.file_name(delivered.identity, ambiguous)
        staged.rename(staged.with_name(name))
        return replace(delivered.row, path=directory / name)


def checked_loader(loader: bytes, machine: Machine) -> bytes:
    """Not checked where it is built, which must start before the ELF reader is imported."""
    if not loader.startswith(MAGIC) or Elf(Span.of_bytes(loader, LOADER_SONAME)).machine != machine:
        compiler = find_compiler(machine)[0]
        raise ArchsplitError(f"{compiler} does not build for {machine.debian_name}", "set CC to one that does")
    return loader


def _identity(output: PlannedPackage) -> Identity:
    assert output.package.identity
    return output.package.identity


def _foreseen(output: PlannedPackage) -> OutputPackage:
    identity, family = _identity(output), output.family or Family("")
    return OutputPackage(
        name=identity.name,
        version=identity.version,
        architecture=identity.architecture,
        role=output.role,
        path=None,
        download_size=None,
        installed_size=output.estimated_size,
        family=family.name or None,
        gpus=tuple(gpu.name for gpu in family.gpus),
        targets=tuple(sorted(target.id for target in family.targets)),
        data_files=tuple(family.data_files),
    )


def _original(plan: PackagePlan) -> Original:
    division, package = plan.division, plan.division.package
    return Original(
        name=package.name,
        version=package.version,
        origin=package.origin,
        download_size=package.download_size,
        installed_size=division.installed_size,
        merged=division.merged,
        split_files=tuple(library.path for library in division.libraries),
        leftovers=division.leftovers,
        warnings=division.warnings,
        package_warnings=plan.warnings,
    )
