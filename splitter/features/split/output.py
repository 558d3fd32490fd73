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
from splitter.features.split.outcome import FIRST_ROLES, Original, Outcome, OutputPackage, Place
from splitter.features.split.plan import OriginalPlan, SplitPlan
from splitter.features.split.write import fill_source
from splitter.formats.protocol import PackagePlan, Packaging, Publisher, VersionChange
from splitter.formats.registry import packaging_of
from splitter.gpu.devices import Gpu, processors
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
    # Those that get a place. Without any, all do that have code.
    gpus: Sequence[Gpu] = ()


@contextmanager
def open_output(destination: Destination, inputs: Sequence[Path], session: Session) -> Iterator["OutputWriter"]:
    """The output appears when the block has succeeded."""
    directory = destination.directory
    if directory and not destination.dry_run:
        with session.staging(directory, inputs) as stage:
            yield OutputWriter(destination, stage, session)
        return
    if directory:
        check_output(directory, inputs)
        check_writable(directory)
    with session.scratch_space():
        yield OutputWriter(destination, None, session)


@dataclass(frozen=True)
class _Written:
    original: Original | None
    format: Packaging
    identity: Identity
    row: OutputPackage


class OutputWriter:
    """Writes the packages of one run. Without a stage it is a dry run, which takes every other step."""

    def __init__(self, destination: Destination, stage: Path | None, session: Session) -> None:
        self._destination, self._stage, self._session = destination, stage, session
        self._taken: set[tuple[str, ...]] = set()
        self._loaders: dict[tuple[Packaging, Machine], None] = {}
        self._built: dict[Machine, bytes] = {}
        self._written: list[_Written] = []

    def carry_out(self, plan: SplitPlan) -> None:
        """Writes the packages of one source. Raises if one has the name of an earlier one."""
        gpus = self._destination.gpus
        if gpus and not (isinstance(plan.format, Publisher) and plan.format.place_of(gpus[0])):
            raise ArchsplitError(
                "--gpu is only for wheels and images", "`archsplit prune` keeps some GPUs' code of any input"
            )
        self._claim_names(plan.format, plan.outputs)
        own_loaders = self._prepare_loaders(plan) if self._destination.with_loader else {}
        originals: list[Original] = []
        for each in plan.packages:
            originals += itertools.repeat(original_of(each), len(each.outputs))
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

    def add(self, format: Packaging, outputs: Sequence[PackagePlan]) -> None:
        """Complete packages that come from no plan."""
        self._claim_names(format, outputs)
        self._put(format, outputs, [None] * len(outputs))

    def add_loaders(self) -> None:
        """One for each machine that the plans have libraries for. A dry run builds them, but does not list them."""
        for format, machine in self._loaders:
            outputs = [PackagePlan(Role.LOADER, format.loader_package(machine, self._loader_for(machine)))]
            self._claim_names(format, outputs)
            if self._stage:
                self._put(format, outputs, [None])

    def warn_of_siblings(self, inputs: Sequence[Path]) -> None:
        """Warns of packages that were not among the inputs, and that the new versions leave behind."""
        changes: dict[Packaging, list[VersionChange]] = defaultdict(list)
        for each in self._written:
            if each.original and each.row.role in FIRST_ROLES and each.original.version != each.identity.version:
                changes[each.format].append(
                    VersionChange(Path(each.original.origin), each.original.version, each.identity)
                )
        for format, own in changes.items():
            if isinstance(format, Publisher):
                self._session.warnings += format.left_behind(own, inputs, self._session)

    def finish(self, inputs: Sequence[Path], given: Sequence[Path] = ()) -> Outcome:
        """Publishes the files under their last names, and reports in the inputs' order. `given` may have indexes."""
        places = self._publish(given)
        self._count_held_families()
        positions = {str(path): position for position, path in enumerate(inputs)}
        self._written.sort(key=lambda each: positions[each.original.origin] if each.original else len(inputs))
        names = Counter((each.format.name, each.identity.name) for each in self._written)
        packages = tuple(
            (each.original, self._settled(each, names[each.format.name, each.identity.name] > 1))
            for each in self._written
        )
        originals = [original for original, row in packages if original and row.role in FIRST_ROLES]
        warnings = (
            *self._session.warnings,
            *(warning for original in originals for warning in original.warnings),
            *(warning for original in originals for warning in original.package_warnings),
        )
        return Outcome(packages, warnings, self._destination.dry_run, places)

    def _publish(self, given: Sequence[Path]) -> tuple[Place, ...]:
        """A family that is added later has no original, and is installed by its name."""
        places: list[Place] = []
        for format in dict.fromkeys(each.format for each in self._written):
            if not isinstance(format, Publisher):
                continue
            rows = [(Path(d.original.origin), d.row) for d in self._written if format is d.format and d.original]
            gpus = self._destination.gpus or processors({gpu for _, row in rows for gpu in row.gpus})
            places += filter(None, (self._place(format, gpu, [row for _, row in rows]) for gpu in gpus))
            outputs: dict[Path, list[Path]] = defaultdict(list)
            for origin, row in rows:
                outputs[origin] += filter(None, [row.path])
            if self._stage and outputs:
                format.publish(outputs, given, self._stage, gpus, self._session)
        return tuple(places)

    def _place(self, format: Publisher, gpu: Gpu, rows: Sequence[OutputPackage]) -> Place | None:
        if not (name := format.place_of(gpu)):
            return None
        own = [row for row in rows if any(each.partition(":")[0] == gpu.name for each in row.gpus)]
        if not own:
            self._session.warnings.append(f"no input has code for {gpu.name} that could move")
        size = sum(row.installed_size for row in (*own, *(row for row in rows if row.role in FIRST_ROLES)))
        return Place((self._destination.directory or Path()) / name, size)

    def _count_held_families(self) -> None:
        held = Counter[int]()
        for each in (each for each in self._written if each.format.holds_families and each.row.family):
            held[id(each.original)] += each.row.installed_size
        for number, each in enumerate(self._written):
            if each.row.role is Role.COMMON:
                size = each.row.installed_size + held[id(each.original)]
                self._written[number] = replace(each, row=replace(each.row, installed_size=size))

    def _claim_names(self, format: Packaging, outputs: Sequence[PackagePlan]) -> None:
        for output in outputs:
            identity = _identity(output)
            file_name = format.file_name(identity, True)
            # A folder from which an installer takes a whole stack may have a package in several versions.
            keys = {(file_name,)} if format.passes_on else {(file_name,), (format.name, *identity.key)}
            if keys & self._taken:
                raise ArchsplitError(
                    f"2 of the packages to write are named {identity.name}", "split the inputs one at a time"
                )
            self._taken |= keys
            if len(os.fsencode(file_name)) > _LONGEST_FILE_NAME:
                raise ArchsplitError(f"{file_name} is too long for a file's name")

    def _put(self, format: Packaging, outputs: Sequence[PackagePlan], originals: Sequence[Original | None]) -> None:
        rows = self._write(format, outputs, self._stage) if self._stage else list(map(foreseen, outputs))
        for original, output, row in zip(originals, outputs, rows, strict=True):
            self._written.append(_Written(original, format, _identity(output), row))

    def _write(self, format: Packaging, outputs: Sequence[PackagePlan], stage: Path) -> list[OutputPackage]:
        paths = [stage / format.file_name(_identity(output), True) for output in outputs]
        format.write({path: output.package for output, path in zip(outputs, paths, strict=True)}, self._session)
        return [
            replace(
                foreseen(output),
                path=path,
                installed_size=format.installed_size(output.package),
            )
            for output, path in zip(outputs, paths, strict=True)
        ]

    def _settled(self, written: _Written, ambiguous: bool) -> OutputPackage:
        staged, directory = written.row.path, self._destination.directory
        if not staged or not directory:
            return written.row
        name = written.format.file_name(written.identity, ambiguous)
        size, limit = staged.stat().st_size if staged.is_file() else None, written.format.size_limit
        staged.rename(staged.with_name(name))
        over = limit.name if limit and size and size > limit.most else None
        return replace(written.row, path=directory / name, download_size=size, over_limit=over)


def _identity(output: PackagePlan) -> Identity:
    assert output.package.identity
    return output.package.identity


def foreseen(output: PackagePlan) -> OutputPackage:
    """Its row in the report, before it is written."""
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


def original_of(plan: OriginalPlan) -> Original:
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
        is_copied=packaging_of(package).passes_on and bool(package.archive) and not division.families,
        warnings=division.warnings,
        package_warnings=tuple(warning for output in plan.outputs for warning in output.warnings),
    )
