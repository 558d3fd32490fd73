"""What `check` warns of without failing."""

from collections.abc import Iterator, Sequence

from splitter.base.text import plural
from splitter.coverage.data_sets import data_sets, unevenness
from splitter.coverage.known_gaps import stands_for
from splitter.coverage.subjects import Subject
from splitter.features.check.coverage import Expectation, Row, gpus_in
from splitter.gpu import tables
from splitter.gpu.devices import KNOWN_GPUS, gpus_named_by, in_order
from splitter.gpu.lists import GpuList


def unchecked_members(subject: Subject, listed: GpuList | None, expected: Expectation) -> Iterator[str]:
    named = listed.gpus if listed else [gpu for f in subject.files for t in f.targets for gpu in gpus_named_by(t)]
    tags = {gpu.tag for gpu in expected.gpus}
    if left := [gpu.name for gpu in in_order(named) if gpu.tag in tables.UNCERTAIN_MEMBERS - tags]:
        yield f"{subject.name} is not checked on {' '.join(left)}, where not every HIP runtime loads generic code"


def unknown_gpus(subject: Subject, listed: GpuList | None) -> Iterator[str]:
    """A GPU that is newer than archsplit is no mistake, if something was built for it."""
    built = (gpu for file in subject.files for target in file.targets for gpu in gpus_named_by(target))
    tags = {gpu.tag for gpu in (*KNOWN_GPUS, *built)}
    if unknown := [gpu.name for gpu in (listed.gpus if listed else ()) if gpu.tag not in tags]:
        yield f"archsplit knows no GPU called {' or '.join(unknown)}, and {subject.name} names none; check the spelling"


def uneven_code_files(subject: Subject, expected: Expectation) -> Iterator[str]:
    """A program may well have other kernels for each GPU, so only a GPU without any fails."""
    for data in (data for data in data_sets(subject) if data.rule.code_only):
        for gpu in filter(data.owned_by, expected.gpus):
            lacking, total = unevenness(data, gpu)
            if lacking:
                yield f"in {data.path}, {gpu.name} has no file for {lacking:,} of {plural(total, 'name')}"


def stale_gaps(subjects: Sequence[Subject], rows: Sequence[Row], also_used: set[str]) -> Iterator[str]:
    used = also_used | {excuse.name for row in rows for cell in row.cells for excuse in cell.excuses}
    gpus = gpus_in(rows)
    for gap in dict.fromkeys(gap for subject in subjects for gap in subject.settings.known_gaps):
        # An entry for GPUs that were not asked about may well be needed in another run.
        in_scope = all(any(stands_for(listed, gpu) for gpu in gpus) for listed in gap.gpus)
        if gap.name not in used and in_scope:
            yield f"{gap.name} is no longer needed ({gap.reason})"
