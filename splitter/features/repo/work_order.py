"""What is to be made of a source package, as far as that can be told without fetching anything."""

from collections.abc import Sequence
from dataclasses import dataclass

from splitter.base.errors import ArchsplitError
from splitter.base.text import human_size
from splitter.config.settings import DEFAULT_VERSION_SUFFIX
from splitter.features.repo.catalog import Catalog, Offer
from splitter.features.repo.request import Policy
from splitter.features.repo.state import Examined, State
from splitter.features.split.division import too_little


@dataclass(frozen=True)
class WorkOrder:
    split: Sequence[Offer]
    along: Sequence[Offer]
    # Without the generation.
    suffix: str
    fingerprint: str

    @property
    def lines(self) -> list[str]:
        """The form in which it is stored and compared."""
        return [self.fingerprint, *(f"split {o.key}" for o in self.split), *(f"along {o.key}" for o in self.along)]


@dataclass(frozen=True)
class Knowledge:
    """The sources' lists, and what earlier runs found in their packages."""

    catalog: Catalog
    policy: Policy
    state: State

    def key_of(self, offer: Offer) -> str:
        return f"{offer.key} {self.policy.fingerprint}"

    def examined(self, offer: Offer) -> Examined | None:
        """None if the package must be opened."""
        size, least = offer.installed_size, self.policy.min_saving
        if size is not None and size < least:
            return Examined(None, f"it takes only {human_size(size)}, and --min-saving is {human_size(least)}")
        return self.state.examined.get(self.key_of(offer))

    def reason_to_pass_over(self, offer: Offer) -> str | None:
        """None if it is to be split, or has not been examined."""
        found, least = self.examined(offer), self.policy.min_saving
        if found and found.saving is None:
            return found.cause
        return too_little(found.saving, least) if found and found.saving is not None and found.saving < least else None

    def work_order(self, candidates: Sequence[Offer]) -> WorkOrder | None:
        """For the candidates of one source. None if none is known to be worth splitting."""
        split = [offer for offer in candidates if self.examined(offer) and not self.reason_to_pass_over(offer)]
        if not split:
            return None
        suffix = self._suffix(split[0])
        return WorkOrder(split, self.catalog.brought_along(split, suffix), suffix, self.policy.fingerprint)

    def _suffix(self, offer: Offer) -> str:
        chosen = self.policy.config.for_package(offer.name).version_suffix
        if chosen == "":
            raise ArchsplitError("its version-suffix is empty, so apt could not tell it from the unsplit package")
        # Ubuntu's next upload of 1.0-1 is 1.0-1ubuntu1 or 1.0-1build1, and both sort before a plus.
        is_ubuntu = offer.line("Origin") == "Ubuntu"
        return chosen or (DEFAULT_VERSION_SUFFIX.lstrip("+") if is_ubuntu else DEFAULT_VERSION_SUFFIX)
