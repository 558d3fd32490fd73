"""`prune --in-place`. Wherever it is killed every file is whole, and the next run completes the work."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.output import FINISHED
from splitter.base.scratch import remove_tree
from splitter.base.session import Session
from splitter.base.signals import uninterrupted
from splitter.base.span import Span
from splitter.features.prune.copies import changes_of, write_copy
from splitter.features.prune.environment import Environment, read_environment, take_linked_files
from splitter.features.prune.history import losses_of, record_with
from splitter.features.prune.lists import InstalledFiles, read_list
from splitter.features.prune.options import PruneOptions
from splitter.features.prune.outcome import Pruned, Source
from splitter.features.prune.overview import Overview
from splitter.features.prune.plan import PruningPlan
from splitter.features.prune.reading import OpenInput, open_as_archive, open_environment, open_package
from splitter.features.prune.swap import (
    JOURNAL_NAME,
    STAGED_PREFIX,
    Journal,
    Locks,
    Staging,
    completing,
    discard,
    require_writable,
    staged_for,
    sync,
)
from splitter.formats.disk import read_file
from splitter.formats.inputs import is_package, read_input
from splitter.formats.installed import InstalledList, NewContent
from splitter.formats.wheel.installed import installed_names
from splitter.store import pruning_record
from splitter.store.pruning_record import Loss
from splitter.tree import FIXED_TIME, Member, new_file, source_date_epoch

# Tells a list that leaves the changing files open from the final one.
_INTERIM = "-open"


def place_of(path: Path) -> Path:
    """What is replaced for an input. A link to a file beside it is only another name; any other may lead to a cache."""
    is_own = path.is_dir() or path.resolve().parent == path.parent.resolve()
    return path.resolve() if is_own else path.parent.resolve() / path.name


def _homes_of(sources: Sequence[Source]) -> dict[Source, Path]:
    """Where each one's journal and record go. In a Python project's own directory they would outlive the project."""
    places, tops = {source: place_of(source.path) for source in sources}, cache(installed_names)
    homes = {}
    for source, place in places.items():
        sites = (site for site in place.parents if place.relative_to(site).parts[0] in tops(site))
        homes[source] = next(sites, place if source.path.is_dir() else place.parent)
    return homes


class InPlace:
    """Stages the changes of every input, and makes them all when the last has succeeded."""

    def __init__(self, overview: Overview, options: PruneOptions, result: Pruned, session: Session) -> None:
        self._options, self._result, self._session = options, result, session
        self._cleanup = ExitStack()
        self._locks, self._staging = Locks(self._cleanup), Staging(self._cleanup)
        self._installed = InstalledFiles(session.warnings, overview)
        self._homes: dict[Source, Path] = {}
        # By the directory that each is in.
        self._journals: dict[Path, Journal] = {}
        self._losses: dict[Path, list[Loss]] = defaultdict(list)
        # By place, with those of killed runs, for which the lists may not be true yet.
        self._changes: dict[str, NewContent | None] = {}
        self._old_contents: list[Span] = []
        # By device and inode: the new file, and how many of the old file's names go.
        self._waiting: dict[tuple[int, int], Path] = {}
        self._unlinked: Counter[tuple[int, int]] = Counter()
        self._links: dict[tuple[int, int], os.stat_result] = {}

    @contextmanager
    def writing(self, sources: Sequence[Source], given: Sequence[Path]) -> Iterator[None]:
        """The files change when the block has succeeded."""
        self._homes = _homes_of(sources)
        for path in (source.path for source in sources if source.path.is_dir() and is_package(source.path)):
            raise BadInputError(str(path), "a package's tree is not pruned in place", "write a new one with -o")
        homes = set(self._homes.values())
        try:
            self._locks.claim([] if self._options.dry_run else sorted(homes))
            for home in sorted(homes):
                require_writable(home / JOURNAL_NAME)
                for file in (top / JOURNAL_NAME for top in home.parents if top not in homes):
                    if file.is_file():
                        raise BadInputError(str(file.parent), "a run on it was killed", "run that one again first")
                self._resume([home / JOURNAL_NAME] if (home / JOURNAL_NAME).is_file() else [])
            beside = {place_of(source.path).parent for source in sources if not source.path.is_dir()}
            self._sweep(path for directory in homes | beside for path in directory.glob(f"{STAGED_PREFIX}*"))
            yield
            self._commit()
        finally:
            with uninterrupted():
                self._cleanup.close()

    def scratch_parent(self, source: Source) -> Path | None:
        """Where scratch space goes: on the input's file system, so that new files are not copied again."""
        return None if self._options.dry_run else self._homes[source]

    def open(self, source: Source) -> OpenInput:
        place, is_directory = place_of(source.path), source.path.is_dir()
        root, only = (place, None) if is_directory else (place.parent, place.name)
        environment = self._read_tidily(root, only)
        if opened := open_as_archive(source, self._options, self._session):
            return opened
        if not is_directory and is_package(source.path):
            return open_package(source, read_input(source.path, self._session), self._options, self._session)
        self._installed.add(root, environment.tree, with_those_above=True)
        take_linked_files(environment, self._installed)
        return open_environment(source, environment, self._installed, self._options, self._session)

    def _read_tidily(self, root: Path, only: str | None) -> Environment:
        environment = read_environment(root, only)
        if self._resume([file for file in environment.journals if file.parent not in self._journals]):
            environment = read_environment(root, only)
        self._sweep(environment.litter)
        return environment

    def _sweep(self, litter: Iterable[Path]) -> None:
        for path in [] if self._options.dry_run else list(litter):
            if not self._staging.owns(path) and not self._session.uses(path):
                remove_tree(path)

    def _resume(self, files: Sequence[Path]) -> bool:
        """Completes the steps of killed runs. Returns whether there were any."""
        for journal in map(Journal.read, files):
            if journal.has_begun and list(journal.gpus) != self._options.gpu_names:
                raise BadInputError(
                    str(journal.directory),
                    f"a run for {' '.join(journal.gpus)} was killed while it was replacing files",
                    "run it again for those GPUs to complete it, or install the packages again in a new place",
                )
            if self._options.dry_run:
                self._session.warnings.append(f"a run on {journal.directory} was killed, and is completed first")
            elif journal.has_begun:
                with uninterrupted():
                    journal.carry_out()
                self._session.warnings.append(f"a killed run on {journal.directory} is completed, and not counted here")
            self._installed.want(list(map(str, journal.places)))
            for place in () if self._options.dry_run else journal.places:
                content = Span.of_file(place) if place.is_file() else None
                if content or not os.path.lexists(place):
                    self._changes[str(place)] = NewContent(content.size, content) if content else None
            steps = [step.done() for step in journal.steps]
            self._journals[journal.directory] = Journal(journal.directory, self._options.gpu_names, steps)
        return bool(files)

    def put(self, opened: OpenInput, plan: PruningPlan) -> Path:
        source, home = opened.source, self._homes[opened.source]
        if opened.environment:
            self._put_files(opened, opened.environment.root, plan, home)
        elif plan.contents or plan.removed:
            self._put_package(opened, plan, home)
        return source.path

    def _journal_in(self, home: Path) -> Journal:
        return self._journals.setdefault(home, Journal(home, self._options.gpu_names, []))

    def _put_package(self, opened: OpenInput, plan: PruningPlan, home: Path) -> None:
        place, scratch = place_of(opened.source.path), self._session.scratch
        require_writable(place)
        if not self._options.dry_run:
            old, new = read_file(place), scratch.new_path()
            write_copy(opened, plan, new, place, self._options, self._session)
            self._staging.put(place, Span.of_scratch(new), old, scratch)
            self._journal_in(home).add(place)
            self._old_contents += filter(None, [opened.package.archive or old.content])

    def _put_files(self, opened: OpenInput, root: Path, plan: PruningPlan, home: Path) -> None:
        members, changes = opened.package.tree.members, changes_of(plan, root, self._options.dry_run)
        if not self._options.dry_run:
            self._prepare({id(new): new for new in changes.values() if new}.values())
        for path in (*plan.contents, *sorted(plan.removed), *plan.emptied):
            place, member = root / path, members[path]
            require_writable(place)
            self._journal_in(home).add(place, is_removal=path not in plan.contents)
            if member.content:
                self._put_file(place, member, changes[str(place)])
        self._changes |= changes
        # A file that was named alone is no tree, and says for itself what it has.
        if changes and (opened.source.path.is_dir() or home != root or (home / pruning_record.FILE_NAME).exists()):
            lists = self._installed.lists_by_place() if plan.removed else {}
            self._losses[home] += losses_of(
                plan, opened.package.tree, root, home, self._options.gpu_names, changes, lists
            )

    def _prepare(self, files: Iterable[NewContent]) -> None:
        """Waits for the disk and takes the digests side by side, which would otherwise be done file by file."""
        algorithms = {listing.list.algorithm for listing in self._installed} - {""}

        def prepare(new: NewContent) -> None:
            if file := self._session.scratch.file_of(new.content):
                sync(file)
            for algorithm in algorithms:
                new.digest(algorithm)

        self._session.workers.map("Writing files", prepare, files, lambda new: new.size)

    def _put_file(self, place: Path, old: Member, new: NewContent | None) -> None:
        assert old.content and isinstance(old.content.source, Path)
        status = old.content.source.stat()
        inode = status.st_dev, status.st_ino
        self._links[inode] = status
        self._unlinked[inode] += not place.is_symlink()
        self._old_contents.append(old.content)
        if not new or self._options.dry_run:
            return
        if inode in self._waiting and not place.is_symlink():
            self._staging.link(place, self._waiting[inode])
        else:
            staged = self._staging.put(place, new.content, old, self._session.scratch)
            self._waiting |= {} if place.is_symlink() else {inode: staged}
        new.content = Span.of_scratch(staged_for(place))

    def _commit(self) -> None:
        """First each list stops vouching for the files that change, if it can. Last it vouches for the new ones."""
        result, dry_run = self._result, self._options.dry_run
        kept = (status for inode, status in self._links.items() if status.st_nlink > self._unlinked[inode])
        result.still_linked = sum(status.st_size for status in kept)
        lists = list(self._installed.updates(self._changes, self._claim))
        labels = {source.path.resolve(): source.label for source in self._homes if source.path.is_dir()}
        result.lists += (_shown(each.path, labels) for each, _, _ in lists)
        result.records += (_shown(home / pruning_record.FILE_NAME, labels) for home in self._losses)
        if dry_run:
            return
        interim = []
        for each, paths, _ in lists:
            discard(staged_for(each.path, _INTERIM))
            if (unvouched := each.without_hashes(paths)) != each.content:
                interim.append((self._stage_text(each.path, unvouched, _INTERIM), each.path))
        final = [(self._stage_text(each.path, content), each.path) for each, _, content in lists]
        for home, losses in self._losses.items():
            record = home / pruning_record.FILE_NAME
            self._stage_text(record, record_with(home, losses, self._options.gpu_names), like=self._like(home))
            self._journal_in(home).add(record, first=True)
        journals = [
            (self._stage_text(j.file, j.encode(), like=self._like(j.directory)), j.file)
            for j in self._journals.values()
        ]
        for old in self._old_contents:
            old.require_current()
        with uninterrupted():
            self._staging.keep()
            _rename([*journals, *interim])
            for journal in self._journals.values():
                journal.carry_out()
            _rename(final)
            for journal in self._journals.values():
                journal.file.unlink()
            FINISHED.get([]).extend(source.path for source in self._homes)

    def _claim(self, installed: InstalledList) -> None:
        """Runs on other directories may have changed the list since it was read."""
        require_writable(installed.path)
        if not self._options.dry_run and installed.path.is_file():
            self._locks.wait_for(installed.path.parent)
            installed.content = read_list(str(installed.path))

    def _stage_text(self, place: Path, text: bytes, stage: str = "", like: Member | None = None) -> Path:
        # In an image a list may be a link that leads nowhere from here.
        like = like or (read_file(place) if place.exists() else self._like(place.parent))
        return self._staging.put(place, Span.of_bytes(text), like, stage=stage)

    def _like(self, directory: Path) -> Member:
        """For a new file: it belongs to the directory's owner, and has a time that is the same on every run."""
        status = directory.stat()
        return replace(
            new_file("", b"", source_date_epoch() or FIXED_TIME), owner_on_disk=(status.st_uid, status.st_gid)
        )


def _shown(place: Path, labels: Mapping[Path, str]) -> str:
    """Below its input, if it lies in one. `labels` are those of the inputs that are directories."""
    root = next((root for root in place.parents if root in labels), None)
    return os.path.join(labels[root], place.relative_to(root)) if root else str(place)


def _rename(moves: Sequence[tuple[Path, Path]]) -> None:
    for staged, place in moves:
        with completing(place):
            staged.replace(place)
