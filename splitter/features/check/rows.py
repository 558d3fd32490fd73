"""Which GPUs are held against which files."""

from collections.abc import Iterator, Sequence

from splitter.base.choices import Verdict
from splitter.base.findings import Finding, FindingKind
from splitter.config.settings import Config
from splitter.features.check.coverage import Expectation, Row, RowKind
from splitter.features.check.judge import Judge, data_sets, gpus_found
from splitter.features.check.subjects import Subject
from splitter.formats.registry import format_of
from splitter.gpu.devices import Gpu, gpus_named_by
from splitter.gpu.picks import candidates, fits
from splitter.gpu.targets import Target, target_ids
from splitter.gpu.verdicts import same_vendor


class Matrix:
    """Makes the rows of one subject at a time. What depends on all of them is worked out once."""

    def __init__(self, subjects: Sequence[Subject], config: Config) -> None:
        self._config = config
        self._gpus_found = tuple(gpus_found(subjects))
        self._targets = {target for subject in subjects for file in subject.files for target in file.targets}
        self._data_vendors = {type(gpu) for subject in subjects for entry in subject.data for gpu in entry.data.gpus}

    def expectation(self, subject: Subject) -> Expectation:
        """By the settings, or else the package's metadata, or else the targets of all the inputs."""
        if gpus := subject.settings.gpus:
            return Expectation(subject.name, gpus, "--gpu" if self._config.flags.gpus else self._config.origin)
        if declared := format_of(subject.package).declared_gpus(subject.package):
            listed, source = declared
            return Expectation(subject.name, tuple(listed), source)
        return Expectation(subject.name, self._gpus_found, None)

    def rows(self, subject: Subject, gpus: Sequence[Gpu], judge: Judge) -> Iterator[Row]:
        """A GPU is not held against the other vendor's files, unless the inputs have nothing for its own."""
        orphans = set(filter(self._has_nothing_for_vendor_of, gpus))
        package = subject.name if subject.split or subject.package.name else None
        with_code = set()
        for file in subject.files:
            targets = file.targets
            relevant = (g for g in gpus if g in orphans or not targets or any(same_vendor(t, g) for t in targets))
            cells = tuple(judge.file(file, gpu) for gpu in relevant)
            with_code |= {cell.gpu for cell in cells if cell.verdict is not Verdict.NOT_COVERED}
            yield Row(package, file.path, RowKind.FILE, len(file.units), cells)
        for data in data_sets(subject):
            vendors = {type(gpu) for entry in data.entries for gpu in entry.data.gpus}
            cells = tuple(judge.data(data, g, g in with_code) for g in gpus if g in orphans or type(g) in vendors)
            yield Row(package, data.path, RowKind.DATA, len(data.entries), cells)

    def _has_nothing_for_vendor_of(self, gpu: Gpu) -> bool:
        return type(gpu) not in self._data_vendors and not any(same_vendor(target, gpu) for target in self._targets)


def unasked_findings(subject: Subject, gpus: Sequence[Gpu]) -> Iterator[Finding]:
    """For `--exact`: the code and data that none of the GPUs has any use for."""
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
