"""Opening one input of `prune`."""

from dataclasses import dataclass, replace
from pathlib import Path

from splitter.base.errors import BadInputError, already_split
from splitter.base.reasons import Reason
from splitter.base.session import Session
from splitter.coverage.subjects import read_subjects
from splitter.features.prune.environment import Environment, set_apart
from splitter.features.prune.history import require_code_left
from splitter.features.prune.lists import InstalledFiles
from splitter.features.prune.options import PruneOptions
from splitter.features.prune.outcome import Source
from splitter.features.prune.plan import Planner
from splitter.formats.archives import OpenArchive, open_archive
from splitter.formats.image.reading import is_image
from splitter.formats.inputs import is_package
from splitter.formats.registry import DIRECTORY, format_of
from splitter.formats.tree_lists import TreeLists, split_files
from splitter.package import Package
from splitter.store.split_set import SplitSet, require_unsplit


@dataclass(frozen=True)
class OpenInput:
    source: Source
    # All of it, unless it is pruned in place.
    package: Package
    planner: Planner
    # Only for what is no package.
    environment: Environment | None = None
    installed: InstalledFiles | None = None
    # Only for a tar, a zip or a conda package.
    archive: OpenArchive | None = None


def open_package(source: Source, package: Package, options: PruneOptions, session: Session) -> OpenInput:
    """A package or a lone file, which must not be split."""
    require_unsplit(package)
    (subject,) = read_subjects(SplitSet([package]), options.config, session, [], options.listed.gpus)
    if any(file.split for file in subject.files if not file.holder):
        raise already_split(package.origin)
    excluded = options.exclusions.among(package.tree.members, source.path.parent if package.bare else source.path)
    apart = dict.fromkeys(format_of(package).pinned_files(package), Reason.PINNED) | dict.fromkeys(
        excluded, Reason.EXCLUDED
    )
    return OpenInput(source, package, Planner(subject, apart, options, session))


def open_system(source: Source, package: Package, options: PruneOptions, session: Session) -> OpenInput:
    """The tree of an image or an archive. What is split in it stays as it is."""
    tree, split = package.tree, split_files(package.tree)
    own = replace(package, tree=tree.only(tree.members.keys() - split))
    (subject,) = read_subjects(SplitSet([own]), options.config, session, [], options.listed.gpus)
    excluded = options.exclusions.among(tree.members, session.scratch.new_path())
    apart = dict.fromkeys(TreeLists(tree, session.scratch).pinned(), Reason.PINNED) | dict.fromkeys(
        excluded, Reason.EXCLUDED
    )
    return OpenInput(source, package, Planner(subject, apart, options, session))


def open_as_archive(source: Source, options: PruneOptions, session: Session) -> OpenInput | None:
    """None unless it is a tar, a zip or a conda package. One that only lies beside packages need not be sound."""
    if is_image(source.path):
        raise BadInputError(
            str(source.path), "an image is pruned on its own, and not in place", "give it alone, with -o"
        )
    try:
        archive = None if is_package(source.path) else open_archive(source.path, session)
    except BadInputError:
        if not source.label:
            raise
        return None
    return replace(open_system(source, archive.package, options, session), archive=archive) if archive else None


def open_environment(
    source: Source, environment: Environment, installed: InstalledFiles, options: PruneOptions, session: Session
) -> OpenInput:
    require_code_left(environment, source.path, options.listed)
    paths = (*environment.tree.members, *environment.unread)
    excluded = options.exclusions.among(paths, source.path if source.path.is_dir() else source.path.parent)
    whole = _as_package(environment, source.path)
    set_apart(environment, installed)
    package = _as_package(environment, source.path)
    (subject,) = read_subjects(SplitSet([package]), options.config, session, [], options.listed.gpus)
    environment.split_packages += (file.path for file in subject.files if file.split)
    apart = dict.fromkeys(environment.pinned, Reason.PINNED) | dict.fromkeys(excluded, Reason.EXCLUDED)
    return OpenInput(source, whole, Planner(subject, apart, options, session), environment, installed)


def _as_package(environment: Environment, origin: Path) -> Package:
    return Package(DIRECTORY.name, replace(environment.tree, origin=str(origin)), root=environment.root, is_live=True)
