"""What the command line calls for dh_archsplit and `stanzas`. None of it is public."""

from collections.abc import Sequence
from pathlib import Path

from splitter.base.choices import By
from splitter.base.errors import ArchsplitError
from splitter.base.session import open_session
from splitter.base.workers import ProgressListener
from splitter.config.load import load_config
from splitter.config.settings import Settings
from splitter.features.debhelper import run
from splitter.features.debhelper.build import Build
from splitter.features.debhelper.source_control import MissingStanzaError
from splitter.features.debhelper.stanzas import stanzas_for_inputs, stanzas_for_targets

__all__ = ["Build", "MissingStanzaError", "split_in_build", "stanzas"]


def split_in_build(build: Build, warnings: list[str], progress: ProgressListener | None) -> None:
    """Splits the packages of a build. `warnings` is added to even if that fails, because they may explain why."""
    with open_session(progress=progress) as session:
        try:
            run.split_in_build(build, session)
        finally:
            warnings += session.warnings


def stanzas(
    paths: Sequence[Path],
    targets: Sequence[str],
    *,
    name: str | None,
    by: By | None,
    config: Path | None,
    templates: Path | None,
    progress: ProgressListener | None,
) -> str:
    """The text for debian/control, from built packages or else from a list of targets."""
    if bool(paths) == bool(targets):
        raise ArchsplitError("give either built packages, or a list of targets with --target")
    settings = load_config(config, Settings(by=by))
    if targets:
        return stanzas_for_targets(targets, name, settings, templates)
    with open_session(progress=progress) as session:
        return stanzas_for_inputs(paths, name, settings, templates, session)
