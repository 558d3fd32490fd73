"""The whole job of `prune`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.reasons import Reason
from splitter.base.session import Session
from splitter.features.prune.all_inputs import AllInputs, summed_up
from splitter.features.prune.copies import Copies
from splitter.features.prune.in_place import InPlace, place_of
from splitter.features.prune.lists import stale_on_disk
from splitter.features.prune.options import PruneOptions
from splitter.features.prune.outcome import Pruned, Source
from splitter.features.prune.overview import overview_of
from splitter.features.prune.plan import PruningPlan
from splitter.features.prune.reading import OpenInput
from splitter.features.prune.swap import STAGED_PREFIX
from splitter.formats.inputs import find_inputs, index_of, others_beside
from splitter.formats.tree_lists import TreeLists
from splitter.report.reasons import sentence


def prune(
    given: Sequence[Path], output: Path | None, in_place: bool, options: PruneOptions, session: Session
) -> Pruned:
    """Takes the inputs one at a time, so that scratch space follows the largest. Nothing changes unless all succeed."""
    sources = _sources(given, in_place)
    result = Pruned(output or given[0], options.gpu_names, in_place, options.dry_run)
    overview = overview_of([place_of(source.path) for source in sources])
    writer = InPlace(overview, options, result, session) if in_place else Copies(output, options, result, session)
    stack = AllInputs(options, ", ".join(map(str, given)))

    def finish(opened: OpenInput) -> None:
        top, members = opened.environment and opened.environment.root, opened.package.tree.members
        places = {path: os.path.join(top, path) for path in members} if top and overview.linked else {}
        linked = {path: overview.linked[place] for path, place in places.items() if place in overview.linked}
        plan = opened.planner.plan(stack.main_library[1], linked)
        stack.gaps += (os.path.join(opened.source.label, gap) for gap in plan.gaps)
        if not in_place and not opened.source.label:
            _require_gain(opened, plan)
        if top:
            session.warnings += stale_on_disk(top, in_place, plan.changed, session.scratch)
        elif opened.archive:
            session.warnings += TreeLists(opened.package.tree, session.scratch).stale_warnings(plan.changed)
        result.inputs.append(summed_up(opened, plan, writer.put(opened, plan)))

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
