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
from splitter.elf.machines import Machine
from splitter.features.split.outcome import FIRST_ROLES, Original, Outcome, OutputPackage
from splitter.features.split.plan import PackagePlan, PlannedPackage, SplitPlan
from splitter.features.split.write import fill_source
from splitter.formats.protocol import PackageFormat, Parcel, Renewal
from splitter.formats.registry import format_of
from splitter.gpu.families import Family
from splitter.loader.build import build_loader, require_loader
from splitter.package import Identity

_LONGEST_FILE_NAME = 255


@dataclass(frozen=True)
class Destination:
    # Only a dry run can do without.
    directory: Path | None
    dry_run: bool = False
    with_loader: bool = False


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
        self._taken: set[tuple[str, ...]] = set()
        self._loaders: dict[tuple[PackageFormat, Machine], None] = {}
        self._built: dict[Machine, bytes] = {}
        self._delivered: list[_Delivered] = []

    def carry_out(self, plan: SplitPlan) -> None:
        """Writes the packages of one source. Raises if one has the name of an earlier one."""
        self._claim_names(plan.format, plan.outputs)
        own_loaders = self._prepare_loaders(plan) if self._destination.with_loader else {}
        originals: list[Original] = []
        for each in plan.packages:
            originals += itertools.repeat(_original(each), len(each.outputs))
        self._put(
            plan.format, fill_source(plan, own_loaders, self._session) if self._stage else plan.outputs, originals
        )

    def _prepare_loaders(self, plan: SplitPlan) -> dict[Machine, bytes]:
        """Those that go into its packages. One that is a package of its own is written last."""
        own = {}
        for each in plan.packages:
            for machine in dict.fromkeys(library.survey.machine for library in each.division.libraries):
                require_loader(machine)
                if plan.format.layout.has_own_loaders:
                    own[machine] = self._loader_for(machine)
                    plan.format.require_fit(each.outputs[0].package, own[machine])
                else:
                    self._loaders[plan.format, machine] = None
        return own

    def _loader_for(self, machine: Machine) -> bytes:
        if machine not in self._built:
            self._built[machine] = build_loader(machine, self._session.scratch)
        return self._built[machine]

    def add(self, format: PackageFormat, outputs: Sequence[PlannedPackage]) -> None:
        """Complete packages that come from no plan."""
        self._claim_names(format, outputs)
        self._put(format, outputs, [None] * len(outputs))

    def add_loaders(self) -> None:
        """One for each machine that the plans have libraries for. A dry run builds them, but does not list them."""
        for format, machine in self._loaders:
            outputs = [PlannedPackage(Role.LOADER, format.loader_package(machine, self._loader_for(machine)))]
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
        places = self._add_places()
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
        return Outcome(packages, warnings, self._destination.dry_run, places)

    def _add_places(self) -> tuple[Path, ...]:
        """For all that came from an original. A family that is added later is installed by its name."""
        by_format = defaultdict(list)
        for each in self._delivered:
            if each.original:
                by_format[each.format].append(each.row)
        places = []
        for format, rows in by_format.items():
            places += format.places(gpu for row in rows for gpu in row.gpus)
            if self._stage:
                format.write_places([row.path for row in rows if row.path], self._stage, self._session)
        return tuple((self._destination.directory or Path()) / place for place in places)

    def _claim_names(self, format: PackageFormat, outputs: Sequence[PlannedPackage]) -> None:
        for output in outputs:
            identity = _identity(output)
            file_name = format.file_name(identity, True)
            # What is only passed on may be there in several versions.
            is_copy = format.passes_on and output.role is Role.SIBLING
            keys = {(file_name,)} if is_copy else {(file_name,), (format.name, *identity.key)}
            if keys & self._taken:
                raise ArchsplitError(
                    f"2 of the packages to write are named {identity.name}", "split the inputs one at a time"
                )
            self._taken |= keys
            if len(os.fsencode(file_name)) > _LONGEST_FILE_NAME:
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
                installed_size=format.installed_size(output.package),
            )
            for output, path in zip(outputs, paths, strict=True)
        ]

    def _settled(self, delivered: _Delivered, ambiguous: bool) -> OutputPackage:
        staged, directory = delivered.row.path, self._destination.directory
        if not staged or not directory:
            return delivered.row
        name = delivered.format.file_name(delivered.identity, ambiguous)
        size, limit = staged.stat().st_size if staged.is_file() else None, delivered.format.size_limit
        staged.rename(staged.with_name(name))
        over = limit.name if limit and size and size > limit.most else None
        return replace(delivered.row, path=directory / name, download_size=size, over_limit=over)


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
        is_copied=format_of(package).passes_on and bool(package.archive) and not division.families,
        warnings=division.warnings,
        package_warnings=plan.warnings,
    )
