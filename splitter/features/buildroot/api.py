"""What the command line calls for a build system's hook. None of it is public."""

from splitter.base.session import open_session
from splitter.features.buildroot import run
from splitter.features.buildroot.run import BuildRoot, HookReport, audit

__all__ = ["BuildRoot", "audit", "split_buildroot"]


def split_buildroot(build: BuildRoot, warnings: list[str], jobs: int | None) -> HookReport:
    """`warnings` is added to even if this raises."""
    with open_session(jobs) as session:
        try:
            return run.split_buildroot(build, session)
        finally:
            warnings += session.warnings
