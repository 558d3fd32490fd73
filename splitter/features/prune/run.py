"""The whole job of `prune`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from splitter.base.errors import BadInputError, already_split
from splitter.base.reasons import Reason
from splitter.base.session import Session
from splitter.base.text import plural, some
from splitter.features.prune.copies import Copies
from splitter.features.prune.in_place import InPlace, place_of
from splitter.features.prune.options import PruneOptions
from splitter.features.prune.outcome import Pruned, PrunedInput, Source
from splitter.features.prune.overview import overview_of
from splitter.features.prune.plan import PruningPlan
from splitter.features.prune.reading import OpenInput
from splitter.features.prune.swap import STAGED_PREFIX
from splitter.formats.inputs import find_inputs, index_of, others_beside
from splitter.gpu.devices import Gpu, in_order
from splitter.gpu.targets import Target, target_ids
from splitter.report.reasons import sentence

_MOST_NAMED = 3


def prune(
    given: Sequence[Path], output: Path | None, in_place: bool, options: PruneOptions, session: Session
) -> Pruned:
    """Takes the inputs one at a time, so that scratch space follows the largest. Nothing changes unless all succeed."""
    sources = _sources(given, in_place)
    result = Pruned(output or given[0], options.gpu_names, in_place, options.dry_run)
    overview = overview_of([place_of(source.path) for source in sources])
    writer = InPlace(overview, options, result, session) if in_place else Copies(output, options, result, session)
    stack = _Stack(options, ", ".join(map(str, given)))

    def finish(opened: OpenInput) -> None:
        top, members = opened.environment and opened.environment.root, opened.package.tree.members
        places = {path: os.path.join(top, path) for path in members} if top and overview.linked else {}
        linked = {path: overview.linked[place] for path, place in places.items() if place in overview.linked}
        plan = opened.planner.plan(stack.main_library[1], linked)
        stack.gaps += (os.path.join(opened.source.label, gap) for gap in plan.gaps)
        if not in_place and not opened.source.label:
            _require_gain(opened, plan)
        result.inputs.append(_summed_up(opened, plan, writer.put(opened, plan)))

    with writer.writing(sources, given), ExitStack() as scratch_of_waiting:
        waiting = []
        for source in sources:
            with ExitStack() as own:
                parent = writer.scratch_parent(source)
                own.enter_context(session.scratch_space(parent, STAGED_PREFIX) if parent else session.scratch_space())
                stack.add(opened := writer.open(source))
                if source is sources[-1]:
                    options.exclusions.require_matched()
                    stack.require_code()
                elif opened.planner.depends_on_main_library:
                    waiting.append(opened)
                    scratch_of_waiting.push(own.pop_all())
                    continue
                finish(opened)
        for opened in waiting:
            finish(opened)
    positions = {source: position for position, source in enumerate(sources)}
    result.inputs.sort(key=lambda each: positions[each.source])
    result.warnings = (*session.warnings, *stack.warnings())
    return result


def _sources(given: Sequence[Path], in_place: bool) -> list[Source]:
    """A folder of packages stands for them, and for a copy also for the files beside them that are no index."""
    sources = []
    for path in given:
        path.stat()
        found, label = find_inputs([path]), str(path) if len(given) > 1 else ""
        if found == [path]:
            sources.append(Source(path, label))
            continue
        if in_place and (index := index_of(path)):
            raise BadInputError(
                str(index), "it lists the packages' checksums, so they are not pruned in place", "use -o"
            )
        found += [] if in_place else others_beside(path)
        sources += (Source(each, os.path.join(label, each.name)) for each in found)
    places = {
        place_of(source.path) if in_place else Path(os.path.abspath(source.path)): source for source in sources[::-1]
    }
    # Two names of one file, or a directory and a part of it, are pruned once.
    return [
        source for place, source in reversed(places.items()) if not in_place or places.keys().isdisjoint(place.parents)
    ]


class _Stack:
    """What must be known of all the inputs together."""

    def __init__(self, options: PruneOptions, name: str) -> None:
        self._options, self._name = options, name
        self.main_library = (0, True)
        self.gaps: list[str] = []
        self._has_code = False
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
        self._has_code |= planner.has_code
        self._targets |= planner.targets
        self._served.update(planner.served_gpus)
        self._packages.append(subject.name)
        for each in (each for each in subject.unread if not each.is_link):
            path = each.path if subject.package.bare else os.path.join(label, each.path)
            self._unread.append(f"{path} is not read: {each.cause}")
        self._obstacles += (f"{path} is excluded" for path in subject.excluded)
        for path in {file.holder: None for file in subject.classified if file.holder and file.has_code}:
            reason = Reason.PACKED if subject.package.tree.members[path].content else Reason.LINKED_OUTSIDE
            self._obstacles.append(f"{subject.package.label(path)}: {sentence(reason, {})}")
        if environment := opened.environment:
            self._split += environment.split_packages
            for why, paths in environment.passed_over.items():
                self._passed_over.setdefault(why, []).extend(os.path.join(label, path) for path in paths)

    def require_code(self) -> None:
        """Refuses a GPU that has nothing, unless it is only one of a set such as gfx110X and another member has."""
        if not self._has_code:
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


def _require_gain(opened: OpenInput, plan: PruningPlan) -> None:
    """A copy that still has all the other GPUs' code is not what was asked for."""
    harmless = (
        Reason.NO_EVIDENCE,
        Reason.WITNESS,
        Reason.IMMOVABLE,
        Reason.EXCLUDED,
        Reason.UNSERVED,
        Reason.LINKED_OUTSIDE,
        Reason.PACKED,
    )
    obstacles = [left for left in plan.leftovers if left.reason not in harmless]
    if obstacles and not plan.contents and not plan.removed:
        left = obstacles[0]
        cause = f"no GPU code can be removed: {left.path}: {sentence(left.reason, left.details)}"
        raise BadInputError(opened.package.origin, cause)


def _summed_up(opened: OpenInput, plan: PruningPlan, output: Path | None) -> PrunedInput:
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
