"""The verdict on a set of data files, for one GPU."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from splitter.base.choices import Profile, Verdict
from splitter.config.data_rules import DataRule, directory_of_series, gpu_in, series_of
from splitter.coverage.cells import Cell, Remedy, Shortfall, Suggestion
from splitter.coverage.data_entries import DataEntry, DataNeed
from splitter.coverage.judge import BY_BASELINE, DOUBTS, Judge, poses
from splitter.coverage.names import stand_in_series
from splitter.coverage.shipped_gaps import excuses_of_directory
from splitter.coverage.subjects import Subject
from splitter.gpu import tables
from splitter.gpu.devices import AmdGpu, Gpu
from splitter.gpu.targets import Target, Vendor, target_ids
from splitter.gpu.verdicts import judge as judge_targets
from splitter.scan.evidence import KPACK, LOOSE_CODE


@dataclass(frozen=True)
class DataSet:
    """The files of one rule in one directory. There are none if a library needs them, and the inputs have none."""

    path: str
    rule: DataRule
    entries: list[DataEntry]
    needed_by: str = ""

    @property
    def vendors(self) -> set[Vendor]:
        return {gpu.vendor for entry in self.entries for gpu in entry.data.gpus} or {Vendor.AMD}

    @cached_property
    def targets(self) -> frozenset[Target]:
        return frozenset().union(*(entry.unit.targets for entry in self.entries if entry.unit))

    def owned_by(self, gpu: Gpu) -> list[DataEntry]:
        """The GPU's files, with those that it borrows."""
        return self._by_tag.get(gpu.tag, [])

    @cached_property
    def series(self) -> dict[str, str]:
        """By path."""
        return {entry.path: stand_in_series(entry.path) for entry in self.entries}

    @cached_property
    def _by_tag(self) -> dict[str, list[DataEntry]]:
        by_tag = defaultdict(list)
        for entry in self.entries:
            for tag in {gpu.tag for gpu in (*entry.data.gpus, *entry.data.borrowers)}:
                by_tag[tag].append(entry)
        return by_tag


def data_sets(subject: Subject) -> list[DataSet]:
    grouped: dict[tuple[str, str], list[DataEntry]] = defaultdict(list)
    plain = _plain_directories(subject.data)
    for entry in subject.data:
        grouped[_set_path(entry, plain), entry.data.rule.name].append(entry)
    return [DataSet(path, entries[0].data.rule, entries) for (path, _), entries in sorted(grouped.items())]


def _plain_directories(entries: list[DataEntry]) -> set[str]:
    """Those that name a GPU and are not that GPU's own, since they hold files that are named for others."""
    plain = set()
    for entry in entries:
        word, directory = _gpu_word(entry.path), posixpath.dirname(entry.path)
        while gpu_in(directory):
            if _gpu_word(directory) != word:
                plain.add(directory)
            directory = posixpath.dirname(directory)
    return plain


def _gpu_word(path: str) -> str:
    """The GPU that the path names last, however it is spelt."""
    return re.sub(r"^(?:sm[_-]?|compute_)([0-9]+)[af]?$", r"\1", gpu_in(path) or "")


def _set_path(entry: DataEntry, plain: set[str]) -> str:
    if entry.data.rule is KPACK:
        return series_of(entry.path)
    top = posixpath.dirname(entry.path)
    while top and top not in plain:
        top = posixpath.dirname(top)
    if entry.data.rule is not LOOSE_CODE or not top:
        return f"{entry.data.directory}/"
    return posixpath.join(top, directory_of_series(entry.path.removeprefix(f"{top}/")), "")


def absent_set(need: DataNeed) -> DataSet:
    return DataSet(need.path, DataRule(need.rule, ()), [], posixpath.basename(need.library))


