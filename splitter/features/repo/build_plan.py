"""What is to be made of a source package, as far as that can be told without fetching anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from splitter.base.errors import ArchsplitError
from splitter.base.text import human_size
from splitter.features.repo.catalog import AptCandidate, Catalog
from splitter.features.repo.request import Policy
from splitter.features.repo.state import Examination, SourceBuild, State
from splitter.features.split.division import too_little
from splitter.formats.deb.dependencies import shuts_out
from splitter.formats.deb.repacking import SUFFIX, older_selves, version_suffix


@dataclass(frozen=True)
class BuildPlan:
    split: Sequence[AptCandidate]
    along: Sequence[AptCandidate]
    # Without the generation.
    suffix: str
    fingerprint: str
    # Each package that names one of their old versions and keeps its own, with the package that it names.
    relatives: Sequence[tuple[AptCandidate, AptCandidate]]

    @property
    def lines(self) -> list[str]:
        """The form in which it is stored and compared."""
        return [self.fingerprint, *(f"split {o.key}" for o in self.split), *(f"along {o.key}" for o in self.along)]

    @property
    def obstacle(self) -> str | None:
        """Why it must not be published: a relative could then no longer be installed."""
        for other, ours in self.relatives:
            if shuts_out(other.fields, ours.name, ours.version, self.suffix):
                return f"{other.name} conflicts with every {ours.name} after {ours.version}, and so with a split one"
        return None


class EarlierBuilds:
    """The stored builds that may be published again."""

    def __init__(self, state: State, directory: Path) -> None:
        self._directory = directory
        self._by_order: dict[tuple[str, ...], SourceBuild] = {}
        superseded: set[tuple[str, str]] = set()
        # Only the last that was made of an original will do, because apt would not go back to a lower version.
        for build in reversed(state.builds):
            if superseded.isdisjoint(build.originals.items()):
                self._by_order.setdefault(tuple(build.order), build)
            superseded.update(build.originals.items())

    def made_from(self, order: Sequence[str]) -> SourceBuild | None:
        build = self._by_order.get(tuple(order))
        return build if build and build.is_whole(self._directory) else None

    def following(self, plan: BuildPlan) -> SourceBuild | None:
        """0.2.0's packages do not provide their old versions. They are made again only if a relative needs that."""
        build = self.made_from(plan.lines)
        return None if build and plan.relatives and not any(map(older_selves, build.entries)) else build


@dataclass(frozen=True)
class BuildPlanner:
    """The sources' lists, and what earlier runs found in their packages."""

    catalog: Catalog
    policy: Policy
    state: State

    def key_of(self, candidate: AptCandidate) -> str:
        return f"{candidate.key} {self.policy.fingerprint}"

    def examined(self, candidate: AptCandidate) -> Examination | None:
        """What is known of a package's contents. None if it must be opened."""
        size, least = candidate.installed_size, self.policy.min_saving
        if size is not None and size < least:
            return Examination(None, f"it takes only {human_size(size)}, and --min-saving is {human_size(least)}")
        return self.state.examined.get(self.key_of(candidate))

    def reason_to_pass_over(self, candidate: AptCandidate) -> str | None:
        """Why a package is not split. None if it is to be, or has not been examined."""
        found, least = self.examined(candidate), self.policy.min_saving
        if found and found.saving is None:
            return found.cause
        return too_little(found.saving, least) if found and found.saving is not None and found.saving < least else None

    def build_plan(self, candidates: Sequence[AptCandidate]) -> BuildPlan | None:
        """What to make of the candidates of one source. None if none is known to be worth splitting."""
        split = [
            candidate
            for candidate in candidates
            if self.examined(candidate) and not self.reason_to_pass_over(candidate)
        ]
        if not split:
            return None
        suffix = self._suffix(split[0])
        along = self.catalog.brought_along(split, suffix)
        renewed = {candidate.name: candidate for candidate in (*split, *along)}
        upset = ((other, ours) for ours in renewed.values() for other in self.catalog.upset_by(ours, suffix))
        relatives = [(other, ours) for other, ours in upset if other.name not in renewed]
        return BuildPlan(split, along, suffix, self.policy.fingerprint, relatives)

    def _suffix(self, candidate: AptCandidate) -> str:
        chosen = self.policy.config.for_package(candidate.name).version_suffix
        if chosen == "":
            raise ArchsplitError("its version-suffix is empty, so apt could not tell it from the unsplit package")
        if chosen is None and " ".join(candidate.source) in self.state.generations:
            # 0.2.0 has published this version, and apt would not go from its suffix to a lower one.
            return SUFFIX if candidate.line("Origin") == "Ubuntu" else f"+{SUFFIX}"
        return version_suffix(chosen, (each.version for each in self.catalog.of_source(candidate.source)))
