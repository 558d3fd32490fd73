"""Bringing a repository in line with its sources, one source package at a time."""

from collections.abc import Callable, Sequence
from pathlib import Path

from splitter.base.errors import ArchsplitError
from splitter.base.files import move_durably
from splitter.base.session import Session
from splitter.elf.machines import Machine
from splitter.features.repo.apt import PrivateApt
from splitter.features.repo.build_plan import BuildPlan, BuildPlanner
from splitter.features.repo.builder import SourceBuilder
from splitter.features.repo.catalog import AptCandidate
from splitter.features.repo.outcome import RepoOutcome, SourceStatus, row_of
from splitter.features.repo.signing import SigningKey
from splitter.features.repo.state import SourceBuild, State
from splitter.features.repo.tools import make_tools, tools_order
from splitter.formats.deb.repository import index_text, is_published, publish


def made_before(order: Sequence[str], state: State, directory: Path) -> SourceBuild | None:
    """The stored build for that order, if it is its packages' latest: apt would not go back to a lower version."""
    superseded: set[str] = set()
    for build in reversed(state.builds):
        if build.order == order and superseded.isdisjoint(build.names) and build.is_whole(directory):
            return build
        superseded |= build.names
    return None


def index_of(builds: Sequence[SourceBuild]) -> bytes:
    return index_text(entry for build in builds for entry in build.entries)


class Update:
    """Each finished step is stored at once, so that another run can go on from it. Only `publish` shows to apt."""

    def __init__(self, planner: BuildPlanner, apt: PrivateApt, outcome: RepoOutcome, session: Session) -> None:
        self._planner, self._apt, self._outcome, self._session = planner, apt, outcome, session
        self._state, self._directory = planner.state, outcome.directory
        self._current: list[SourceBuild] = []
        # The packages whose earlier builds stay, because no newer could be made.
        self._stuck: set[str] = set()

    def add_tools(self, machine: Machine) -> None:
        if build := made_before(tools_order(machine), self._state, self._directory):
            self._take(build, SourceStatus.UNCHANGED)
            return
        with self._session.scratch_space():
            stage = self._new_stage()
            self._store(make_tools(machine, stage, self._session), stage)

    def add_source(self, candidates: Sequence[AptCandidate], say: Callable[[str], None]) -> None:
        """A failure is noted, and does not end the run."""
        with self._session.scratch_space():
            builder = SourceBuilder(self._planner, self._apt, self._session, say)
            failed = {candidate.name for candidate in candidates if not self._examine(candidate, builder)}
            if any(failed.intersection(build.split) for build in self._state.builds):
                self._stuck.update(candidate.name for candidate in candidates)
                return
            try:
                if order := self._planner.build_plan(candidates):
                    self._follow(order, builder)
            except ArchsplitError as error:
                names = [candidate.name for candidate in candidates if not self._planner.reason_to_pass_over(candidate)]
                self._outcome.failures = dict.fromkeys(names, str(error)) | self._outcome.failures
                self._stuck.update(names)

    def publish(self, key: SigningKey | None, drop_nothing: bool) -> None:
        """Replaces the index, and only then removes the files that it no longer lists."""
        self._keep_earlier_builds(drop_nothing)
        state, index, signed_by = self._state, index_of(self._current), key.fingerprint if key else None
        if state.signed_by != signed_by or not is_published(self._directory, index, bool(key)):
            publish(self._directory, index, key.sign if key else None, self._session.scratch)
        wanted = {path for build in self._current for path in build.files(self._directory)}
        for build in (build for build in state.builds if build not in self._current):
            if not any(build.names & other.names for other in self._current):
                self._outcome.rows.append(row_of(build, SourceStatus.DROPPED))
            for path in build.files(self._directory).keys() - wanted:
                path.unlink(missing_ok=True)
        state.builds, state.signed_by = self._current, signed_by
        state.save(self._directory)
        self._outcome.builds = self._current

    def _examine(self, candidate: AptCandidate, builder: SourceBuilder) -> bool:
        """Whether it is known afterwards what the package holds."""
        if self._planner.examined(candidate):
            return True
        try:
            self._state.examined[self._planner.key_of(candidate)] = builder.examine(candidate)
        except ArchsplitError as error:
            self._outcome.failures[candidate.name] = str(error)
            return False
        self._state.save(self._directory)
        return True

    def _follow(self, order: BuildPlan, builder: SourceBuilder) -> None:
        if build := made_before(order.lines, self._state, self._directory):
            self._take(build, SourceStatus.UNCHANGED)
            return
        source = self._state.generation_key(order.split[0].source)
        generation, stage = self._state.generations.get(source, 0) + 1, self._new_stage()
        build = builder.make(order, f"{order.suffix}.{generation}", stage)
        self._state.generations[source] = generation
        self._store(build, stage)

    def _new_stage(self) -> Path:
        stage = self._session.scratch.new_path()
        stage.mkdir()
        return stage

    def _store(self, build: SourceBuild, stage: Path) -> None:
        # First the record, so that no file is ever there that a later run would not know to remove.
        self._state.builds = [*(other for other in self._state.builds if other != build), build]
        self._state.save(self._directory)
        for path in build.files(self._directory):
            move_durably(stage / path.name, path)
        self._take(build, SourceStatus.BUILT)

    def _take(self, build: SourceBuild, status: SourceStatus) -> None:
        self._current.append(build)
        self._outcome.rows.append(row_of(build, status))

    def _keep_earlier_builds(self, every_one: bool) -> None:
        for build in reversed(self._state.builds):
            is_replaced = any(build.names & other.names for other in self._current)
            if (
                (every_one or self._stuck.intersection(build.split))
                and not is_replaced
                and build.is_whole(self._directory)
            ):
                self._take(build, SourceStatus.KEPT)
