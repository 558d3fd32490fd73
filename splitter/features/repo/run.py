"""The whole job of `repo`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.session import Session
from splitter.config.load import default_config
from splitter.elf.machines import BY_DEBIAN_NAME, Machine
from splitter.features.repo.apt import PrivateApt, native_architecture
from splitter.features.repo.build_plan import BuildPlanner, EarlierBuilds
from splitter.features.repo.catalog import Catalog
from splitter.features.repo.outcome import RepoOutcome, SourceRow, SourceStatus, row_of
from splitter.features.repo.request import Request, package_names, policy_of
from splitter.features.repo.search import Search, search
from splitter.features.repo.signing import find_key
from splitter.features.repo.state import load_state, locked
from splitter.features.repo.suites import indexes_of, place
from splitter.features.repo.tools import TOOLS_SOURCE, tools_order
from splitter.features.repo.update import Update
from splitter.formats.deb.repository import is_published
from splitter.loader.build import require_loader

# Takes a line that says what is being done.
Narrator = Callable[[str], None]


def update_repository(request: Request, directory: Path, session: Session, say: Narrator) -> RepoOutcome:
    machine = _machine()
    # The lock comes first. A timer's run that had read the state or the lists before the owner's would undo that one.
    with locked(directory) as private:
        state = load_state(directory)
        request = _settled(request if request.is_complete else request.over(state.request), request, machine)
        if state.signed_by and not request.sign_key:
            hint = f"add --sign-key {state.signed_by}"
            raise BadInputError(str(directory), "it is signed, and its users' apt would refuse it unsigned", hint)
        key, policy = find_key(request.sign_key) if request.sign_key else None, policy_of(request)
        require_loader(machine)
        with session.scratch_space():
            apt, catalog, found = _consult_sources(request, machine, session, say)
            state.request = request
            state.save(directory)
            planner = BuildPlanner(catalog, policy, state)
            outcome = RepoOutcome(directory, machine.debian_name, False, bool(key), found.not_opened)
            outcome.failures = dict(found.unknown)
            with session.scratch_space(private):
                update = Update(planner, apt, outcome, session)
                update.add_tools(machine)
                for number, candidates in enumerate(found.groups, 1):
                    heading = f"[{number}/{len(found.groups)}] {' '.join(candidates[0].source)}"
                    update.add_source(candidates, partial(_under, heading, say))
                _forget_the_rest(planner, found)
                # A name that is not found may be a slip, or be absent for an hour. Its packages must not go for that.
                update.publish(key, drop_nothing=bool(found.unknown))
    _explain(planner, found, outcome)
    outcome.up_to_date = not outcome.failures
    return outcome


def check_repository(request: Request, directory: Path, session: Session, say: Narrator) -> RepoOutcome:
    """Says what a run would do. It fetches only the lists, and writes nothing in the repository."""
    machine, state = _machine(), load_state(directory)
    request = _settled(request.over(state.request), request, machine)
    policy = policy_of(request)
    with session.scratch_space():
        _, catalog, found = _consult_sources(request, machine, session, say)
    planner = BuildPlanner(catalog, policy, state)
    outcome = RepoOutcome(directory, machine.debian_name, True, bool(state.signed_by), found.not_opened, state.builds)
    outcome.rows, outcome.failures = _standings(planner, found, machine, directory), dict(found.unknown)
    _explain(planner, found, outcome)
    place(state.builds, catalog, state)
    outcome.suites = list(state.suites)
    indexes = indexes_of(state.builds, state, machine.debian_name)
    outcome.up_to_date = (
        all(is_published(directory, each, outcome.signed) for each in indexes)
        and not found.unknown
        and all(row.status is SourceStatus.UNCHANGED for row in outcome.rows)
    )
    return outcome


def _machine() -> Machine:
    architecture = native_architecture()
    machine = BY_DEBIAN_NAME.get(architecture)
    if not machine or not machine.splittable:
        raise ArchsplitError(f"only amd64 and arm64 packages can be split, and this machine's are {architecture}")
    return machine


def _settled(request: Request, typed: Request, machine: Machine) -> Request:
    """Only a run that names packages looks for a configuration where it runs. A repeat may be a timer's."""
    config = request.config or (default_config() if typed.is_complete else None)
    names = package_names(request.names, machine.debian_name)
    request = replace(request, names=names, config=str(Path(config).absolute()) if config else None)
    if not request.is_complete:
        raise ArchsplitError("no package was named", "name those that people install, or pass --all")
    return request


def _consult_sources(
    request: Request, machine: Machine, session: Session, say: Narrator
) -> tuple[PrivateApt, Catalog, Search]:
    say("reading the sources' lists")
    apt = PrivateApt(session.scratch.new_path(), request.sources, machine.debian_name)
    catalog = apt.catalog(request.target_release)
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
    keys = {planner.key_of(candidate) for candidates in found.groups for candidate in candidates}
    planner.state.examined = {key: each for key, each in planner.state.examined.items() if key in keys}


def _explain(planner: BuildPlanner, found: Search, outcome: RepoOutcome) -> None:
    """Gives the outcome the reason for each package that is not split."""
    reasons = {candidate.name: reason for candidate, reason in found.ruled_out.items()}
    obstacles: dict[str, str] = {}
    for candidates in found.groups:
        reasons |= {each.name: reason for each in candidates if (reason := planner.reason_to_pass_over(each))}
        if (
            outcome.failures.keys().isdisjoint(each.name for each in candidates)
            and (plan := planner.build_plan(candidates))
            and plan.obstacle
        ):
            obstacles |= {each.name: plan.obstacle for each in plan.split}
    outcome.passed_over, outcome.obstacles = dict(sorted((reasons | obstacles).items())), obstacles


def _standings(planner: BuildPlanner, found: Search, machine: Machine, directory: Path) -> list[SourceRow]:
    earlier = EarlierBuilds(planner.state, directory)
    tools = earlier.made_from(tools_order(machine))
    current, rows = [tools] if tools else [], [] if tools else [SourceRow(TOOLS_SOURCE, "", SourceStatus.OUTDATED)]
    for candidates in found.groups:
        plan = planner.build_plan(candidates)
        plan = None if plan and plan.obstacle else plan
        build = earlier.following(plan) if plan else None
        if not all(map(planner.examined, candidates)) or (plan and not build):
            rows.append(SourceRow(*candidates[0].source, SourceStatus.OUTDATED))
        elif build:
            current.append(build)
    named, orders = {row.name for row in rows}, {tuple(build.order) for build in current}
    gone = (build for build in planner.state.builds if tuple(build.order) not in orders and build.source not in named)
    rows += [row_of(build, SourceStatus.OUTDATED) for build in gone]
    return [*(row_of(build, SourceStatus.UNCHANGED) for build in current), *rows]
