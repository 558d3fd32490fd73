"""What the command line calls for `repo`. None of it is public."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from splitter.base.arguments import as_size
from splitter.base.session import open_session
from splitter.base.text import as_text
from splitter.base.workers import ProgressListener
from splitter.features.repo.outcome import RepoOutcome
from splitter.features.repo.report import repo_json, repo_lines, warnings_of
from splitter.features.repo.request import Request, source_lines
from splitter.features.repo.run import Narrator, check_repository, update_repository


@dataclass(frozen=True)
class RepoResult:
    up_to_date: bool
    # The cause, by the package's name.
    failures: Mapping[str, str]
    warnings: Sequence[str]
    _outcome: RepoOutcome

    def to_json(self) -> dict[str, Any]:
        return repo_json(self._outcome)

    def to_text(self) -> str:
        return as_text(repo_lines(self._outcome))


def repo(
    names: Sequence[str],
    output: Path,
    *,
    sources: Sequence[str],
    everything: bool,
    target_release: str | None,
    by: str | None,
    compression: str | None,
    min_saving: str | None,
    config: Path | None,
    sign_key: str | None,
    only_check: bool,
    jobs: int | None,
    progress: ProgressListener | None,
    say: Narrator,
) -> RepoResult:
    request = Request(
        names=names,
        everything=everything,
        sources=source_lines(sources),
        by=by,
        compression=compression,
        min_saving=None if min_saving is None else as_size(min_saving),
        config=str(config) if config else None,
        sign_key=sign_key,
        target_release=target_release,
    )
    with open_session(jobs, progress) as session:
        outcome = (check_repository if only_check else update_repository)(request, output, session, say)
    return RepoResult(outcome.up_to_date, outcome.failures, warnings_of(outcome), outcome)
