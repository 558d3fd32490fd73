"""Fetching, opening and splitting the packages of one source."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from splitter.base.errors import ArchsplitError, from_os_error
from splitter.base.resources import shipped
from splitter.base.session import Session
from splitter.base.text import human_size
from splitter.features.repo.apt import PrivateApt
from splitter.features.repo.build_plan import BuildPlan, BuildPlanner
from splitter.features.repo.catalog import AptCandidate
from splitter.features.repo.search import is_debug_package
from splitter.features.repo.state import Examination, FatSize, SourceBuild
from splitter.features.split.division import Division, divide, nothing_to_split, undivided
from splitter.features.split.options import SplitOptions
from splitter.features.split.output import Destination, OutputWriter
from splitter.features.split.plan import SplitPlan, plan_split
from splitter.formats.deb.format import DebFormat
from splitter.formats.deb.repository import index_entry
from splitter.package import Package

_DEB = DebFormat()


class SourceBuilder:
    """Fetches and splits one source, opening each package once. Good while the present scratch space is."""

    def __init__(self, planner: BuildPlanner, apt: PrivateApt, session: Session, say: Callable[[str], None]) -> None:
        self._planner, self._apt, self._session, self._say = planner, apt, session, say
        self._divisions: dict[AptCandidate, Division] = {}
        self._files: dict[AptCandidate, Path] = {}

    def examine(self, candidate: AptCandidate) -> Examination:
        with self._plain_errors():
            division = self._opened(candidate)
        return (
            Examination(division.saving()) if division.families else Examination(None, nothing_to_split(division).cause)
        )

    def make(self, order: BuildPlan, suffix: str, stage: Path) -> SourceBuild:
        """Writes the packages into `stage`."""
        with self._plain_errors():
            divisions = [*map(self._opened, order.split), *map(self._carried, order.along)]
            renewed = [replace(each, settings=replace(each.settings, version_suffix=suffix)) for each in divisions]
            # Not the templates of whichever directory this runs in.
            options = SplitOptions(self._planner.policy.config, templates=shipped("debian-templates"))
            plan = plan_split(renewed, options)
            self._require_free_names(plan, order)
            self._say(f"splitting {', '.join(candidate.name for candidate in order.split)}")
            OutputWriter(Destination(stage), stage, self._session).carry_out(plan)
        name, version = order.split[0].source
        fat = {each.package.name: FatSize(each.package.download_size or 0, each.installed_size) for each in divisions}
        return SourceBuild(
            source=name,
            version=version,
            order=order.lines,
            entries=entries_in(stage, self._session),
            split={candidate.name: fat[candidate.name] for candidate in order.split},
            along=[candidate.name for candidate in order.along],
            warnings=self._warnings(divisions),
            optional=[each.package.name for each in divisions if each.families and _is_optional(each)],
        )

    def _opened(self, candidate: AptCandidate) -> Division:
        if candidate not in self._divisions:
            package = self._read(candidate, _DEB.read)
            settings = self._planner.policy.config.for_package(candidate.name)
            self._divisions[candidate] = divide(package, settings, self._session)
        return self._divisions[candidate]

    def _carried(self, candidate: AptCandidate) -> Division:
        """Only a debug file changes with its library. Other packages, whose tests can take gigabytes, stay packed."""
        package = self._read(candidate, _DEB.read if is_debug_package(candidate) else _DEB.read_unopened)
        return undivided(package, self._planner.policy.config.for_package(candidate.name))

    def _read(self, candidate: AptCandidate, read: Callable[[Path, Session], Package]) -> Package:
        if candidate not in self._files:
            self._say(f"fetching {candidate.name} ({human_size(candidate.download_size)})")
            self._session.workers.progress(f"Fetching {candidate.name}", 0, 0)
            self._files[candidate] = self._apt.download(
                candidate.name, candidate.version, self._session.scratch.new_path()
            )
        package = read(self._files[candidate], self._session)
        if not package.identity or (package.name, package.version) != (candidate.name, candidate.version):
            raise ArchsplitError(
                f"the file that the index names for {candidate.name} is {package.name} {package.version}"
            )
        return package

    def _require_free_names(self, plan: SplitPlan, order: BuildPlan) -> None:
        own = {candidate.name for candidate in (*order.split, *order.along)}
        for name in (output.package.name for output in plan.outputs):
            if name not in own and name in self._planner.catalog.versions:
                raise ArchsplitError(f"splitting it would make {name}, and the sources have a package of that name")

    def _warnings(self, divisions: Sequence[Division]) -> list[str]:
        return [f"{each.package.name}: {warning}" for each in divisions for warning in each.warnings]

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


def _is_optional(division: Division) -> bool:
    return not division.libraries and all(file.rule.optional for file in division.data_files.values())


def entries_in(stage: Path, session: Session) -> list[dict[str, str]]:
    """The index's entries for the files as they were written."""
    return [index_entry(_DEB.read_label(path, session).metadata, path) for path in sorted(stage.iterdir())]
