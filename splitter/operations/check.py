"""`archsplit check`: will this run on these GPUs?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from splitter.base.choices import Verdict
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.output import Scratch
from splitter.base.text import plural
from splitter.deb.control import ROCM_GPUS_FIELD
from splitter.deb.loader_package import LOADER_PACKAGE
from splitter.deb.package import Package
from splitter.gpu.devices import Gpu, gpus_named_by, in_order, parse_gpus
from splitter.gpu.picks import candidates, fits
from splitter.gpu.targets import Target
from splitter.gpu.verdicts import same_vendor
from splitter.plan import split_rules
from splitter.plan.baseline import Baseline, kernels_for, losses, read_baseline
from splitter.plan.coverage import Cell, Judge, data_sets, gpus_found, stands_for
from splitter.plan.settings import Budget, Config
from splitter.plan.sizes import Headroom, Size, budget_findings, headroom_of, size_key, sizes_of
from splitter.scan.split_package import Finding
from splitter.scan.subjects import Subject, read_subjects


@dataclass(frozen=True)
class Row:
    package: str | None
    path: str
    # "file" or "data"
    kind: str
    # The number of containers, or of data files.
    count: int
    cells: list[Cell]


@dataclass
class CheckResult:
    subjects: list[Subject]
    rows: list[Row] = field(default_factory=list)
    # For each subject's name: its expected GPUs, and where that list came from.
    expected: dict[str, tuple[list[Gpu], str]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    headroom: list[Headroom] = field(default_factory=list)
    # Both only if they were asked for or needed.
    sizes: list[list[Size]] = field(default_factory=list)
    baseline: Baseline | None = None

    @property
    def gpus(self) -> list[Gpu]:
        return in_order(cell.gpu for row in self.rows for cell in row.cells)

    @property
    def failures(self) -> list[tuple[Row, Cell]]:
        return [(row, cell) for row in self.rows for cell in row.cells if not cell.passed]

    @property
    def passed(self) -> bool:
        return not self.findings and not self.failures


@dataclass(frozen=True)
class CheckOptions:
    config: Config
    baseline: Path | None = None
    make_baseline: bool = False
    with_sizes: bool = False


def check(packages: list[Package], options: CheckOptions, scratch: Scratch) -> CheckResult:
    """The result reads kernel names on demand, so it is good only while `scratch` is."""
    config = options.config
    before = read_baseline(options.baseline) if options.baseline else None
    findings: list[Finding] = []
    subjects = read_subjects(
        packages, lambda n: (config.for_package(n).data, config.for_package(n).excludes), scratch, findings
    )
    result = CheckResult([subject for subject in subjects if subject.files or subject.data], findings=findings)
    for subject in subjects:
        if subject.split:
            findings += _split_findings(subject)
        if subject.files or subject.data:
            continue
        if result.subjects:
            result.warnings += [f"{subject.name} has no GPU code"] * (subject.name != LOADER_PACKAGE)
        else:
            findings.append(Finding("no-code", subject.package.origin, "no GPU code found"))

    for subject in result.subjects:
        _check_subject(subject, result, config)
    budgets = {budget for subject in result.subjects for budget in config.for_package(subject.name).budgets}
    if budgets or options.with_sizes or options.make_baseline:
        _check_sizes(result, config, before, scratch)
    if options.make_baseline:
        result.baseline = _baseline(result, config, result.gpus)
    if before:
        findings += losses(before, _baseline(result, config, list(before.verdicts)), str(options.baseline))
    result.warnings += _stale_gaps(result, config)
    return result


def _split_findings(subject: Subject) -> Iterator[Finding]:
    assert subject.split
    yield from split_rules.claim_findings(subject.split)
    yield from split_rules.relation_findings(subject.split)
    for file in subject.files:
        if file.split and file.split.record:
            yield from split_rules.pick_findings(
                file.path, file.split, file.split.record.containers, subject.split.claims()
            )


def _expected(subject: Subject, subjects: Sequence[Subject], config: Config) -> tuple[list[Gpu], str]:
    if gpus := config.for_package(subject.name).gpus:
        return list(gpus), "--gpu" if config.flags.gpus else str(config.origin)
    try:
        if listed := parse_gpus([subject.package.fields.get(ROCM_GPUS_FIELD, "")]):
            return listed, ROCM_GPUS_FIELD
    except ArchsplitError as error:
        raise BadInputError(
            subject.package.origin, f"{ROCM_GPUS_FIELD}: {error}", "name the GPUs with --gpu"
        ) from error
    return gpus_found(subjects), "the targets found"


def _check_subject(subject: Subject, result: CheckResult, config: Config) -> None:
    settings = config.for_package(subject.name)
    gpus, source = result.expected[subject.name] = _expected(subject, result.subjects, config)
    rows = list(_rows(subject, gpus, result.subjects, Judge(settings)))
    result.rows += rows
    for row in rows:
        if not row.cells and source == "the targets found":
            result.findings.append(Finding("no-gpus", row.path, "its targets name no GPU; give a list with --gpu"))
    if settings.exact:
        result.findings += _unasked(subject, gpus)
    for headroom in filter(None, map(headroom_of, subject.files)):
        result.headroom.append(headroom)
        if headroom.spare_targets is not None and headroom.spare_targets < (settings.spare_targets or 0):
            message = f"only {plural(headroom.spare_targets, 'more target')} would fit below 2 GiB"
            result.findings.append(Finding("headroom", headroom.path, message))


def _rows(subject: Subject, gpus: Sequence[Gpu], subjects: Sequence[Subject], judge: Judge) -> Iterator[Row]:
    """A GPU is not held against the other vendor's files, unless the inputs have nothing for its own."""
    targets = {target for other in subjects for file in other.files for target in file.targets}
    data_vendors = {type(gpu) for other in subjects for entry in other.data for gpu in entry.data.gpus}
    orphans = {gpu for gpu in gpus if type(gpu) not in data_vendors and not any(same_vendor(t, gpu) for t in targets)}
    package = subject.name if subject.split or subject.package.name else None
    with_code = set()
    for file in subject.files:
        relevant = [g for g in gpus if g in orphans or not file.targets or any(same_vendor(t, g) for t in file.targets)]
        cells = [judge.file(file, gpu) for gpu in relevant]
        with_code |= {cell.gpu for cell in cells if cell.verdict is not Verdict.NOT_COVERED}
        yield Row(package, file.path, "file", len(file.units), cells)
    for data in data_sets(subject):
        vendors = {type(gpu) for entry in data.entries for gpu in entry.data.gpus}
        cells = [judge.data(data, gpu, gpu in with_code) for gpu in gpus if gpu in orphans or type(gpu) in vendors]
        yield Row(package, data.path, "data", len(data.entries), cells)


