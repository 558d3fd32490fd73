"""`prune -o`: writing a pruned copy of each input."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.files import concatenate
from splitter.base.output import check_output, check_writable, require_absent
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.base.text import human_size
from splitter.features.prune.environment import read_environment
from splitter.features.prune.history import losses_of, record_with
from splitter.features.prune.lists import InstalledFiles
from splitter.features.prune.options import PruneOptions
from splitter.features.prune.outcome import Pruned, Source
from splitter.features.prune.plan import PruningPlan
from splitter.features.prune.reading import OpenInput, open_as_archive, open_environment, open_package
from splitter.formats.disk import read_file, write_directories
from splitter.formats.inputs import read_input
from splitter.formats.installed import NewContent
from splitter.formats.registry import format_of
from splitter.formats.tree_lists import TreeLists
from splitter.store import pruning_record


class Copies:
    """The output is the one input's copy, or else a directory that has each input's under its name."""

    def __init__(self, output: Path | None, options: PruneOptions, result: Pruned, session: Session) -> None:
        self._output, self._options, self._result, self._session = output, options, result, session
        self._stage: Path | None = None

    @contextmanager
    def writing(self, sources: Sequence[Source], given: Sequence[Path]) -> Iterator[None]:
        """The output appears when the block has succeeded."""
        names: dict[str, Path] = {}
        for source in sources:
            if names.setdefault(_name_of(source), source.path) != source.path:
                raise BadInputError(str(source.path), f"{names[_name_of(source)]} has the same name")
        session, output = self._session, self._output
        is_file = not sources[0].label and not sources[0].path.is_dir()
        if output and not self._options.dry_run:
            with session.staging_file(output) if is_file else session.staging(output, given) as self._stage:
                yield
            return
        if output:
            require_absent(output) if is_file else check_output(output, given)
            check_writable(output)
        yield

    def scratch_parent(self, source: Source) -> Path | None:
        return None

    def open(self, source: Source) -> OpenInput:
        if opened := open_as_archive(source, self._options, self._session):
            return opened
        package = read_input(source.path, self._session)
        if not package.root:
            return open_package(source, package, self._options, self._session)
        environment, installed = read_environment(package.root.resolve()), InstalledFiles(self._session.warnings)
        if environment.journals:
            raise BadInputError(str(source.path), "an earlier run in place was killed", "run that one again first")
        installed.add(environment.root, environment.tree, with_those_above=False)
        return replace(open_environment(source, environment, installed, self._options, self._session), package=package)

    def put(self, opened: OpenInput, plan: PruningPlan) -> Path | None:
        """Stages one input's copy, and returns where that will be."""
        source = opened.source
        if opened.environment and opened.installed:
            plan = self._with_lists(opened, plan)
        output, stage = (
            top and (top / _name_of(source) if source.label else top) for top in (self._output, self._stage)
        )
        if stage and output:
            write_copy(opened, plan, stage, output, self._options, self._session)
        return output

    def _with_lists(self, opened: OpenInput, plan: PruningPlan) -> PruningPlan:
        """A tree with such lists is an installation, which may get more packages. So it also gets the record."""
        assert opened.environment and opened.installed
        root, tree, gpus = opened.environment.root, opened.package.tree, self._options.gpu_names
        changes, lists = changes_of(plan, root, self._options.dry_run), {}
        for installed, _, content in opened.installed.updates(changes):
            path = str(installed.path.relative_to(root))
            lists[path] = Span.of_bytes(content)
            self._result.lists.append(os.path.join(opened.source.label, path))
        if not lists:
            return plan
        losses = list(losses_of(plan, tree, root, root, gpus, changes, opened.installed.lists_by_place()))
        self._result.records.append(os.path.join(opened.source.label, pruning_record.FILE_NAME))
        contents = plan.contents | {path: content for path, content in lists.items() if tree.members[path].content}
        return replace(plan, contents=contents, added={pruning_record.FILE_NAME: record_with(root, losses, gpus)})


def changes_of(plan: PruningPlan, root: Path, dry_run: bool) -> dict[str, NewContent | None]:
    """Each changed file's new content by its place, or None if it goes. A dry run has sizes only."""
    new = {
        content: NewContent(content.size, Span.of_bytes(b"") if dry_run else content)
        for content in plan.contents.values()
    }
    gone = dict.fromkeys(str(root / path) for path in (*plan.removed, *plan.emptied))
    return {**gone, **{str(root / path): new[content] for path, content in plan.contents.items()}}


def write_copy(
    opened: OpenInput, plan: PruningPlan, stage: Path, output: Path, options: PruneOptions, session: Session
) -> None:
    """Writes to `stage` what is to become `output`, which is of the input's kind."""
    original, path = opened.package, opened.source.path
    tree, format = plan.applied_to(original.tree), format_of(original)
    if original.bare:
        ((member, content),) = tree.files()
        directory = session.scratch.new_path()
        tree.members[member.path] = replace(read_file(path), path=member.path, content=content)
        write_directories([(tree, directory)], session)
        (directory / member.path).rename(stage)
    elif path.is_file() and not plan.contents and not plan.removed:
        concatenate(stage, [Span.of_file(path)])
    elif opened.archive:
        lists = TreeLists(original.tree, session.scratch).updated(plan.contents, plan.removed)
        opened.archive.write(stage, plan.contents | lists, plan.removed, session)
    else:
        settings = options.config.for_package(original.name)
        package = replace(original, tree=tree, compression=settings.compression)
        format.write({stage: format.pruned(package, opened.planner.served_gpus, settings)}, session)
        session.warnings += format.pruning_warnings(package, output)
        if format.size_limit and stage.stat().st_size > format.size_limit.most and not opened.source.label:
            session.warnings.append(f"{output} has {human_size(stage.stat().st_size)}, above {format.size_limit.name}")


def _name_of(source: Source) -> str:
    return os.path.basename(os.path.abspath(source.path))
