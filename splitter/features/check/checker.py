"""Holding packages to all that `check` asks of them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from splitter.base.choices import Verdict
from splitter.base.findings import Finding, FindingKind, damage_from
from splitter.base.session import Session
from splitter.base.text import plural, some
from splitter.config.settings import Budget, Config
from splitter.coverage.judge import Judge
from splitter.coverage.known_gaps import KnownGaps, RecordedGaps
from splitter.coverage.names import file_key
from splitter.coverage.requests import unmet_requests
from splitter.coverage.subjects import Subject, read_subjects
from splitter.features.check import remarks
from splitter.features.check.baseline import kernels_by_gpu, losses, recorded_gaps
from splitter.features.check.baseline_file import Baseline, read_baseline
from splitter.features.check.coverage import Coverage, Expectation, Row, gpus_in
from splitter.features.check.rows import Matrix, unasked_findings
from splitter.features.check.sizes import Headroom, Size, budget_findings, by_baseline_key, headroom_of, sizes_of
from splitter.features.verify.claims import claim_findings, pick_findings
from splitter.formats.registry import is_loader, packaging_of
from splitter.gpu.devices import Gpu
from splitter.package import Package
from splitter.store.split_set import SplitPackage, SplitSet


@dataclass(frozen=True)
class CheckOptions:
    config: Config
    baseline: Path | None = None
    only_regressions: bool = False
    make_baseline: bool = False
    with_sizes: bool = False


def coverage_of(packages: Sequence[Package], options: CheckOptions, session: Session) -> Coverage:
    before = read_baseline(options.baseline) if options.baseline else None
    findings: list[Finding] = []
    subjects = read_subjects(SplitSet(packages), options.config, session, findings)
    return _Checker(subjects, findings, options, before).check()


class _Checker:
    def __init__(
        self, subjects: Sequence[Subject], findings: list[Finding], options: CheckOptions, before: Baseline | None
    ) -> None:
        self._given, self._findings, self._options, self._before = subjects, findings, options, before
        self._subjects = [subject for subject in subjects if subject.has_code]
        self._matrix = Matrix(self._subjects, options.config)
        self._recorded = before.gaps if before and options.only_regressions else None
        self._used_gaps: set[str] = set()
        self._expectations: list[Expectation] = []
        self._rows: list[Row] = []
        self._warnings: list[str] = []
        self._headroom: list[Headroom] = []
        self._sizes: list[tuple[Size, ...]] = []

    def check(self) -> Coverage:
        options = self._options
        self._warnings += options.config.unused_tables(subject.name for subject in self._given)
        for subject in self._given:
            if subject.split:
                self._findings += _split_findings(subject, subject.split)
            self._note_unread(subject)
            if subject.for_intel:
                self._warnings.append(f"the code for Intel's GPUs is not checked: {some(subject.for_intel, 3)}")
            if not subject.has_code and not subject.has_reached_kpacks:
                self._note_lack_of_code(subject)
        for subject in self._subjects:
            self._check_gpus(subject)
            self._check_headroom(subject)
            self._note_damage(subject)
        for subject in self._given:
            self._note_absent_data(subject)
        if options.with_sizes or options.make_baseline or any(subject.settings.budgets for subject in self._subjects):
            self._check_sizes()
        if self._before:
            now = self._baseline(list(self._before.verdicts), RecordedGaps())
            self._findings += losses(self._before, now, str(options.baseline))
        if self._recorded and self._recorded.worst is not None:
            self._warnings.append(f"{options.baseline} has only each GPU's worst verdict; a new baseline has each gap")
        gaps = recorded_gaps(self._rows, self._given) if options.make_baseline else None
        return Coverage(
            names=tuple(subject.name for subject in self._subjects),
            expectations=tuple(dict.fromkeys(self._expectations)),
            rows=tuple(self._rows),
            findings=tuple(self._findings),
            warnings=(*self._warnings, *remarks.stale_gaps(self._given, self._rows, self._used_gaps)),
            headroom=tuple(self._headroom),
            sizes=tuple(self._sizes),
            baseline=self._baseline(gpus_in(self._rows), gaps) if gaps else None,
        )

    def _note_lack_of_code(self, subject: Subject) -> None:
        if subject.unread and (self._subjects or not all(each.is_link for each in subject.unread)):
            return
        if not self._subjects:
            message = "no GPU code was read" if subject.unread or subject.for_intel else "no GPU code found"
            self._findings.append(Finding(FindingKind.NO_CODE, subject.package.origin, message))
        elif not is_loader(subject.package) and not subject.for_intel:
            self._warnings.append(f"{subject.name} has no GPU code")

    def _note_unread(self, subject: Subject) -> None:
        known = KnownGaps(subject.settings.known_gaps)
        for each in subject.unread:
            excuses = () if each.is_link else known.excusing(each.path, None)[0]
            self._used_gaps.update(excuse.name for excuse in excuses)
            if each.is_link or excuses or (self._recorded and file_key(each.path) in self._recorded.unread):
                self._warnings.append(f"{each.path} is not read: {each.cause}")
            else:
                self._findings.append(Finding(FindingKind.UNREAD, each.path, f"not read: {each.cause}"))

    def _note_damage(self, subject: Subject) -> None:
        """What showed only when the kernels were read."""
        units = (each for file in subject.files for unit in file.units for each in (unit, *unit.inputs))
        self._findings += dict.fromkeys(damage_from(unit.damage) for unit in units if unit.damage)

    def _check_gpus(self, subject: Subject) -> None:
        expected = self._matrix.expectation(subject)
        self._expectations.append(expected)
        rows = list(self._matrix.rows(subject, expected, Judge(subject.settings, self._recorded)))
        self._rows += rows
        # Pruning for one vendor empties the other's files, and that is no fault while some GPU is left.
        emptied = {f.path for f in subject.files if not f.targets and expected.gpus and not f.inventory.kpack}
        for row in (row for row in rows if not row.cells and not expected.source and row.count):
            if row.path not in emptied:
                message = "its targets name no GPU; give a list with --gpu"
                self._findings.append(Finding(FindingKind.NO_GPUS, row.path, message))
        if subject.settings.exact:
            self._findings += unasked_findings(subject, expected.gpus)
        listed, _ = self._matrix.listed(subject) or (None, "")
        self._warnings += remarks.unchecked_members(subject, listed, expected)
        self._warnings += remarks.unknown_gpus(subject, listed)
        for unmet in unmet_requests(subject, listed) if listed else ():
            if unmet.is_everywhere or subject.settings.exact:
                self._findings.append(Finding(FindingKind.REQUEST, unmet.path, f"it {unmet.message}"))
            else:
                self._warnings.append(f"{unmet.path} {unmet.message}")
        self._warnings += remarks.uneven_code_files(subject, expected)

    def _note_absent_data(self, subject: Subject) -> None:
        """Where no row says so."""
        in_rows = {row.path for row in self._rows if not row.count and row.cells}
        for need in (need for need in self._matrix.unmet_needs(subject) if need.path not in in_rows):
            self._warnings.append(f"{need.library} opens {need.rule} data files, and the inputs have none for it")

    def _check_headroom(self, subject: Subject) -> None:
        for headroom in filter(None, map(headroom_of, subject.files)):
            self._headroom.append(headroom)
            if headroom.spare_targets is not None and headroom.spare_targets < (subject.settings.spare_targets or 0):
                message = f"only {plural(headroom.spare_targets, 'more target')} would fit below 2 GiB"
                self._findings.append(Finding(FindingKind.HEADROOM, headroom.path, message))

    def _check_sizes(self) -> None:
        used: set[Budget] = set()
        earlier = self._before.sizes if self._before else {}
        for subject in self._subjects:
            self._sizes.append(sizes_of(subject))
            self._findings += budget_findings(self._sizes[-1], subject.settings.budgets, earlier, used)
        for budget in dict.fromkeys(budget for subject in self._subjects for budget in subject.settings.budgets):
            if budget not in used:
                self._warnings.append(f"the budget for '{budget.pattern}' matches no package or family")
            elif budget.growth is not None and not self._before:
                self._warnings.append(f"the budget for '{budget.pattern}' is a growth, and needs --baseline")

    def _baseline(self, gpus: Sequence[Gpu], gaps: RecordedGaps) -> Baseline:
        everything = Expectation("", tuple(gpus), None)
        lenient = (Judge(replace(subject.settings, allow=tuple(Verdict))) for subject in self._subjects)
        rows = map(self._matrix.rows, self._subjects, itertools.repeat(everything), lenient)
        cells = [cell for row in itertools.chain.from_iterable(rows) for cell in row.cells]
        verdicts = {
            gpu: max((c.verdict for c in cells if c.gpu == gpu), key=lambda v: v.badness, default=Verdict.NOT_COVERED)
            for gpu in gpus
        }
        sizes = by_baseline_key([size for sizes in self._sizes for size in sizes])
        return Baseline(verdicts, kernels_by_gpu(self._subjects, gpus), sizes, gaps)


def _split_findings(subject: Subject, split: SplitPackage) -> Iterator[Finding]:
    yield from claim_findings(split)
    if split.is_packaged:
        yield from packaging_of(split.common).relation_findings(split)
    for file in subject.files:
        if file.split and file.split.record:
            yield from pick_findings(file.path, file.split, file.split.record.containers, split.claims)
