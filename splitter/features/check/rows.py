"""Which GPUs are held against which files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from splitter.base.choices import Verdict
from splitter.base.findings import Finding, FindingKind
from splitter.config.settings import Config
from splitter.coverage.data_entries import DataNeed
from splitter.coverage.data_sets import DataSet, absent_set, data_sets, judge_data
from splitter.coverage.judge import Judge
from splitter.coverage.stand_ins import stand_in_groups
from splitter.coverage.subjects import Subject
from splitter.features.check.coverage import Expectation, Row, RowKind
from splitter.features.check.expectation import from_list, from_targets
from splitter.formats.registry import format_of
from splitter.gpu.devices import Gpu, gpus_named_by
from splitter.gpu.lists import GpuList
from splitter.gpu.picks import candidates, fits
from splitter.gpu.targets import Target, Vendor, target_ids


class Matrix:
    """Makes the rows of one subject at a time. What depends on all of them is worked out once."""

    def __init__(self, subjects: Sequence[Subject], config: Config) -> None:
        self._config = config
        self._found = from_targets(subjects)
        self._data = [entry for subject in subjects for entry in subject.data]
        self._vendors = {gpu.vendor for entry in self._data for gpu in entry.data.gpus}
        self._vendors.update(*(file.vendors for subject in subjects for file in subject.files))

    def listed(self, subject: Subject) -> tuple[GpuList, str] | None:
        """The GPUs that the settings or else the package's metadata list, and where they do."""
        if gpus := subject.settings.gpus:
            return gpus, "--gpu" if self._config.flags.gpus else str(self._config.origin)
        return format_of(subject.package).declared_gpus(subject.package)

    def expectation(self, subject: Subject) -> Expectation:
        listed = self.listed(subject)
        return from_list(subject.name, *listed) if listed else replace(self._found, name=subject.name)

    def unmet_needs(self, subject: Subject) -> list[DataNeed]:
        """A setting that excludes the data files says that they are there."""
        excluded = {name for path in subject.excluded for name in path.split("/")}
        return [n for n in subject.data_needs if n.directory not in excluded and not n.is_met_by(self._data)]

    def data_sets(self, subject: Subject) -> list[DataSet]:
        """A lone file comes without its data, and a package may leave that to another."""
        is_whole = not subject.package.bare and not subject.package.identity
        return data_sets(subject) + [absent_set(need) for need in self.unmet_needs(subject) if is_whole]

    def rows(self, subject: Subject, expected: Expectation, judge: Judge) -> Iterator[Row]:
        package = subject.name if subject.split or subject.package.name else None
        with_code = set()
        for group in stand_in_groups(subject.files):
            gpus = self._held_against(expected, group.vendors, group.targets)
            cells = tuple(judge.file(group.file_for(gpu), gpu, gpu in expected.by_jit) for gpu in gpus)
            with_code |= {cell.gpu for cell in cells if cell.verdict is not Verdict.NOT_COVERED}
            count = max(len(file.units) for file in group.files)
            yield Row(package, group.path, RowKind.FILE, count, cells, group.files[0].is_loose)
        for data in self.data_sets(subject):
            gpus = self._held_against(expected, data.vendors, data.targets)
            cells = tuple(judge_data(judge, data, gpu, gpu in with_code, gpu in expected.by_jit) for gpu in gpus)
            yield Row(package, data.path, RowKind.DATA, len(data.entries), cells)

    def _held_against(self, expected: Expectation, vendors: set[Vendor], targets: frozenset[Target]) -> list[Gpu]:
        """Not the other vendor's GPUs, unless the inputs have nothing for those."""
        return [
            gpu
            for gpu in expected.gpus
            if (gpu.vendor in vendors or gpu.vendor not in self._vendors)
            and (gpu not in expected.implied or expected.implied[gpu] & targets)
        ]


def unasked_findings(subject: Subject, gpus: Sequence[Gpu]) -> Iterator[Finding]:
    """The code and data that none of the GPUs has any use for, which `--exact` reports."""
    tags = {gpu.tag for gpu in gpus}
    for file in subject.files:
        wanted: set[Target] = {t for t in file.targets if any(gpu.tag in tags for gpu in gpus_named_by(t))}
        for targets in {unit.all_targets for unit in file.units}:
            wanted.update(target for gpu in gpus for target in candidates(targets, gpu) if fits([target], gpu))
        if extra := file.targets - wanted:
            yield Finding(FindingKind.EXACT, file.path, f"nobody asked for {' '.join(target_ids(extra))}")
    for data in data_sets(subject):
        unasked = (entry for entry in data.entries if tags.isdisjoint(gpu.tag for gpu in entry.data.gpus))
        if labels := sorted({entry.data.label or entry.path for entry in unasked}):
            yield Finding(FindingKind.EXACT, data.path, f"nobody asked for {' '.join(labels)}")
