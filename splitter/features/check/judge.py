"""The verdict on each file and each set of data files, for one GPU."""

import fnmatch
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from splitter.base.choices import Profile, Verdict
from splitter.base.globs import compile_glob
from splitter.config.data_rules import compile_data_glob, directory_of_series, series_of
from splitter.config.settings import KnownGap, Settings
from splitter.features.check.coverage import Cell, Gap, Remedy, Shortfall, WayOut
from splitter.features.check.subjects import CodeFile, DataEntry, Subject, Unit
from splitter.gpu import tables
from splitter.gpu.devices import AmdGpu, Gpu, gpus_named_by, in_order
from splitter.gpu.targets import AmdTarget, Target, target_ids
from splitter.gpu.verdicts import build_flag, judge, workarounds

# The verdicts on code that is there, and may well run.
_DOUBTS = {Verdict.JIT: Shortfall.JIT, Verdict.UNCERTAIN: Shortfall.UNCERTAIN}


@dataclass(frozen=True)
class DataSet:
    """The files of one rule in one directory."""

    path: str
    entries: list[DataEntry]


def data_sets(subject: Subject) -> list[DataSet]:
    grouped: dict[tuple[str, str], list[DataEntry]] = defaultdict(list)
    for entry in subject.data:
        grouped[f"{directory_of_series(entry.path)}/", entry.data.rule.name].append(entry)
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
    """Naming the kernels that a GPU lacks means unpacking code, so that is done only `with_kernels`."""

    def __init__(self, settings: Settings, with_kernels: bool = False) -> None:
        self._profile = settings.profile or Profile.STOCK
        self._allowed = {Verdict.NATIVE, Verdict.COMPATIBLE, *(settings.allow or ())}
        self._known_gaps = [(gap, compile_glob(gap.file)) for gap in settings.known_gaps]
        self._with_kernels = with_kernels

    def _verdict(self, unit: Unit, gpu: Gpu) -> Verdict:
        return judge(unit.targets, gpu, self._profile, unit.compressed)

    def file(self, file: CodeFile, gpu: Gpu) -> Cell:
        verdicts = [self._verdict(unit, gpu) for unit in file.units]
        covered = len(verdicts) - verdicts.count(Verdict.NOT_COVERED)
        lacking = Verdict.PARTIAL if covered else Verdict.NOT_COVERED
        outcomes = [lacking if verdict is Verdict.NOT_COVERED else verdict for verdict in verdicts]
        failing = [pair for pair in zip(file.units, outcomes, strict=True) if pair[1] not in self._allowed]
        gaps = tuple(self._gap(file.path, gpu, unit, outcome) for unit, outcome in failing)
        unexcused = [unit for (unit, _), gap in zip(failing, gaps, strict=True) if not gap.excuse]

        verdict = max(outcomes, key=lambda outcome: outcome.badness, default=Verdict.NOT_COVERED)
        passed = bool(file.units) and not unexcused
        shortfall, details = _file_shortfall(file, verdict, covered)
        ways_out = () if passed else tuple(self._file_ways_out(file, gpu, verdict, unexcused))
        excuses = frozenset(gap.excuse for gap in gaps if gap.excuse)
        return Cell(gpu, verdict, passed, shortfall, details, ways_out, gaps, excuses)

    def _gap(self, path: str, gpu: Gpu, unit: Unit, verdict: Verdict) -> Gap:
        excuse = self._excuse(path, gpu, unit)
        kernels = unit.some_kernels if self._with_kernels and not excuse else ()
        return Gap(unit.number, verdict, unit.targets, excuse, kernels)

    def _file_ways_out(self, file: CodeFile, gpu: Gpu, verdict: Verdict, failing: Sequence[Unit]) -> Iterator[WayOut]:
        def would_do(targets: frozenset[Target], unit: Unit) -> bool:
            return judge(targets, gpu, self._profile).badness < self._verdict(unit, gpu).badness

        helpful = [[name for name, targets in unit.absent.items() if would_do(targets, unit)] for unit in failing]
        if any(helpful):
            # A code object may be in several families. The GPU's own helps with the most containers.
            names = [name for names in helpful for name in names]
            own = [name for name in names if name.endswith(gpu.tag)]
            yield WayOut(Remedy.INSTALL, max(own or names, key=names.count))
        if not all(helpful) or not failing:
            yield WayOut(Remedy.BUILD_CODE, build_flag(gpu))
        if file.units:
            yield from _poses(gpu, lambda other: all(self._verdict(u, other) in self._allowed for u in file.units))
        if verdict in _DOUBTS:
            yield WayOut(Remedy.ALLOW, verdict.value)

    def data(self, data: DataSet, gpu: Gpu, code_present: bool) -> Cell:
        cell = replace(self._data_cell(data, gpu), code_present=code_present)
        if cell.verdict in self._allowed:
            return replace(cell, passed=True, ways_out=())
        if data.entries[0].data.rule.optional:
            return replace(cell, passed=True, ways_out=(), dispensable=True)
        if excuse := self._excuse(data.path, gpu, None):
            return replace(cell, passed=True, ways_out=(), excuses=frozenset([excuse]))
        poses = _poses(gpu, lambda other: self._data_cell(data, other).passed)
        return replace(cell, ways_out=(*cell.ways_out, *poses))

    def _data_cell(self, data: DataSet, gpu: Gpu) -> Cell:
        """Before any allowance is made."""

        def missing(shortfall: Shortfall, package: str | None = None, **details: object) -> Cell:
            way_out = WayOut(Remedy.INSTALL, package) if package else WayOut(Remedy.BUILD_DATA, gpu.tag)
            return Cell(gpu, Verdict.DATA_MISSING, False, shortfall, details, (way_out,))

        rule = data.entries[0].data.rule
        own, verdict = self._own_data(data, gpu)
        if not own:
            return missing(Shortfall.NO_DATA_FILE, rule=rule.name, gpu=gpu.tag)
        if absent := next((entry for entry in own if entry.absent), None):
            return missing(Shortfall.DATA_FILE_ABSENT, absent.absent, name=posixpath.basename(absent.path))
        for pattern in rule.essential:
            matches = compile_data_glob(pattern).fullmatch
            if not any(matches(entry.path) for entry in own) and any(matches(entry.path) for entry in data.entries):
                return missing(Shortfall.NO_ESSENTIAL_FILE, name=pattern.replace("{gpu}", gpu.tag))
        # The files for a GPU's modes stand in for each other, and one of them must really run on it.
        series: dict[str, set[Target]] = defaultdict(set)
        for entry in own:
            series[series_of(entry.path)].update(entry.unit.targets if entry.unit else ())
        for path, targets in series.items():
            if targets and judge(frozenset(targets), gpu, self._profile) is Verdict.NOT_COVERED:
                name = posixpath.basename(path).replace("{gpu}", gpu.tag)
                return missing(Shortfall.DATA_FOR_OTHERS, name=name, targets=" ".join(target_ids(targets)))
        return Cell(gpu, verdict, True)

    def _own_data(self, data: DataSet, gpu: Gpu) -> tuple[list[DataEntry], Verdict]:
        """The files that the library would open for this GPU, and the best verdict that they can give."""
        own = [entry for entry in data.entries if gpu.tag in (each.tag for each in entry.data.gpus)]
        sibling = tables.OVERRIDES.get(gpu.tag)
        if (
            not own
            and sibling
            and self._profile is Profile.DEBIAN_5_7
            and (sibling, gpu.tag) in tables.DEBIAN_FALLBACKS
        ):
            return [entry for entry in data.entries if AmdGpu(sibling) in entry.data.gpus], Verdict.COMPATIBLE
        return own, Verdict.NATIVE

    def _excuse(self, path: str, gpu: Gpu, unit: Unit | None) -> KnownGap | None:
        for gap, pattern in self._known_gaps:
            if not pattern.fullmatch(path.lstrip("/")) or (gap.gpus and not any(stands_for(g, gpu) for g in gap.gpus)):
                continue
            if gap.containers and not (unit and unit.number in gap.containers):
                continue
            kernels = unit.some_kernels if unit and gap.kernels else ()
            if gap.kernels and not (
                kernels and all(any(fnmatch.fnmatchcase(k, p) for p in gap.kernels) for k in kernels)
            ):
                continue
            return gap
        return None


def stands_for(listed: Gpu, gpu: Gpu) -> bool:
    """A GPU that is listed without features stands for all its modes."""
    return listed == gpu or listed.name == gpu.tag


def _poses(gpu: Gpu, works: Callable[[Gpu], bool]) -> list[WayOut]:
    return [WayOut(Remedy.POSE_AS_ANOTHER, setting) for other, setting in workarounds(gpu) if works(other)]


def _file_shortfall(file: CodeFile, verdict: Verdict, covered: int) -> tuple[Shortfall | None, Mapping[str, object]]:
    if verdict is Verdict.PARTIAL:
        shortfall = Shortfall.SOME_CONTAINERS_AND_EMPTY_ONES if file.empty_containers else Shortfall.SOME_CONTAINERS
        return shortfall, {"covered": covered, "containers": len(file.units), "empty": file.empty_containers}
    if verdict is not Verdict.NOT_COVERED:
        return _DOUBTS.get(verdict), {}
    if present := frozenset().union(*(unit.targets for unit in file.units)):
        return Shortfall.OTHER_TARGETS, {"targets": " ".join(target_ids(present))}
    return Shortfall.NO_PACKS, {}
