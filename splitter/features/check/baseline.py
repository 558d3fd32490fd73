"""Recording what a release covers, and holding the next against it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from splitter.base.choices import Verdict
from splitter.base.findings import Finding, FindingKind
from splitter.base.text import plural, some
from splitter.coverage.data_sets import data_gap_name
from splitter.coverage.known_gaps import Place, RecordedGaps
from splitter.coverage.names import file_key, without_hashes
from splitter.coverage.subjects import Subject
from splitter.features.check.baseline_file import Baseline
from splitter.features.check.coverage import Row, RowKind
from splitter.gpu.devices import Gpu
from splitter.gpu.picks import candidates, fits
from splitter.gpu.verdicts import usual_modes

_MOST_NAMED = 5


def kernels_by_gpu(subjects: Sequence[Subject], gpus: Iterable[Gpu]) -> dict[Gpu, frozenset[str]]:
    """Across all files, because their names change from release to release."""
    units = [unit for subject in subjects for file in subject.files for unit in file.units]
    units += dict.fromkeys(each for unit in units for each in unit.inputs)
    units += [entry.unit for subject in subjects for entry in subject.data if entry.unit]
    found: dict[Gpu, set[str]] = {gpu: set() for gpu in gpus}
    for gpu, names in found.items():
        for unit in units:
            targets = frozenset().union(*(candidates(unit.targets, mode) for mode in usual_modes(gpu)))
            names |= unit.kernels_of(target for target in targets if fits([target], gpu))
    plain = {name: without_hashes(name) for name in set[str]().union(*found.values())}
    return {gpu: frozenset(plain[name] for name in names) for gpu, names in found.items()}


def recorded_gaps(rows: Iterable[Row], subjects: Iterable[Subject]) -> RecordedGaps:
    """Those that are excused too, so that a new baseline keeps what the last one excused."""
    gaps = RecordedGaps(unread={file_key(each.path) for s in subjects for each in s.unread if not each.is_link})
    for row in rows:
        counts: Counter[Place] = Counter()
        for cell in row.cells:
            if row.kind is RowKind.DATA and (cell.excuses or not cell.passed):
                gaps.kernels[file_key(row.path), cell.gpu, cell.verdict].add(data_gap_name(cell))
            for gap in cell.gaps:
                place = (file_key(row.path), cell.gpu, gap.verdict)
                gaps.kernels[place].update(map(without_hashes, gap.kernels))
                counts[place] += 1
        gaps.containers |= {place: max(count, gaps.containers.get(place, 0)) for place, count in counts.items()}
    return gaps


def losses(before: Baseline, now: Baseline, origin: str) -> Iterator[Finding]:
    """A finding for each GPU whose verdict is worse or that has lost kernels. `origin` is the baseline's file."""
    for gpu, old in before.verdicts.items():
        new = now.verdicts[gpu]
        lost = sorted(before.kernels[gpu] - now.kernels[gpu])
        is_worse = new.badness > max(old.badness, Verdict.COMPATIBLE.badness)
        if is_worse:
            yield Finding(FindingKind.BASELINE, origin, f"{gpu.name} is lost: it was {old}, and is now {new}")
        if lost and not (is_worse and new is Verdict.NOT_COVERED):
            message = f"{gpu.name} lost {plural(len(lost), 'kernel')}: {some(lost, _MOST_NAMED)}"
            yield Finding(FindingKind.BASELINE, origin, message)
