"""Which of the inputs are worth splitting."""

from collections.abc import Sequence

from splitter.base.errors import BadInputError
from splitter.features.split.division import Division, nothing_to_split, too_little, undivided
from splitter.formats.registry import packaging_of


class SavingFilter:
    """Takes the sources of one run in turn, and adds a warning for each package that it passes over."""

    def __init__(self, min_saving: int, warnings: list[str]) -> None:
        self._min_saving, self._warnings = min_saving, warnings
        self._refusals: list[BadInputError] = []
        self._met_code = False

    def worth_splitting(self, source: Sequence[Division]) -> list[Division]:
        """All of them if any is, because the others must follow it to its new version. Otherwise none."""
        sifted = list(map(self._sifted, source))
        if any(division.families for division in sifted) or packaging_of(source[0].package).passes_on:
            return sifted
        for refusal in (nothing_to_split(division) for division in source if not division.families):
            self._refusals.append(refusal)
            self._warnings.append(f"{refusal.name} is passed over: {refusal.cause}")
        return []

    def require_some_code(self) -> None:
        """Raises if no input at all had anything to move, however little, unless all were passed on."""
        if not self._met_code and self._refusals:
            raise self._refusals[0]
        if not self._met_code:
            self._warnings.append("no input has GPU code that can be moved, so all are passed on as they are")

    def _sifted(self, division: Division) -> Division:
        if not division.families:
            return division
        self._met_code = True
        if not self._min_saving or (saving := division.saving()) >= self._min_saving:
            return division
        self._warnings.append(f"{division.package.origin} is passed over: {too_little(saving, self._min_saving)}")
        return undivided(division.package, division.settings)