def judge_data(judge: Judge, data: DataSet, gpu: Gpu, code_present: bool = False, by_jit: bool = False) -> Cell:
    cell = replace(_bare_cell(data, gpu, judge.profile), code_present=code_present)
    passing = replace(cell, passed=True, ways_out=())
    if cell.verdict in judge.allowed(by_jit):
        return passing
    if data.rule.optional:
        return replace(passing, dispensable=True)
    if excuses := judge.known_gaps.excusing(data.path, gpu)[0]:
        return replace(passing, excuses=frozenset(excuses))
    if shipped := excuses_of_directory(data.path, gpu, data.targets):
        return replace(passing, excuses=frozenset(shipped))
    if judge.recorded and judge.recorded.covers(data.path, gpu, cell.verdict, frozenset([data_gap_name(cell)]), 0):
        return replace(passing, excuses=frozenset([BY_BASELINE]))
    others = poses(gpu, lambda other: _bare_cell(data, other, judge.profile).passed)
    return replace(cell, passed=False, ways_out=(*cell.ways_out, *others))


def data_gap_name(cell: Cell) -> str:
    """What a baseline knows the gap by, in place of a kernel."""
    return f"{cell.shortfall.name.lower() if cell.shortfall else ''} {cell.details.get('name', '')}".strip()


def _bare_cell(data: DataSet, gpu: Gpu, profile: Profile) -> Cell:
    """Before any allowance is made."""

    def missing(shortfall: Shortfall, way_out: Suggestion | None = None, **details: object) -> Cell:
        way_out = way_out or Suggestion(Remedy.BUILD_DATA, gpu.tag)
        return Cell(gpu, Verdict.DATA_MISSING, False, shortfall, details, (way_out,))

    if not data.entries:
        return missing(Shortfall.NO_DATA_DIRECTORY, Suggestion(Remedy.SHIP_DATA, data.path), library=data.needed_by)
    own, verdict = _own_data(data, gpu, profile)
    if not own:
        return missing(Shortfall.NO_DATA_FILE, rule=data.rule.name, gpu=gpu.tag)
    for entry in (entry for entry in own if entry.absent):
        return missing(Shortfall.DATA_FILE_ABSENT, Suggestion(Remedy.INSTALL, str(entry.absent)), name=_name(entry))
    if unusable := {_name(entry): why for entry in own if (why := entry.why_unusable())}:
        return missing(Shortfall.DATA_UNUSABLE, name=" and ".join(sorted(unusable)[:3]), why=unusable[min(unusable)])
    for pattern, matches in data.rule.essentials.items():
        if not any(matches(entry.path) for entry in own) and any(matches(entry.path) for entry in data.entries):
            return missing(Shortfall.NO_ESSENTIAL_FILE, name=pattern.replace("{gpu}", gpu.tag))
    # The files for a GPU's modes stand in for each other, and one of them must really run on it.
    series: dict[str, set[Target]] = defaultdict(set)
    for entry in own:
        series[data.series[entry.path]].update(entry.unit.targets if entry.unit else ())
    by_content = {path: judge_targets(frozenset(targets), gpu, profile) for path, targets in series.items() if targets}
    for path in (path for path, found in by_content.items() if found is Verdict.NOT_COVERED):
        name = posixpath.basename(path).replace("{gpu}", gpu.tag)
        return missing(Shortfall.DATA_FOR_OTHERS, name=name, targets=" ".join(target_ids(series[path])))
    if data.rule.code_only:
        verdict = max([verdict, *by_content.values()], key=lambda each: each.badness)
    if verdict in DOUBTS:
        return Cell(gpu, verdict, False, DOUBTS[verdict], ways_out=(Suggestion(Remedy.ALLOW, verdict.value),))
    return Cell(gpu, verdict, True)


def _name(entry: DataEntry) -> str:
    return posixpath.basename(entry.path)


def _own_data(data: DataSet, gpu: Gpu, profile: Profile) -> tuple[list[DataEntry], Verdict]:
    """The files that the library would open for this GPU, and the best verdict that they can give."""
    own, sibling = data.owned_by(gpu), tables.OVERRIDES.get(gpu.tag)
    if not own and sibling and profile is Profile.DEBIAN_5_7 and (sibling, gpu.tag) in tables.DEBIAN_FALLBACKS:
        return data.owned_by(AmdGpu(sibling)), Verdict.COMPATIBLE
    return own, Verdict.NATIVE


def unevenness(data: DataSet, gpu: Gpu) -> tuple[int, int]:
    """For how many of the other GPUs' loose code files this one has no stand-in, and how many there are."""
    everyone = set(data.series.values())
    return len(everyone - {data.series[entry.path] for entry in data.owned_by(gpu)}), len(everyone)
