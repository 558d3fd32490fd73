"""Which suites a repository has, and what each lists: a split package stands wherever its original does."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from splitter.features.repo.catalog import PHASING_FIELD, Catalog
from splitter.features.repo.release import ANONYMOUS, Release
from splitter.features.repo.state import SourceBuild, State, Suite
from splitter.formats.deb.control import PACKAGE_FIELD
from splitter.formats.deb.repacking import older_selves
from splitter.formats.deb.repository import COMPONENT, ORIGIN, SUITES_FIELD, TOP, SuiteIndex, index_text


def place(builds: Sequence[SourceBuild], catalog: Catalog, state: State) -> None:
    """Brings the state's suites and placements in line with the sources. A suite is never taken away again."""
    listings = {
        f"{name} {version}": original.listings
        for build in builds
        for name, version in build.originals.items()
        if (original := catalog.find(name, version))
    }
    in_use = {key for each in listings.values() for key in each}
    names = _add_suites(in_use, catalog, state)
    # A build whose original has left the sources stays where it was.
    wanted = {f"{name} {version}" for build in builds for name, version in build.originals.items()}
    state.placements = {original: each for original, each in state.placements.items() if original in wanted}
    state.placements |= {original: {names[key]: each[key] for key in each} for original, each in listings.items()}


def _add_suites(in_use: set[tuple[str, ...]], catalog: Catalog, state: State) -> dict[tuple[str, ...], str]:
    """Returns the name of each suite by its release's key."""
    names = {suite.release.key: name for name, suite in state.suites.items()}
    # Suites that have nothing yet are there too, so that users have the line before the first security update comes.
    origins = {catalog.releases[key].field("Origin") for key in in_use}
    wanted = [each for key, each in catalog.releases.items() if key in names or each.field("Origin") in origins]
    wanted.sort(key=lambda release: (release.key not in in_use, not release.is_automatic))
    from_before = _releases_of_0_2_0(catalog, state)
    for release in wanted or ([] if state.suites else list(catalog.releases.values())[:1]):
        if name := names.get(release.key):
            state.suites[name] = Suite(release, state.suites[name].also_at_top)
            continue
        name = names[release.key] = _free_name(release, state.suites) if state.suites else TOP
        # The users of a repository from 0.2.0 have only the line for the top, and must go on getting its packages.
        is_shared = name != TOP and state.suites[TOP].release.key == ANONYMOUS.key
        state.suites[name] = Suite(release, is_shared and (release.is_automatic or release.key in from_before))
    return names


def _releases_of_0_2_0(catalog: Catalog, state: State) -> set[tuple[str, ...]]:
    """Those from which the packages came that it has published."""
    builds = (build for build in state.builds if not any(map(older_selves, build.entries)))
    originals = (pair for build in builds for pair in build.originals.items())
    found = (catalog.find(name, version) or catalog.available.get(name) for name, version in originals)
    return {key for each in found if each for key in each.listings}


def _free_name(release: Release, taken: Mapping[str, Suite]) -> str:
    """apt wants the part before the slash to be the Suite or the Codename."""
    parts = (release.pocket or release.field("Codename"), (release.field("Label") or release.field("Origin")).lower())
    name = "/".join(re.sub(r"[^A-Za-z0-9_.+-]+", "-", part).strip(".-")[:60] or ORIGIN for part in parts)
    numbered = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(each for each in numbered if each not in taken)


def indexes_of(builds: Sequence[SourceBuild], state: State, architecture: str) -> list[SuiteIndex]:
    """The top comes last, because its Release names the others."""
    entries: dict[str, dict[str, Mapping[str, str]]] = defaultdict(dict)
    for build in builds:
        originals = build.originals
        for entry in build.entries:
            name = entry.get(PACKAGE_FIELD, entry["Package"])
            # archsplit's own packages are everywhere, so that whichever suite apt may use has the loader.
            default = {TOP: ""} if originals else dict.fromkeys(state.suites, "")
            for suite, phase in state.placements.get(f"{name} {originals.get(name)}", default).items():
                for each in (suite, *[TOP] * state.suites[suite].also_at_top):
                    entries[each].setdefault(entry["Filename"], {**entry, PHASING_FIELD: phase})
    listed = "".join(f"\n {name} {suite.release.pin}".rstrip() for name, suite in state.suites.items())
    return [
        SuiteIndex(
            name,
            architecture,
            {**_release_fields(name, suite.release, architecture), SUITES_FIELD: listed},
            index_text(entries[name].values()),
        )
        for name, suite in reversed(state.suites.items())
    ]


def _release_fields(name: str, release: Release, architecture: str) -> dict[str, str]:
    fields = dict(release.fields)
    # With the source's own list, apt on a machine with a foreign architecture is content that it has no index here.
    architectures = {architecture, *fields.pop("Architectures", "").split()} - {"all"}
    if name == TOP:
        return fields
    if "Codename" not in fields:
        fields.setdefault("Suite", ORIGIN)
    return fields | {"Architectures": " ".join(sorted(architectures)), "Components": COMPONENT}
