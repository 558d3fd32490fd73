"""The verdict on each file and each set of data files, for one GPU."""

import fnmatch
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from splitter.base.choices import Profile, Verdict
from splitter.base.globs import compile_glob
from splitter.gpu import tables
from splitter.gpu.devices import AmdGpu, Gpu, gpus_named_by, in_order
from splitter.gpu.targets import AmdTarget, Target
from splitter.gpu.verdicts import build_flag, judge, workarounds
from splitter.plan.settings import KnownGap, Settings
from splitter.scan.data_files import compile_data_glob, series_of
from splitter.scan.subjects import CodeFile, DataEntry, Subject, Unit

_REASONS = {
    Verdict.JIT: "by JIT only: the driver must compile it first",
    Verdict.UNCERTAIN: "uncertain: it depends on the runtime's version or the board's settings",
}


@dataclass(frozen=True)
class Gap:
    """A container on which a GPU fails."""

    unit: Unit
    verdict: Verdict
    excuse: KnownGap | None


@dataclass
class Cell:
    gpu: Gpu
    verdict: Verdict
    passed: bool
    reason: str = ""
    ways_out: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    excuses: set[KnownGap] = field(default_factory=set)

    @property
    def open_gaps(self) -> list[Gap]:
        return [gap for gap in self.gaps if not gap.excuse]

    @property
    def missing_kernels(self) -> list[str]:
        return sorted({name for gap in self.open_gaps for name in gap.unit.some_kernels})


@dataclass(frozen=True)
class DataSet:
    """The files of one rule in one directory."""

    path: str
    entries: list[DataEntry]


def data_sets(subject: Subject) -> list[DataSet]:
    grouped: dict[tuple[str, str], list[DataEntry]] = defaultdict(list)
    for entry in subject.data:
        directory = posixpath.dirname(series_of(entry.path).partition("{gpu}")[0])
        grouped[f"{directory}/", entry.data.rule.name].append(entry)
    return [DataSet(path, entries) for (path, _), entries in sorted(grouped.items())]


def gpus_found(subjects: Iterable[Subject]) -> list[Gpu]:
    """The GPUs that the inputs were evidently built for."""
    gpus: set[Gpu] = set()
    for subject in subjects:
        gpus.update(gpu for entry in subject.data for gpu in entry.data.gpus)
        for target in frozenset().union(*(file.targets for file in subject.files)):
            for gpu in gpus_named_by(target):
                if not isinstance(target, AmdTarget):
                    gpus.add(gpu)
                elif not (target.generic and gpu.tag in tables.UNCERTAIN_MEMBERS) and target.known:
                    gpus.add(AmdGpu(gpu.tag, tuple(f for f in target.features if f != ("xnack", False))))
                elif target.processor == gpu.tag:
                    gpus.add(gpu)
    return in_order(gpus)


