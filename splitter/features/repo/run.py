"""The whole job of `repo`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.session import Session
from splitter.elf.machines import BY_DEBIAN_NAME, Machine
from splitter.features.repo.apt import PrivateApt, native_architecture
from splitter.features.repo.build_plan import BuildPlanner
from splitter.features.repo.catalog import Catalog
from splitter.features.repo.outcome import RepoOutcome, SourceRow, SourceStatus, row_of
from splitter.features.repo.request import Request, package_names, policy_of
from splitter.features.repo.search import Search, search
from splitter.features.repo.signing import find_key
from splitter.features.repo.state import State, load_state, locked
from splitter.features.repo.tools import TOOLS_SOURCE, tools_order
from splitter.features.repo.update import Update, index_of, made_before
from splitter.formats.deb.repository import is_published
from splitter.loader.build import require_loader

# Takes a line that says what is being done.
Narrator = Callable[[str], None]


def update_repository(request: Request, directory: Path, session: Session, say: Narrator) -> RepoOutcome:
    machine, earlier = _machine(), load_state(directory)
    request = _settled(request if request.is_complete else request.over(earlier.request), machine)
    if earlier.signed_by and not request.sign_key:
        hint = f"add --sign-key {earlier.signed_by}"
        raise BadInputError(str(directory), "it is signed, and its users' apt would refuse it unsigned", hint)
    key, policy = find_key(request.sign_key) if request.sign_key else None, policy_of(request)
    require_loader(machine)
    with session.scratch_space():
        apt, catalog, found = _consult_sources(request, machine, session, say)
        with locked(directory) as place, session.scratch_space(place):
            state = load_state(directory)
            state.request = replace(request, config=policy.config.origin and str(Path(policy.config.origin).absolute()))
            planner = BuildPlanner(catalog, policy, state)
            outcome = RepoOutcome(directory, False, bool(key), found.not_opened, failures=dict(found.unknown))
            update = Update(planner, apt, outcome, session)
            update.add_tools(machine)
            for number, (source, candidates) in enumerate(found.candidates.items(), 1):
                heading = f"[{number}/{len(found.candidates)}] {' '.join(source)}"
                update.add_source(candidates, partial(_under, heading, say))
            _forget_the_rest(planner, found)
            # A name that is not found may be a slip, or be absent for an hour. Its packages must not go for that.
            update.publish(key, drop_nothing=bool(found.unknown))
    outcome.passed_over, outcome.up_to_date = _passed_over(planner, found), not outcome.failures
    return outcome


def check_repository(request: Request, directory: Path, session: Session, say: Narrator) -> RepoOutcome:
    """Says what a run would do. It fetches only the lists, and writes nothing in the repository."""
    machine, state = _machine(), load_state(directory)
    request = _settled(request.over(state.request), machine)
    policy = policy_of(request)
    with session.scratch_space():
        _, catalog, found = _consult_sources(request, machine, session, say)
    planner = BuildPlanner(catalog, policy, state)
    outcome = RepoOutcome(directory, True, bool(state.signed_by), found.not_opened, state.builds)
    outcome.rows = _standings(planner, found, machine, directory)
    outcome.failures, outcome.passed_over = dict(found.unknown), _passed_over(planner, found)
    published = is_published(directory, index_of(state.builds), outcome.signed)
    outcome.up_to_date = (
        published and not found.unknown and all(r.status is SourceStatus.UNCHANGED for r in outcome.rows)
    )
    return outcome


def _machine() -> Machine:
    architecture = native_architecture()
    machine = BY_DEBIAN_NAME.get(architecture)
    if not machine or not machine.splittable:
        raise ArchsplitError(f"only amd64 and arm64 packages can be split, and this machine's are {architecture}")
    return machine


def _settled(request: Request, machine: Machine) -> Request:
    request = replace(request, names=package_names(request.names, machine.debian_name))
    if not request.is_complete:
        raise ArchsplitError("no package was named", "name those that people install, or pass --all")
    return request


def _consult_sources(
    request: Request, machine: Machine, session: Session, say: Narrator
) -> tuple[PrivateApt, Catalog, Search]:
    say("reading the sources' lists")
    apt = PrivateApt(session.scratch.new_path(), request.sources, machine.debian_name)
    catalog = Catalog(apt.available())
    if not catalog.available:
        hint = "name the distribution with --from; a repository that archsplit made is never an input"
        raise ArchsplitError(f"the sources offer no package for {machine.debian_name}", hint)
    found = search(catalog, request.names, request.everything)
    if len(found.unknown) == len(request.names) and not request.everything:
        raise ArchsplitError("; ".join(f"{name}: {cause}" for name, cause in found.unknown.items()))
    return apt, catalog, found


def _under(heading: str, say: Narrator, line: str) -> None:
    say(f"{heading}: {line}")


def _forget_the_rest(planner: BuildPlanner, found: Search) -> None:
    keys = {planner.key_of(candidate) for candidates in found.candidates.values() for candidate in candidates}
    planner.state.examined = {key: each for key, each in planner.state.examined.items() if key in keys}


def _passed_over(planner: BuildPlanner, found: Search) -> dict[str, str]:
    reasons = {candidate.name: reason for candidate, reason in found.ruled_out.items()}
    for candidates in found.candidates.values():
        reasons |= {
            candidate.name: reason for candidate in candidates if (reason := planner.reason_to_pass_over(candidate))
        }
    return dict(sorted(reasons.items()))


def _standings(planner: BuildPlanner, found: Search, machine: Machine, directory: Path) -> list[SourceRow]:
    state: State = planner.state
    tools = made_before(tools_order(machine), state, directory)
    current, rows = [tools] if tools else [], [] if tools else [SourceRow(TOOLS_SOURCE, "", SourceStatus.OUTDATED)]
    for source, candidates in found.candidates.items():
        order = planner.build_plan(candidates)
        build = made_before(order.lines, state, directory) if order else None
        if not all(map(planner.examined, candidates)) or (order and not build):
            rows.append(SourceRow(*source, SourceStatus.OUTDATED))
        elif build:
            current.append(build)
    named = {row.name for row in rows}
    rows += [
        row_of(build, SourceStatus.OUTDATED)
        for build in state.builds
        if build not in current and build.source not in named
    ]
    return [*(row_of(build, SourceStatus.UNCHANGED) for build in current), *rows]
