"""`splitter.check`."""

from dataclasses import dataclass, field
from typing import Any

from splitter.base.arguments import (
    PathArgument,
    PathsArgument,
    WordsArgument,
    as_choice,
    as_paths,
    as_words,
    optional_path,
)
from splitter.base.choices import Profile
from splitter.base.errors import ArchsplitError
from splitter.base.findings import Finding
from splitter.base.session import open_session
from splitter.base.text import as_text
from splitter.base.workers import ProgressListener
from splitter.config.check_table import parse_verdicts
from splitter.config.load import load_config
from splitter.config.settings import Settings
from splitter.features.check import run
from splitter.features.check.checker import CheckOptions
from splitter.features.check.coverage import Coverage
from splitter.features.check.report import check_json, check_lines
from splitter.gpu.lists import required_list


@dataclass(frozen=True)
class CheckResult:
    """What `check` found. It has passed if no GPU fails and there are no findings."""

    passed: bool
    # Those that fail on at least one file.
    failing_gpus: tuple[str, ...]
    findings: tuple[Finding, ...]
    warnings: tuple[str, ...]
    _coverage: Coverage = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return check_json(self._coverage)

    def to_text(self, *, every_file: bool = False) -> str:
        """What the command prints. `every_file` is its `--all`."""
        return as_text(check_lines(self._coverage, every_file))


def check(
    paths: PathsArgument,
    *,
    gpus: WordsArgument | None = None,
    allow: WordsArgument | None = None,
    exact: bool = False,
    profile: str | None = None,
    config: PathArgument | None = None,
    baseline: PathArgument | None = None,
    only_regressions: bool = False,
    write_baseline: PathArgument | None = None,
    junit: PathArgument | None = None,
    markdown: PathArgument | None = None,
    html: PathArgument | None = None,
    jobs: int | None = None,
    progress: ProgressListener | None = None,
) -> CheckResult:
    """Says whether files and packages will run on the expected GPUs. A gap is in the result, and is not raised."""
    if only_regressions and baseline is None:
        raise ArchsplitError("--only-regressions needs --baseline")
    with open_session(jobs, progress) as session:
        flags = Settings(
            gpus=None if gpus is None else required_list(as_words(gpus)),
            allow=None if allow is None else parse_verdicts(as_words(allow)),
            exact=exact or None,
            profile=as_choice(profile, Profile, "profile"),
        )
        settings = load_config(optional_path(config), flags)
        files = run.ReportFiles(*map(optional_path, (junit, markdown, write_baseline, html)))
        options = CheckOptions(settings, optional_path(baseline), only_regressions)
        coverage = run.check(as_paths(paths), options, files, session)
    failing = tuple(gpu.name for gpu in coverage.failing_gpus)
    return CheckResult(coverage.passed, failing, coverage.findings, coverage.warnings, coverage)