class Judge:
    def __init__(self, settings: Settings) -> None:
        self._profile = settings.profile or Profile.STOCK
        self._allowed = {Verdict.NATIVE, Verdict.COMPATIBLE, *(settings.allow or ())}
        self._known_gaps = [(gap, compile_glob(gap.file)) for gap in settings.known_gaps]

    def verdict(self, unit: Unit, gpu: Gpu) -> Verdict:
        return judge(unit.targets, gpu, self._profile, unit.compressed)

    def file(self, file: CodeFile, gpu: Gpu) -> Cell:
        verdicts = [self.verdict(unit, gpu) for unit in file.units]
        covered = [verdict for verdict in verdicts if verdict is not Verdict.NOT_COVERED]
        lacking = Verdict.PARTIAL if covered else Verdict.NOT_COVERED
        outcomes = [lacking if verdict is Verdict.NOT_COVERED else verdict for verdict in verdicts]
        gaps = [
            Gap(unit, outcome, self._excuse(file.path, gpu, unit))
            for unit, outcome in zip(file.units, outcomes, strict=True)
            if outcome not in self._allowed
        ]
        verdict = max(outcomes, key=lambda outcome: outcome.badness, default=Verdict.NOT_COVERED)
        cell = Cell(gpu, verdict, bool(file.units) and all(gap.excuse for gap in gaps), gaps=gaps)
        cell.excuses = {gap.excuse for gap in gaps if gap.excuse}
        if verdict is Verdict.PARTIAL:
            cell.reason = f"partial: it has code in {len(covered)} of {len(verdicts)} containers"
            cell.reason += f" ({file.empty_containers} more are empty)" if file.empty_containers else ""
        elif verdict is Verdict.NOT_COVERED:
            cell.reason = f"not covered: {_what_there_is(file)}"
        else:
            cell.reason = _REASONS.get(verdict, "")
        if not cell.passed:
            cell.ways_out = list(self._file_ways_out(cell, file))
        return cell

    def _file_ways_out(self, cell: Cell, file: CodeFile) -> Iterator[str]:
        def would_do(targets: frozenset[Target], gap: Gap) -> bool:
            return judge(targets, cell.gpu, self._profile).badness < self.verdict(gap.unit, cell.gpu).badness

        gaps = cell.open_gaps
        helpful = [[name for name, targets in gap.unit.absent.items() if would_do(targets, gap)] for gap in gaps]
        if any(helpful):
            # A code object may be in several families. The GPU's own helps with the most containers.
            names = [name for names in helpful for name in names]
            own = [name for name in names if name.endswith(cell.gpu.tag)]
            yield f"install {max(own or names, key=names.count)}"
        if not all(helpful) or not gaps:
            yield f"build with {build_flag(cell.gpu)}"
        yield from self._workarounds(
            cell.gpu,
            lambda other: bool(file.units) and all(self.verdict(u, other) in self._allowed for u in file.units),
        )
        if cell.verdict in _REASONS:
            yield f"accept it with --allow {cell.verdict}"

    def _workarounds(self, gpu: Gpu, works: Callable[[Gpu], bool]) -> list[str]:
        return [hint for other, hint in workarounds(gpu) if works(other)]

    def data(self, data: DataSet, gpu: Gpu, code_present: bool) -> Cell:
        verdict, problem, package = self._data_verdict(data, gpu)
        cell = Cell(gpu, verdict, verdict in self._allowed)
        if problem:
            cell.reason = f"{'code present, ' * code_present}data missing: {problem}"
        if data.entries[0].data.rule.optional and not cell.passed:
            cell.passed = True
            cell.reason += "; the library works without it"
        if not cell.passed and (excuse := self._excuse(data.path, gpu, None)):
            cell.passed, cell.excuses = True, {excuse}
        if not cell.passed:
            cell.ways_out = [f"install {package}" if package else f"build the data files for {gpu.tag}"]
            cell.ways_out += self._workarounds(gpu, lambda other: not self._data_verdict(data, other)[1])
        return cell

    def _data_verdict(self, data: DataSet, gpu: Gpu) -> tuple[Verdict, str, str | None]:
        """The verdict, what is wrong, and the package that would put it right."""
        own, verdict = [entry for entry in data.entries if gpu.tag in (g.tag for g in entry.data.gpus)], Verdict.NATIVE
        if (
            not own
            and self._profile is Profile.DEBIAN_5_7
            and (tables.OVERRIDES.get(gpu.tag), gpu.tag) in tables.DEBIAN_FALLBACKS
        ):
            own, verdict = (
                [e for e in data.entries if AmdGpu(tables.OVERRIDES[gpu.tag]) in e.data.gpus],
                Verdict.COMPATIBLE,
            )
        if not own:
            return Verdict.DATA_MISSING, f"no {data.entries[0].data.rule.name} file is for {gpu.tag}", None
        if absent := next((entry for entry in own if entry.absent), None):
            return Verdict.DATA_MISSING, f"{posixpath.basename(absent.path)} is not there", absent.absent
        for pattern in data.entries[0].data.rule.essential:
            matches = compile_data_glob(pattern).fullmatch
            if not any(matches(entry.path) for entry in own) and any(matches(entry.path) for entry in data.entries):
                return Verdict.DATA_MISSING, f"there is no {pattern.replace('{gpu}', gpu.tag)}", None
        # The files for a GPU's modes stand in for each other, and one of them must really run on it.
        series: dict[str, set[Target]] = defaultdict(set)
        for entry in own:
            series[series_of(entry.path)].update(entry.unit.targets if entry.unit else ())
        for path, targets in series.items():
            if targets and judge(frozenset(targets), gpu, self._profile) is Verdict.NOT_COVERED:
                name = posixpath.basename(path).replace("{gpu}", gpu.tag)
                return Verdict.DATA_MISSING, f"{name} holds code for {_listed(targets)} only", None
        return verdict, "", None

    def _excuse(self, path: str, gpu: Gpu, unit: Unit | None) -> KnownGap | None:
        for gap, pattern in self._known_gaps:
            if not pattern.fullmatch(path.lstrip("/")) or (gap.gpus and not any(stands_for(g, gpu) for g in gap.gpus)):
                continue
            if gap.containers and not (unit and unit.number in gap.containers):
                continue
            kernels = unit.some_kernels if unit and gap.kernels else []
            if gap.kernels and not (
                kernels and all(any(fnmatch.fnmatchcase(k, p) for p in gap.kernels) for k in kernels)
            ):
                continue
            return gap
        return None


def stands_for(listed: Gpu, gpu: Gpu) -> bool:
    """A GPU that is listed without features stands for all its modes."""
    return listed == gpu or listed.name == gpu.tag


def _listed(targets: Iterable[Target]) -> str:
    return " ".join(target.id for target in sorted(targets, key=lambda target: target.order))


def _what_there_is(file: CodeFile) -> str:
    present = frozenset().union(*(unit.targets for unit in file.units))
    return f"it has code for {_listed(present)}" if present else "none of its packs is there"
