"""The verdict on a file, for one GPU. data_sets.py has the one on data files."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from splitter.base.choices import Profile, Verdict
from splitter.base.text import plural
from splitter.config.settings import KnownGap, Settings
from splitter.coverage.cells import Cell, Gap, Remedy, Shortfall, Suggestion
from splitter.coverage.known_gaps import KnownGaps, RecordedGaps, kernel_patterns
from splitter.coverage.shipped_gaps import ShippedGaps
from splitter.coverage.subjects import CodeFile
from splitter.coverage.unit import Kernels, Unit
from splitter.elf.kpack import KpackReference
from splitter.gpu.devices import Gpu
from splitter.gpu.targets import Target, target_ids
from splitter.gpu.verdicts import build_flag, judge, loadable, workarounds

# The verdicts on code that is there, and may well run.
DOUBTS = {Verdict.JIT: Shortfall.JIT, Verdict.UNCERTAIN: Shortfall.UNCERTAIN}
BY_BASELINE = KnownGap("the baseline", "the baseline records it")


@dataclass(frozen=True)
class _Outcome:
    """How one unit does on one GPU."""

    unit: Unit
    verdict: Verdict
    # Set if the verdict is not simply that of its targets.
    cause: Shortfall | None = None
    lacking: Kernels = frozenset()

    @property
    def kernels(self) -> Kernels:
        """Those that the verdict is about."""
        return self.lacking or self.unit.some_kernels


class Judge:
    """Gives each file its verdict on each GPU. With `recorded`, the gaps of a baseline are excused too."""

    def __init__(self, settings: Settings, recorded: RecordedGaps | None = None) -> None:
        self.profile = settings.profile or Profile.STOCK
        self.known_gaps, self.recorded = KnownGaps(settings.known_gaps), recorded
        self._allowed = {Verdict.NATIVE, Verdict.COMPATIBLE, *(settings.allow or ())}

    def allowed(self, by_jit: bool) -> set[Verdict]:
        return self._allowed | ({Verdict.JIT} if by_jit else set())

    def file(self, file: CodeFile, gpu: Gpu, by_jit: bool = False) -> Cell:
        """The other vendor's containers count only if the file has no others."""
        units = [unit for unit in file.units if gpu.vendor in unit.vendors] or file.units
        outcomes = [self._outcome(unit, gpu) for unit in units]
        covered = sum(outcome.verdict is not Verdict.NOT_COVERED for outcome in outcomes)
        if covered:
            outcomes = [
                replace(o, verdict=Verdict.PARTIAL) if o.verdict is Verdict.NOT_COVERED else o for o in outcomes
            ]
        verdict = max((o.verdict for o in outcomes), key=lambda each: each.badness, default=Verdict.NOT_COVERED)
        failing = [outcome for outcome in outcomes if outcome.verdict not in self.allowed(by_jit)]
        shipped = ShippedGaps(file, gpu, [o.unit for o in outcomes if o.verdict.badness < Verdict.PARTIAL.badness])
        gaps = tuple(self._gaps(file.path, gpu, failing, shipped))
        still_open = [outcome for outcome, gap in zip(failing, gaps, strict=True) if not gap.excuses]

        shortfall, details = _shortfall(outcomes, verdict, covered, file.inventory.kpack)
        excuses = frozenset(excuse for gap in gaps for excuse in gap.excuses)
        cell = Cell(gpu, verdict, bool(units) and not still_open, shortfall, details, gaps=gaps, excuses=excuses)
        if cell.passed:
            return cell
        patterns = _patterns(cell, outcomes) if verdict is Verdict.PARTIAL else ()
        ways_out = tuple(self._ways_out(units, gpu, verdict, still_open))
        if shortfall is Shortfall.NO_KPACK:
            ways_out = (Suggestion(Remedy.INSTALL_KPACK, gpu.name), *ways_out)
        return replace(cell, ways_out=ways_out, patterns=patterns)

    def _by_targets(self, unit: Unit, gpu: Gpu) -> Verdict:
        return judge(unit.targets, gpu, self.profile, unit.compressed)

    def _outcome(self, unit: Unit, gpu: Gpu) -> _Outcome:
        outcome = self._with_kernels(unit, gpu)
        is_lacking = outcome.verdict.badness > Verdict.UNCERTAIN.badness
        inputs = [unit] if unit.is_unlinked and not is_lacking else unit.inputs if is_lacking else []
        of_inputs = {self._with_kernels(each, gpu).verdict for each in inputs}
        if not of_inputs or any(verdict.badness > Verdict.UNCERTAIN.badness for verdict in of_inputs):
            return outcome
        # A driver links PTX when it must. Whether it also links cubins is not documented.
        return replace(
            outcome, verdict=Verdict.JIT if of_inputs == {Verdict.JIT} else Verdict.UNCERTAIN, cause=Shortfall.UNLINKED
        )

    def _with_kernels(self, unit: Unit, gpu: Gpu) -> _Outcome:
        verdict = self._by_targets(unit, gpu)
        if verdict is Verdict.NOT_COVERED:
            return _Outcome(unit, verdict)
        picks = loadable(unit.targets, gpu, self.profile)
        if not any(target.is_readable for target in picks):
            return _Outcome(unit, verdict, Shortfall.UNREAD_ENTRY)
        found = [unit.kernels(target) for target in picks if target.is_readable] if unit.expected else []
        lacking = [frozenset() if names is None else unit.expected - names for names in found]
        if not any(lacking):
            return _Outcome(unit, verdict)
        if everywhere := frozenset.intersection(*lacking):
            return _Outcome(unit, Verdict.PARTIAL, Shortfall.SOME_KERNELS, everywhere)
        return _Outcome(unit, Verdict.UNCERTAIN, Shortfall.SOME_KERNELS_PERHAPS, frozenset().union(*lacking))

    def _gaps(self, path: str, gpu: Gpu, failing: Sequence[_Outcome], shipped: ShippedGaps) -> Iterator[Gap]:
        # Those that the baseline knows by their kernels come first, and the others share what is left of its count.
        counted: Counter[Verdict] = Counter()
        gaps = {}
        for position, outcome in sorted(enumerate(failing), key=lambda pair: not pair[1].kernels):
            unit, kernels, verdict = outcome.unit, outcome.kernels, outcome.verdict
            excuses, left = self.known_gaps.excusing(path, gpu, unit, kernels)
            if (left or not excuses) and verdict not in DOUBTS:
                more, left = shipped.excusing(unit, left)
                excuses += more
            if left or not excuses:
                is_recorded = self.recorded and self.recorded.covers(path, gpu, verdict, left, counted[verdict] + 1)
                counted[verdict] += bool(is_recorded)
                excuses = (*excuses, BY_BASELINE) if is_recorded else ()
            gaps[position] = Gap(unit.number, verdict, unit.targets, kernels, excuses)
        return (gaps[position] for position in range(len(failing)))

    def _ways_out(
        self, units: list[Unit], gpu: Gpu, verdict: Verdict, failing: Sequence[_Outcome]
    ) -> Iterator[Suggestion]:
        def would_do(targets: frozenset[Target], unit: Unit) -> bool:
            return judge(targets, gpu, self.profile).badness < self._by_targets(unit, gpu).badness

        helpful = [[name for name, targets in o.unit.absent.items() if would_do(targets, o.unit)] for o in failing]
        if any(helpful):
            # A code object may be in several families. The GPU's own helps with the most containers.
            names = [name for names in helpful for name in names]
            own = [name for name in names if name.endswith(gpu.tag)]
            yield Suggestion(Remedy.INSTALL, max(own or names, key=names.count))
        causes = {outcome.cause for outcome, names in zip(failing, helpful, strict=True) if not names}
        if causes & {None, Shortfall.UNREAD_ENTRY} or not failing:
            yield Suggestion(Remedy.BUILD_CODE, build_flag(gpu))
        if Shortfall.UNLINKED in causes:
            yield Suggestion(Remedy.LINK, build_flag(gpu))
        if causes & {Shortfall.SOME_KERNELS, Shortfall.SOME_KERNELS_PERHAPS}:
            yield Suggestion(Remedy.BUILD_KERNELS, gpu.name)
        if units:
            yield from poses(gpu, lambda other: all(self._outcome(u, other).verdict in self._allowed for u in units))
        if verdict in DOUBTS:
            yield Suggestion(Remedy.ALLOW, verdict.value)


