"""Fetching, opening and splitting the packages of one source."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from splitter.base.errors import ArchsplitError, from_os_error
from splitter.base.session import Session
from splitter.base.text import human_size
from splitter.features.repo.apt import PrivateApt
from splitter.features.repo.catalog import Offer
from splitter.features.repo.search import is_debug_package
from splitter.features.repo.state import Examined, FatSize, Lot
from splitter.features.repo.work_order import Knowledge, WorkOrder
from splitter.features.split.delivery import Delivery, Destination
from splitter.features.split.division import Division, divide, nothing_to_split, undivided
from splitter.features.split.options import SplitOptions
from splitter.features.split.plan import SplitPlan, plan_split
from splitter.formats.deb.format import DebFormat
from splitter.formats.deb.repository import index_entry
from splitter.package import Package

_DEB = DebFormat()


class Workshop:
    """Good while the session's present scratch space is. It fetches and unpacks each package at most once."""

    def __init__(self, knowledge: Knowledge, apt: PrivateApt, session: Session, say: Callable[[str], None]) -> None:
        self._knowledge, self._apt, self._session, self._say = knowledge, apt, session, say
        self._divisions: dict[Offer, Division] = {}
        self._files: dict[Offer, Path] = {}

    def examine(self, offer: Offer) -> Examined:
        with self._plain_errors():
            division = self._opened(offer)
        return Examined(division.saving()) if division.families else Examined(None, nothing_to_split(division).cause)

    def make(self, order: WorkOrder, suffix: str, stage: Path) -> Lot:
        """Writes the packages into `stage`."""
        with self._plain_errors():
            divisions = [*map(self._opened, order.split), *map(self._carried, order.along)]
            renewed = [replace(each, settings=replace(each.settings, version_suffix=suffix)) for each in divisions]
            plan = plan_split(renewed, SplitOptions(self._knowledge.policy.config))
            self._require_free_names(plan, order)
            self._say(f"splitting {', '.join(offer.name for offer in order.split)}")
            Delivery(Destination(stage), stage, self._session).carry_out(plan)
        name, version = order.split[0].source
        fat = {each.package.name: FatSize(each.package.download_size or 0, each.installed_size) for each in divisions}
        return Lot(
            source=name,
            version=version,
            order=order.lines,
            entries=entries_in(stage, self._session),
            split={offer.name: fat[offer.name] for offer in order.split},
            along=[offer.name for offer in order.along],
            warnings=[*self._warnings(divisions), *self._left_behind(order)],
        )

    def _opened(self, offer: Offer) -> Division:
        if offer not in self._divisions:
            package = self._read(offer, _DEB.read)
            settings = self._knowledge.policy.config.for_package(offer.name)
            self._divisions[offer] = divide(package, settings, self._session)
        return self._divisions[offer]

    def _carried(self, offer: Offer) -> Division:
        """Only a debug file changes with its library. Other packages, whose tests can take gigabytes, stay packed."""
        package = self._read(offer, _DEB.read if is_debug_package(offer) else _DEB.read_unopened)
        return undivided(package, self._knowledge.policy.config.for_package(offer.name))

    def _read(self, offer: Offer, read: Callable[[Path, Session], Package]) -> Package:
        if offer not in self._files:
            self._say(f"fetching {offer.name} ({human_size(offer.download_size)})")
            self._session.workers.progress(f"Fetching {offer.name}", 0, 0)
            self._files[offer] = self._apt.download(offer.name, offer.version, self._session.scratch.new_path())
        package = read(self._files[offer], self._session)
        if not package.identity or (package.name, package.version) != (offer.name, offer.version):
            raise ArchsplitError(f"the file that the index names for {offer.name} is {package.name} {package.version}")
        return package

    def _require_free_names(self, plan: SplitPlan, order: WorkOrder) -> None:
        own = {offer.name for offer in (*order.split, *order.along)}
        for name in (output.package.name for output in plan.outputs):
            if name not in own and name in self._knowledge.catalog.offers:
                raise ArchsplitError(f"splitting it would make {name}, and the sources have a package of that name")

    def _warnings(self, divisions: Sequence[Division]) -> list[str]:
        return [f"{each.package.name}: {warning}" for each in divisions for warning in each.warnings]

    def _left_behind(self, order: WorkOrder) -> list[str]:
        pairs = self._knowledge.catalog.left_behind([*order.split, *order.along], order.suffix)
        return [
            f"{other.name} needs exactly {offer.name} {offer.version}, so it cannot be installed with the split one"
            for other, offer in pairs
        ]

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """A failure of the system is this source's failure too, and no message names a scratch directory."""
        try:
            yield
        except (ArchsplitError, OSError) as error:
            message = str(from_os_error(error) if isinstance(error, OSError) else error)
            for path in self._files.values():
                message = message.replace(f"{path.parent}/", "")
            raise ArchsplitError(message) from error


def entries_in(stage: Path, session: Session) -> list[dict[str, str]]:
    """For the index, from the files as they were written."""
    return [index_entry(_DEB.read_label(path, session).metadata, path) for path in sorted(stage.iterdir())]
