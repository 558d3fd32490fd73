"""What `prune` must know of all its inputs together, and what it reports of each."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from splitter.base.errors import BadInputError, already_split
from splitter.base.reasons import Reason
from splitter.base.text import plural, some
from splitter.features.prune.options import PruneOptions
from splitter.features.prune.outcome import PrunedInput
from splitter.features.prune.plan import PruningPlan
from splitter.features.prune.reading import OpenInput
from splitter.gpu.devices import Gpu, in_order
from splitter.gpu.targets import Target, target_ids
from splitter.report.reasons import sentence

_MOST_NAMED = 3


class AllInputs:
    """What must be known of all the inputs together."""

    def __init__(self, options: PruneOptions, name: str) -> None:
        self._options, self._name = options, name
        self.main_library = (0, True)
        self.gaps: list[str] = []
        self.has_code = False
        self._targets: set[Target] = set()
        self._served: set[Gpu] = set()
        self._packages: list[str] = []
        self._split: list[str] = []
        self._unread: list[str] = []
        self._obstacles: list[str] = []
        self._passed_over: dict[str, list[str]] = {}

    def add(self, opened: OpenInput) -> None:
        planner, subject, label = opened.planner, opened.planner.subject, opened.source.label
        self.main_library = max(self.main_library, planner.main_library)
        self.has_code |= planner.has_code
        self._targets |= planner.targets
        self._served.update(planner.served_gpus)
        self._packages.append(subject.name)
        for each in (each for each in subject.unread if not each.is_link):
            path = each.path if subject.package.bare else os.path.join(label, each.path)
            self._unread.append(f"{path} is not read: {each.cause}")
        self._obstacles += (f"{path} is excluded" for path in subject.excluded)
        kpacked = (file.path for file in subject.files if file.inventory.kpack)
        self._obstacles += (f"kpack has split {path}; give the directory that has its archives" for path in kpacked)
        for path in {file.holder: None for file in subject.classified if file.holder and file.has_code}:
            reason = Reason.PACKED if subject.package.tree.members[path].content else Reason.LINKED_OUTSIDE
            self._obstacles.append(f"{subject.package.label(path)}: {sentence(reason, {})}")
        if environment := opened.environment:
            self._split += environment.split_packages
            for why, paths in environment.passed_over.items():
                self._passed_over.setdefault(why, []).extend(os.path.join(label, path) for path in paths)

    def require_code(self) -> None:
        """Refuses a GPU that has nothing, unless it is only one of a set such as gfx110X and another member has."""
        if not self.has_code:
            if self._split:
                raise already_split(self._name)
            obstacles = [*self._obstacles, *self._unread, *self._passing_over()]
            raise BadInputError(
                self._name, f"no GPU code can be removed: {obstacles[0]}" if obstacles else "no GPU code found"
            )
        unserved = (request for request in self._options.listed.requests if self._served.isdisjoint(request.gpus))
        if lacking := " ".join(gpu.name for gpu in in_order(gpu for request in unserved for gpu in request.gpus)):
            present = " ".join(target_ids(self._targets))
            raise BadInputError(self._name, f"it has no code for {lacking}; the targets present are {present}")

    def warnings(self) -> Iterator[str]:
        yield from self._options.config.unused_tables(self._packages)
        if lacking := [gpu.name for gpu in self._options.listed.gpus if gpu not in self._served]:
            yield f"{self._name} has no code for {' '.join(lacking)}"
        yield from _first_few(self.gaps, "such gap", "`archsplit check` lists them, and this run has caused none")
        yield from _first_few(self._unread, "file", "`archsplit inspect` lists what is not read, all of which stays")
        yield from self._passing_over()
        if self._split:
            yield f"what is split stays as it is: {some(self._split, _MOST_NAMED)}"

    def _passing_over(self) -> Iterator[str]:
        for why, (first, *others) in self._passed_over.items():
            yield f"{first} is passed over{f', like {len(others):,} more' if others else ''}: {why}"


def _first_few(warnings: Sequence[str], noun: str, advice: str) -> Iterator[str]:
    yield from warnings[:_MOST_NAMED]
    if rest := len(warnings[_MOST_NAMED:]):
        yield f"and {plural(rest, f'more {noun}')}; {advice}"


def summed_up(opened: OpenInput, plan: PruningPlan, output: Path | None) -> PrunedInput:
    source, tree = opened.source, opened.package.tree
    is_one_file = opened.package.bare or (opened.environment and not source.path.is_dir())

    def shown(path: str) -> str:
        return source.label or path if is_one_file else os.path.join(source.label, path)

    return PrunedInput(
        source,
        output,
        PruningPlan().size_after(tree),
        plan.size_after(tree),
        tuple(sorted(map(shown, plan.contents))),
        tuple(sorted(map(shown, plan.removed))),
        tuple(replace(left, path=shown(left.path)) for left in plan.leftovers),
    )