def poses(gpu: Gpu, works: Callable[[Gpu], bool]) -> list[Suggestion]:
    return [Suggestion(Remedy.POSE_AS_ANOTHER, setting) for other, setting in workarounds(gpu) if works(other)]


def _patterns(cell: Cell, outcomes: Sequence[_Outcome]) -> tuple[str, ...]:
    missing = frozenset(cell.missing_kernels)
    return kernel_patterns(missing, (name for o in outcomes for name in o.unit.expected if name not in missing))


def _shortfall(
    outcomes: Sequence[_Outcome], verdict: Verdict, covered: int, kpack: KpackReference | None
) -> tuple[Shortfall | None, Mapping[str, object]]:
    empty = sum(not outcome.unit.all_targets for outcome in outcomes)
    if kpack and covered < len(outcomes):
        counts = {"covered": covered, "containers": len(outcomes), "paths": " or ".join(kpack.search_paths)}
        return Shortfall.SOME_KPACKS if covered else Shortfall.NO_KPACK, counts
    if verdict is Verdict.NOT_COVERED:
        if present := frozenset().union(*(outcome.unit.targets for outcome in outcomes)):
            return Shortfall.OTHER_TARGETS, {"targets": " ".join(target_ids(present))}
        return Shortfall.EMPTIED if outcomes and empty == len(outcomes) else Shortfall.NO_PACKS, {}
    if covered < len(outcomes):
        # A pruning that has kept the GPU's own code has taken nothing that it could use.
        was_kept = any(outcome.verdict is Verdict.NATIVE for outcome in outcomes)
        with_empty = Shortfall.SOME_CONTAINERS_AND_OTHERS if was_kept else Shortfall.SOME_CONTAINERS_AND_EMPTY_ONES
        shortfall = with_empty if empty else Shortfall.SOME_CONTAINERS
        return shortfall, {"covered": covered, "containers": len(outcomes), "empty": empty}
    worst = [outcome for outcome in outcomes if outcome.verdict is verdict]
    cause = next((outcome.cause for outcome in worst if outcome.cause), DOUBTS.get(verdict))
    lacking = frozenset().union(*(outcome.lacking for outcome in worst))
    return cause, {"kernels": plural(len(lacking), "kernel"), "verdict": verdict.value}