def _unasked(subject: Subject, gpus: Sequence[Gpu]) -> Iterator[Finding]:
    tags = {gpu.tag for gpu in gpus}
    for file in subject.files:
        wanted: set[Target] = {t for t in file.targets if any(gpu.tag in tags for gpu in gpus_named_by(t))}
        for targets in {unit.all_targets for unit in file.units}:
            wanted.update(target for gpu in gpus for target in candidates(targets, gpu) if fits([target], gpu))
        if extra := sorted(file.targets - wanted, key=lambda target: target.order):
            yield Finding("exact", file.path, f"nobody asked for {' '.join(target.id for target in extra)}")
    for data in data_sets(subject):
        if labels := sorted(
            {e.data.label or e.path for e in data.entries if not tags & {gpu.tag for gpu in e.data.gpus}}
        ):
            yield Finding("exact", data.path, f"nobody asked for {' '.join(labels)}")


def _check_sizes(result: CheckResult, config: Config, before: Baseline | None, scratch: Scratch) -> None:
    used: set[Budget] = set()
    budgets: dict[Budget, None] = {}
    for subject in result.subjects:
        settings = config.for_package(subject.name)
        result.sizes.append(sizes_of(subject, settings, scratch))
        result.findings += budget_findings(result.sizes[-1], settings.budgets, before.sizes if before else {}, used)
        budgets |= dict.fromkeys(settings.budgets)
    for budget in budgets:
        if budget not in used:
            result.warnings.append(f"the budget for '{budget.pattern}' matches no package or family")
        elif budget.growth is not None and not before:
            result.warnings.append(f"the budget for '{budget.pattern}' is a growth, and needs --baseline")


def _baseline(result: CheckResult, config: Config, gpus: Sequence[Gpu]) -> Baseline:
    cells = [
        cell
        for subject in result.subjects
        for row in _rows(subject, gpus, result.subjects, Judge(config.for_package(subject.name)))
        for cell in row.cells
    ]
    verdicts = {
        gpu: max((c.verdict for c in cells if c.gpu == gpu), key=lambda v: v.badness, default=Verdict.NOT_COVERED)
        for gpu in gpus
    }
    sizes = {size_key(size): size.installed for rows in result.sizes for size in rows}
    return Baseline(verdicts, {gpu: kernels_for(result.subjects, gpu) for gpu in gpus}, sizes)


def _stale_gaps(result: CheckResult, config: Config) -> Iterator[str]:
    used = {excuse for row in result.rows for cell in row.cells for excuse in cell.excuses}
    known = dict.fromkeys(gap for subject in result.subjects for gap in config.for_package(subject.name).known_gaps)
    for gap in known:
        # An entry for GPUs that were not asked about may well be needed in another run.
        in_scope = all(any(stands_for(listed, gpu) for gpu in result.gpus) for listed in gap.gpus)
        if gap not in used and in_scope:
            yield f"{gap.name} is no longer needed ({gap.reason})"
