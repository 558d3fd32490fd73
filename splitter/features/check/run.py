"""The whole job of `check`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.output import write_reports
from splitter.base.session import Session
from splitter.config.settings import Config
from splitter.features.check import ci
from splitter.features.check.checker import CheckOptions, coverage_of
from splitter.features.check.coverage import Coverage
from splitter.features.check.page import page
from splitter.features.inspect.run import Inspection
from splitter.formats.inputs import find_readable, read_opened


@dataclass(frozen=True)
class ReportFiles:
    """Where to write each report that is wanted."""

    junit: Path | None
    markdown: Path | None
    baseline: Path | None
    html: Path | None


def check(inputs: Sequence[Path], options: CheckOptions, files: ReportFiles, session: Session) -> Coverage:
    inspection = Inspection()
    with session.scratch_space():
        # All at once, because what is expected of one input can follow from the targets of the others.
        packages = read_opened(find_readable(inputs), session)
        options = replace(options, make_baseline=bool(files.baseline), with_sizes=bool(files.html))
        coverage = coverage_of(packages, options, session)
        if files.html:
            # Damage is among the findings, and the page must still show them.
            with suppress(BadInputError):
                inspection.add(packages, options.config, False, session.scratch)

    texts = {}
    if files.junit:
        texts[files.junit] = ci.junit(coverage)
    if files.markdown:
        texts[files.markdown] = ci.markdown(coverage)
    if files.baseline and coverage.baseline and coverage.baseline.verdicts:
        texts[files.baseline] = coverage.baseline.encode()
    elif files.baseline:
        # Every later build would pass against it.
        warning = f"{files.baseline} is not written, because no GPU was checked"
        coverage = replace(coverage, warnings=(*coverage.warnings, warning))
    if files.html:
        texts[files.html] = page(inspection.summaries, coverage)
    write_reports(texts, inputs)
    return coverage


def inspect_with_page(
    inputs: Sequence[Path], with_kernels: bool, html: Path, config: Config, session: Session
) -> Inspection:
    """Inspects the inputs and writes the page of `inspect --html`, which shows the coverage too."""
    packages, inspection = read_opened(find_readable(inputs), session), Inspection()
    coverage = coverage_of(packages, CheckOptions(config, with_sizes=True), session)
    inspection.add(packages, config, with_kernels, session.scratch)
    write_reports({html: page(inspection.summaries, coverage)}, inputs)
    return inspection
