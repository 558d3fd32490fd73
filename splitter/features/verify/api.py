"""`splitter.verify`."""

from dataclasses import dataclass, field
from typing import Any

from splitter.base.arguments import (
    PathArgument,
    PathsArgument,
    as_path,
    as_paths,
)
from splitter.base.findings import Finding
from splitter.base.session import open_session
from splitter.base.text import as_text
from splitter.base.workers import ProgressListener
from splitter.features.verify import run
from splitter.features.verify.report import verify_json, verify_lines


@dataclass(frozen=True)
class VerifyResult:
    """What `verify` found. It has passed if there are no findings."""

    passed: bool
    findings: tuple[Finding, ...]
    _tally: run.Tally = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return verify_json(self._tally)

    def to_text(self) -> str:
        """What the command prints."""
        return as_text(verify_lines(self._tally))


def verify(
    original: PathArgument, split: PathsArgument, *, jobs: int | None = None, progress: ProgressListener | None = None
) -> VerifyResult:
    """Proves, without a GPU, that `split` is `original` with nothing lost or changed. A fault in it is a finding."""
    with open_session(jobs, progress) as session:
        tally = run.verify(as_path(original), as_paths(split), session)
    return VerifyResult(not tally.findings, tuple(tally.findings), tally)
