"""Holding packages to all that `check` asks of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from splitter.base.choices import Verdict
from splitter.base.findings import Finding, FindingKind
from splitter.base.output import Scratch
from splitter.base.text import plural
from splitter.config.settings import Budget, Config
from splitter.features.check.baseline import Baseline, kernels_for, losses, read_baseline
from splitter.features.check.coverage import Coverage, Expectation, Row, gpus_in
from splitter.features.check.judge import Judge, stands_for
from splitter.features.check.rows import Matrix, unasked_findings
from splitter.features.check.sizes import Headroom, Size, budget_findings, by_baseline_key, headroom_of, sizes_of
from splitter.features.check.subjects import Subject, read_subjects
from splitter.features.verify.claims import claim_findings, pick_findings
from splitter.formats.registry import format_of, is_loader
from splitter.gpu.devices import Gpu
from splitter.package import Package
from splitter.store.split_set import SplitPackage, SplitSet


@dataclass(frozen=True)
class CheckOptions:
    config: Config
    baseline: Path | None = None
    make_baseline: bool = False
    with_sizes: bool = False


def coverage_of(packages: Sequence[Package], options: CheckOptions, scratch: Scratch) -> Coverage:
    before = read_baseline(options.baseline) if options.baseline else None
    findings: list[Finding] = []
    subjects = read_subjects(SplitSet(packages), options.config, scratch, findings)
    return _Checker(subjects, findings, options, before).check()


class _Checker:
    def __init__(
        self, subjects: Sequence[Subject], findings: list[Finding], options: CheckOptions, before: Baseline | None
    ) -> None:
        self._given, self._findings, self._options, self._before = subjects, findings, options, before
        self._subjects = [subject for subject in subjects if subject.has_code]
        self._matrix = Matrix(self._subjects, options.config)
        self._expectations: list[Expectation] = []
        self._rows: list[Row] = []
        self._warnings: list[str] = []
        self._headroom: list[Headroom] = []
        self._sizes: list[tuple[Size, ...]] = []

    def check(self) -> Coverage:
        options = self._options
        for subject in self._given:
            if subject.split:
                self._findings += _split_findings(subject, subject.split)
            if not subject.has_code:
                self._note_lack_of_code(subject)
        for subject in self._subjects:
            self._check_gpus(subject)
            self._check_headroom(subject)
        if options.with_sizes or options.make_baseline or any(subject.settings.budgets for subject in self._subjects):
            self._check_sizes()
        if self._before:
            self._findings += losses(self._before, self._baseline(list(self._before.verdicts)), str(options.baseline))
        return Coverage(
            names=tuple(subject.name for subject in self._subjects),
            expectations=tuple(dict.fromkeys(self._expectations)),
            rows=tuple(self._rows),
            findings=tuple(self._findings),
            warnings=(*self._warnings, *self._stale_gaps()),
            headroom=tuple(self._headroom),
            sizes=tuple(self._sizes),
            baseline=self._baseline(gpus_in(self._rows)) if options.make_baseline else None,
        )

    def _note_lack_of_code(self, subject: Subject) -> None:
        if not self._subjects:
            self._findings.append(Finding(FindingKind.NO_CODE, subject.package.origin, "no GPU code found"))
        elif not is_loader(subject.package):
            self._warnings.append(f"{subject.name} has no GPU code")

    def _check_gpus(self, subject: Subject) -> None:
        expected = self._matrix.expectation(subject)
        self._expectations.append(expected)
        for row in self._matrix.rows(subject, expected.gpus, Judge(subject.settings, with_kernels=True)):
            self._rows.append(row)
            if not row.cells and not expected.source:
                message = "its targets name no GPU; give a list with --gpu"
                self._findings.append(Finding(FindingKind.NO_GPUS, row.path, message))
        if subject.settings.exact:
            self._findings += unasked_findings(subject, expected.gpus)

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

    def _baseline(self, gpus: Sequence[Gpu]) -> Baseline:
        rows = (row for subject in self._subjects for row in self._matrix.rows(subject, gpus, Judge(subject.settings)))
        cells = [cell for row in rows for cell in row.cells]
        verdicts = {
            gpu: max((c.verdict for c in cells if c.gpu == gpu), key=lambda v: v.badness, default=Verdict.NOT_COVERED)
            for gpu in gpus
        }
        sizes = by_baseline_key([size for sizes in self._sizes for size in sizes])
        return Baseline(verdicts, {gpu: kernels_for(self._subjects, gpu) for gpu in gpus}, sizes)

    def _stale_gaps(self) -> Iterator[str]:
        used = {excuse for row in self._rows for cell in row.cells for excuse in cell.excuses}
        gpus = gpus_in(self._rows)
        for gap in dict.fromkeys(gap for subject in self._subjects for gap in subject.settings.known_gaps):
            # An entry for GPUs that were not asked about may well be needed in another run.
            in_scope = all(any(stands_for(listed, gpu) for gpu in gpus) for listed in gap.gpus)
            if gap not in used and in_scope:
                yield f"{gap.name} is no longer needed ({gap.reason})"


def _split_findings(subject: Subject, split: SplitPackage) -> Iterator[Finding]:
    yield from claim_findings(split)
    if split.is_packaged:
        yield from format_of(split.common).relation_findings(split)
    for file in subject.files:
        if file.split and file.split.record:
            yield from pick_findings(file.path, file.split, file.split.record.containers, split.claims)
