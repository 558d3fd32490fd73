"""Bringing a repository in line with its sources, one source package at a time."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from debian.debian_support import Version

from splitter.base.errors import ArchsplitError
from splitter.base.files import move_durably
from splitter.base.session import Session
from splitter.elf.machines import Machine
from splitter.features.repo.apt import PrivateApt
from splitter.features.repo.build_plan import BuildPlan, BuildPlanner, EarlierBuilds
from splitter.features.repo.builder import SourceBuilder
from splitter.features.repo.catalog import AptCandidate
from splitter.features.repo.outcome import RepoOutcome, SourceStatus, row_of
from splitter.features.repo.signing import SigningKey
from splitter.features.repo.state import JournalEntry, SourceBuild
from splitter.features.repo.suites import indexes_of, place
from splitter.features.repo.tools import make_tools, tools_order
from splitter.formats.deb.repository import is_published, outdated_indexes, publish

# A machine that updates its lists once a day can install what they name until its next update, even if it misses one.
_GRACE_SECONDS = 48 * 60 * 60


class Update:
    """Each finished step is stored at once, so that another run can go on from it. Only `publish` shows to apt."""

    def __init__(self, planner: BuildPlanner, apt: PrivateApt, outcome: RepoOutcome, session: Session) -> None:
        self._planner, self._apt, self._outcome, self._session = planner, apt, outcome, session
        self._state, self._directory = planner.state, outcome.directory
        self._earlier = EarlierBuilds(self._state, self._directory)
        self._split_before = {name for build in self._state.builds for name in build.split}
        self._current: list[SourceBuild] = []
        # The packages whose earlier builds stay, because no newer could be made.
        self._stuck: set[str] = set()

    def add_tools(self, machine: Machine) -> None:
        if build := self._earlier.made_from(tools_order(machine)):
            self._take(build, SourceStatus.UNCHANGED)
            return
        with self._session.scratch_space():
            stage = self._new_stage()
            self._store(make_tools(machine, stage, self._session), stage, {})

    def add_source(self, candidates: Sequence[AptCandidate], say: Callable[[str], None]) -> None:
        """A failure is noted, and does not end the run."""
        with self._session.scratch_space():
            builder = SourceBuilder(self._planner, self._apt, self._session, say)
            failed = {candidate.name for candidate in candidates if not self._examine(candidate, builder)}
            if failed & self._split_before:
                self._stuck.update(candidate.name for candidate in candidates)
                return
            try:
                if (order := self._planner.build_plan(candidates)) and not order.obstacle:
                    self._follow(order, builder)
            except ArchsplitError as error:
                names = [candidate.name for candidate in candidates if not self._planner.reason_to_pass_over(candidate)]
                self._outcome.failures = dict.fromkeys(names, str(error)) | self._outcome.failures
                self._stuck.update(names)

    def publish(self, key: SigningKey | None, drop_nothing: bool) -> None:
        """Replaces the indexes. The files that they no longer list stay for a while."""
        self._keep_earlier_builds(drop_nothing)
        state, directory, signed_by = self._state, self._directory, key.fingerprint if key else None
        place(self._current, self._planner.catalog, state)
        # Once apt may have seen a suite, no later run may give its name to another.
        state.save(directory)
        indexes = indexes_of(self._current, state, self._outcome.architecture)
        # A key keeps its fingerprint when its life is extended.
        is_new_key = state.signed_by != signed_by or (key and not key.is_published(directory))
        new = [each for each in indexes if is_new_key or not is_published(directory, each, bool(key))]
        publish(directory, new, key.sign if key else None, self._session.scratch)

        self._outcome.warnings += self._outranked()
        names = {name for build in self._current for name in build.names}
        dropped = {tuple(build.order): build for build in state.builds if names.isdisjoint(build.names)}
        self._outcome.rows += [row_of(build, SourceStatus.DROPPED) for build in dropped.values()]
        packages = {path for build in state.builds for path in build.files(directory)}
        packages.update(directory / name for name in state.retired if "/" not in name)
        packages.difference_update(path for build in self._current for path in build.files(directory))
        self._retire([*packages, *outdated_indexes(directory, indexes)])
        state.builds, state.signed_by = self._current, signed_by
        state.save(directory)
        self._outcome.builds, self._outcome.suites = self._current, list(state.suites)

    def _outranked(self) -> Iterator[str]:
        """0.2.0's suffix outranks updates such as ubuntu0.1, and no version that starts like theirs can undo that."""

        def versions(builds: Iterable[SourceBuild]) -> Iterator[tuple[str, Version, Version]]:
            for build in builds:
                own = (entry for entry in build.entries if entry["Package"] in build.split)
                yield from ((e["Package"], Version(build.originals[e["Package"]]), Version(e["Version"])) for e in own)

        current = defaultdict(list)
        for name, original, new in versions(self._current):
            current[name].append((original, new))
        for name, original, old in versions(self._state.builds):
            for new in (new for update, new in current[name] if update > original and new < old):
                yield f"apt takes {name} {old} for newer than {new}; its users must run apt install {name}={new}"

    def _retire(self, unlisted: Iterable[Path]) -> None:
        """Notes since when no index lists these files, and removes those whose time is up."""
        now, earlier, self._state.retired = int(time.time()), self._state.retired, {}
        for path in sorted(unlisted):
            name = str(path.relative_to(self._directory))
            since = min(now, earlier.get(name, now))
            if now - since < _GRACE_SECONDS:
                self._state.retired[name] = since
            else:
                path.unlink(missing_ok=True)

    def _examine(self, candidate: AptCandidate, builder: SourceBuilder) -> bool:
        """Whether it is known afterwards what the package holds."""
        if self._planner.examined(candidate):
            return True
        try:
            found = builder.examine(candidate)
        except ArchsplitError as error:
            self._outcome.failures[candidate.name] = str(error)
            return False
        self._state.record(JournalEntry(examined={self._planner.key_of(candidate): found}), self._directory)
        return True

    def _follow(self, order: BuildPlan, builder: SourceBuilder) -> None:
        if build := self._earlier.following(order):
            self._take(build, SourceStatus.UNCHANGED)
            return
        source = self._state.generation_key(order.split[0].source)
        generation, stage = self._state.generations.get(source, 0) + 1, self._new_stage()
        build = builder.make(order, f"{order.suffix}.{generation}", stage)
        self._store(build, stage, {source: generation})

    def _new_stage(self) -> Path:
        stage = self._session.scratch.new_path()
        stage.mkdir()
        return stage

    def _store(self, build: SourceBuild, stage: Path, generations: dict[str, int]) -> None:
        # First the record, so that no file is ever there that a later run would not know to remove.
        self._state.record(JournalEntry(builds=[build], generations=generations), self._directory)
        for path in build.files(self._directory):
            move_durably(stage / path.name, path)
        self._take(build, SourceStatus.BUILT)

    def _take(self, build: SourceBuild, status: SourceStatus) -> None:
        self._current.append(build)
        self._outcome.rows.append(row_of(build, status))

    def _keep_earlier_builds(self, every_one: bool) -> None:
        replaced, seen = {name for build in self._current for name in build.names}, set[tuple[str, str]]()
        for build in reversed(self._state.builds):
            is_wanted = (every_one or self._stuck.intersection(build.split)) and replaced.isdisjoint(build.names)
            if is_wanted and seen.isdisjoint(build.originals.items()) and build.is_whole(self._directory):
                self._take(build, SourceStatus.KEPT)
                seen.update(build.originals.items())
