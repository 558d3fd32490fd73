"""Which split projects a wheel needs, so that a GPU's extra can reach them all."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from splitter.formats.wheel.label import core_metadata, requirements
from splitter.package import Package

# Markers that must all hold.
Condition = frozenset[str]
# One comparison in a marker, as `packaging` writes it.
_COMPARISON = re.compile(r'(\w+|"[^"]*") (?:[=!~<>]=+|[<>]|not in|in) (\w+|"[^"]*")')
_CONSTANTS = {True: 'python_version >= "0"', False: 'python_version < "0"'}


class Stack:
    """The wheels of one output. `split` are the names of those that have families."""

    def __init__(self, wheels: Iterable[Package], split: Collection[str]) -> None:
        self._split = split
        self._passed_on: dict[str, list[Requirement]] = defaultdict(list)
        users = defaultdict(set)
        for wheel in (wheel for wheel in wheels if wheel.name not in split):
            for each in requirements(wheel):
                self._passed_on[wheel.name].append(each)
                users[canonicalize_name(each.name)].add(wheel.name)
        # The projects that are split, or that lead to one that is.
        self._relevant, pending = set(split), list(split)
        while pending:
            new = users[canonicalize_name(pending.pop())] - self._relevant
            self._relevant |= new
            pending += new

    def needs_of(self, common: Package) -> list[tuple[str, Condition]]:
        """The nearest split projects, each of which passes an extra on to those below it, and when each is needed.

        pip cannot make one extra depend on another, so what any of the wheel's own extras needs counts as needed.
        """
        extras = ["", *core_metadata(common).get("provides_extra", ())]
        pending = list(self._steps(requirements(common), extras, frozenset()))
        seen: dict[tuple[str, str], list[Condition]] = defaultdict(list)
        while pending:
            project, extra, condition = pending.pop()
            if project != common.name and not any(known <= condition for known in seen[project, extra]):
                seen[project, extra].append(condition)
                pending += self._steps(self._passed_on.get(project, ()), [extra], condition)
        found = {(project, each) for (project, _), own in seen.items() for each in own if project in self._split}
        return sorted(found, key=lambda pair: (pair[0], sorted(pair[1])))

    def _steps(
        self, needs: Iterable[Requirement], extras: Collection[str], so_far: Condition
    ) -> Iterator[tuple[str, str, Condition]]:
        for need in needs:
            if (project := canonicalize_name(need.name)) in self._relevant:
                markers = {_without_extra(need.marker, extra) for extra in extras} if need.marker else {""}
                for marker in (each for each in markers if each is not None):
                    condition = so_far | {marker} if marker else so_far
                    yield from ((project, extra, condition) for extra in ("", *sorted(need.extras)))


def _without_extra(marker: Marker, extra: str) -> str | None:
    """What is left of a marker once the extra is known: empty if it always holds, and None if it never can."""

    def settled(found: re.Match[str]) -> str:
        return _CONSTANTS[Marker(found[0]).evaluate({"extra": extra})] if "extra" in found.groups() else found[0]

    def holds_if_all_else_is(value: bool) -> bool:
        assumed = _COMPARISON.sub(lambda m: m[0] if m[0] in _CONSTANTS.values() else _CONSTANTS[value], rest)
        return Marker(assumed).evaluate()

    # A comparison that has no meaning holds for no installer.
    with suppress(ValueError):
        rest = _COMPARISON.sub(settled, str(marker))
        return "" if holds_if_all_else_is(False) else rest if holds_if_all_else_is(True) else None
    return None
