"""What a run of `repo` did, or with --check what it would do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from splitter.features.repo.state import SourceBuild


class SourceStatus(StrEnum):
    """What a run did with a source package. The values are part of the JSON."""

    BUILT = "built"
    UNCHANGED = "unchanged"
    # Its new version failed, or a name was not found, so the earlier packages stay.
    KEPT = "kept"
    DROPPED = "dropped"
    # With --check: a run would open it, split it or drop it.
    OUTDATED = "outdated"


@dataclass(frozen=True)
class SourceRow:
    name: str
    version: str
    status: SourceStatus
    split: Sequence[str] = ()
    along: Sequence[str] = ()


def row_of(build: SourceBuild, status: SourceStatus) -> SourceRow:
    return SourceRow(build.source, build.version, status, list(build.split), build.along)


@dataclass
class RepoOutcome:
    directory: Path
    architecture: str
    only_checked: bool
    signed: bool
    not_opened: Sequence[str]
    # What the repository holds.
    builds: Sequence[SourceBuild] = ()
    # By their names in sources.list.
    suites: Sequence[str] = ()
    rows: list[SourceRow] = field(default_factory=list)
    # The reason for each, by the package's name.
    passed_over: Mapping[str, str] = field(default_factory=dict)
    # The same for those that a relative keeps from being split.
    obstacles: Mapping[str, str] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    up_to_date: bool = True
