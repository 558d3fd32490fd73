"""Bringing a repository in line with its sources, one source package at a time."""

from collections.abc import Callable, Sequence
from pathlib import Path

from splitter.base.errors import ArchsplitError
from splitter.base.files import move_durably
from splitter.base.session import Session
from splitter.elf.machines import Machine
from splitter.features.repo.apt import PrivateApt
from splitter.features.repo.catalog import Offer
from splitter.features.repo.outcome import RepoOutcome, Standing, row_of
from splitter.features.repo.signing import SigningKey
from splitter.features.repo.state import Lot, State
from splitter.features.repo.tools import make_tools, tools_order
from splitter.features.repo.work_order import Knowledge, WorkOrder
from splitter.features.repo.workshop import Workshop
from splitter.formats.deb.repository import index_text, is_published, publish


def made_before(order: Sequence[str], state: State, directory: Path) -> Lot | None:
    """Only the latest lot with its packages counts: apt would not go back to an earlier one's lower version."""
    superseded: set[str] = set()
    for lot in reversed(state.lots):
        if lot.order == order and superseded.isdisjoint(lot.names) and lot.is_whole(directory):
            return lot
        superseded |= lot.names
    return None


def index_of(lots: Sequence[Lot]) -> bytes:
    return index_text(entry for lot in lots for entry in lot.entries)


class Update:
    """Each finished step is stored at once, so that another run can go on from it. Only `publish` shows to apt."""

    def __init__(self, knowledge: Knowledge, apt: PrivateApt, outcome: RepoOutcome, session: Session) -> None:
        self._knowledge, self._apt, self._outcome, self._session = knowledge, apt, outcome, session
        self._state, self._directory = knowledge.state, outcome.directory
        self._current: list[Lot] = []
        # The packages whose earlier lots stay, because no newer could be made.
        self._stuck: set[str] = set()

    def add_tools(self, machine: Machine) -> None:
        if lot := made_before(tools_order(machine), self._state, self._directory):
            self._take(lot, Standing.UNCHANGED)
            return
        with self._session.scratch_space():
            stage = self._new_stage()
            self._store(make_tools(machine, stage, self._session), stage)

    def add_source(self, candidates: Sequence[Offer], say: Callable[[str], None]) -> None:
        """A failure is noted, and does not end the run."""
        with self._session.scratch_space():
            workshop = Workshop(self._knowledge, self._apt, self._session, say)
            failed = {offer.name for offer in candidates if not self._examine(offer, workshop)}
            if any(failed.intersection(lot.split) for lot in self._state.lots):
                self._stuck.update(offer.name for offer in candidates)
                return
            try:
                if order := self._knowledge.work_order(candidates):
                    self._follow(order, workshop)
            except ArchsplitError as error:
                names = [offer.name for offer in candidates if not self._knowledge.reason_to_pass_over(offer)]
                self._outcome.failures = dict.fromkeys(names, str(error)) | self._outcome.failures
                self._stuck.update(names)

    def publish(self, key: SigningKey | None, drop_nothing: bool) -> None:
        """Replaces the index, and only then removes the files that it no longer lists."""
        self._keep_earlier_lots(drop_nothing)
        state, index, signed_by = self._state, index_of(self._current), key.fingerprint if key else None
        if state.signed_by != signed_by or not is_published(self._directory, index, bool(key)):
            publish(self._directory, index, key.sign if key else None, self._session.scratch)
        wanted = {path for lot in self._current for path in lot.files(self._directory)}
        for lot in (lot for lot in state.lots if lot not in self._current):
            if not any(lot.names & other.names for other in self._current):
                self._outcome.rows.append(row_of(lot, Standing.DROPPED))
            for path in lot.files(self._directory).keys() - wanted:
                path.unlink(missing_ok=True)
        state.lots, state.signed_by = self._current, signed_by
        state.save(self._directory)
        self._outcome.lots = self._current

    def _examine(self, offer: Offer, workshop: Workshop) -> bool:
        """Whether it is known afterwards what the package holds."""
        if self._knowledge.examined(offer):
            return True
        try:
            self._state.examined[self._knowledge.key_of(offer)] = workshop.examine(offer)
        except ArchsplitError as error:
            self._outcome.failures[offer.name] = str(error)
            return False
        self._state.save(self._directory)
        return True

    def _follow(self, order: WorkOrder, workshop: Workshop) -> None:
        if lot := made_before(order.lines, self._state, self._directory):
            self._take(lot, Standing.UNCHANGED)
            return
        source = " ".join(order.split[0].source)
        generation, stage = self._state.generations.get(source, 0) + 1, self._new_stage()
        lot = workshop.make(order, f"{order.suffix}.{generation}", stage)
        self._state.generations[source] = generation
        self._store(lot, stage)

    def _new_stage(self) -> Path:
        stage = self._session.scratch.new_path()
        stage.mkdir()
        return stage

    def _store(self, lot: Lot, stage: Path) -> None:
        # First the record, so that no file is ever there that a later run would not know to remove.
        self._state.lots = [*(other for other in self._state.lots if other != lot), lot]
        self._state.save(self._directory)
        for path in lot.files(self._directory):
            move_durably(stage / path.name, path)
        self._take(lot, Standing.BUILT)

    def _take(self, lot: Lot, standing: Standing) -> None:
        self._current.append(lot)
        self._outcome.rows.append(row_of(lot, standing))

    def _keep_earlier_lots(self, every_one: bool) -> None:
        for lot in reversed(self._state.lots):
            is_replaced = any(lot.names & other.names for other in self._current)
            if (every_one or self._stuck.intersection(lot.split)) and not is_replaced and lot.is_whole(self._directory):
                self._take(lot, Standing.KEPT)
