"""Holding a split's relations to what they must achieve. How they are spelled is the templates' business.

Each check asks what apt could install, so a maintainer's own template passes if it has the same effect.
"""

from collections.abc import Iterator, Mapping

from splitter.base.findings import Finding, FindingKind
from splitter.formats.deb.control import is_multi_arch_same
from splitter.formats.deb.dependencies import Alternatives, Relation, needs_of, parse_relations, relations_on
from splitter.formats.deb.relations import (
    LOADER_PACKAGE,
    SKIP_PREFIX,
    any_family,
    code_tags,
    loader_relation,
    metapackage,
)
from splitter.formats.deb.repacking import older_selves
from splitter.gpu.families import Family
from splitter.gpu.tags import skip_choices
from splitter.loader.build import FIRST_RELEASES
from splitter.package import Package
from splitter.store.split_set import SplitPackage


def relation_findings(split: SplitPackage) -> Iterator[Finding]:
    """Where the relations of the packages that were given fail at what they are for."""
    judge = _RelationJudge(split)
    yield from _held_against(split.common, judge.of_common())
    for package in split.companions:
        if package.identity:
            yield from _held_against(package, judge.of_companion(package))
        if package.name == metapackage(split.name):
            yield from _held_against(package, judge.of_metapackage(package))
    for family, package in split.family_packages.items():
        yield from _held_against(package, judge.of_family(family, package))


def _held_against(package: Package, messages: Iterator[str]) -> Iterator[Finding]:
    return (Finding(FindingKind.RELATION, package.origin, message) for message in messages)


class _RelationJudge:
    def __init__(self, split: SplitPackage) -> None:
        self._split, self._name, self._version = split, split.name, split.common.version
        # The package of each family that has one of its own.
        self._packages = {row.name: row.package for row in split.manifest.families if row.package != split.name}
        # The nearest and the farthest on either side stand for all other versions.
        self._older = (f"{self._version}~", "0~")
        self._provided = [*older_selves(split.common.metadata), self._version]
        self._newer = (f"{self._version}+0", "99999:0")

    def of_common(self) -> Iterator[str]:
        common, version = self._split.common, self._version
        needs, everything, some = needs_of(common.metadata), metapackage(self._name), any_family(self._name)
        sources = {everything, some, *self._packages.values()}
        on_code = [self._lasting(item) for item in needs if any(relation.name in sources for relation in item)]
        # The metapackage must be enough for a selector that wants no family, and one family for its user.
        if not (
            self._forces(on_code, sources)
            and _satisfied(on_code, {everything: version})
            and all(_satisfied(on_code, {package: version, some: version}) for package in self._packages.values())
        ):
            yield (
                f"Depends lacks {everything} (= {version}) | {some} (= {version}), "
                "or the like: it must need this version's GPU code, and be content with one family"
            )
        yield from self._replacing(common, None)
        if self._split.manifest.pack_directories and not any(_names(item) == {LOADER_PACKAGE} for item in needs):
            yield f"Depends lacks {LOADER_PACKAGE}, without which its libraries do not load"
        elif (newest := self._split.descriptor_version) > 1:
            too_old = FIRST_RELEASES[newest - 1]
            if all(_satisfied([item], {LOADER_PACKAGE: too_old}) for item in needs if _names(item) == {LOADER_PACKAGE}):
                yield f"Depends lacks {loader_relation(newest)}, and an older loader cannot load its libraries"

    def of_companion(self, package: Package) -> Iterator[str]:
        for field in ("Version", "Architecture", "Multi-Arch"):
            if package.metadata.get(field) != self._split.common.metadata.get(field):
                yield f"its {field} differs from that of {self._name}"
        if relations_on(self._name, needs_of(package.metadata)):
            yield f"it depends on {self._name}, which makes a cycle"

    def of_metapackage(self, package: Package) -> Iterator[str]:
        needs = needs_of(package.metadata)
        for family, name in self._packages.items():
            on_family = [item for item in needs if name in _names(item)]
            can_be_skipped = all(any(r.name.startswith(SKIP_PREFIX) for r in item) for item in on_family)
            for choice in skip_choices(Family(family, self._split.claims[family])):
                tags = [SKIP_PREFIX + tag for tag in choice]
                # A selector that wants this one GPU provides every other tag.
                open_items = [tuple(r for r in item if r.name not in tags) for item in on_family]
                if not (can_be_skipped and self._forces(open_items, {name})):
                    yield (
                        f"Depends lacks {name} (= {self._version}) | {' | '.join(tags)}, "
                        "or the like: it must bring that family unless a selector leaves it out"
                    )
                    break

    def of_family(self, family: str, package: Package) -> Iterator[str]:
        split, name, version = self._split, self._name, self._version
        gpus = split.claims[family]
        if not gpus and family not in self._packages:
            return  # A retired family is an empty package.
        provided = {r.name: r.version for item in parse_relations(package.metadata, "Provides") for r in item}
        if provided.get(any_family(name)) != version:
            yield f"Provides lacks {any_family(name)} (= {version}), so this family alone is not enough for {name}"
        for tag in code_tags(Family(family, gpus)):
            if tag not in provided:
                yield f"Provides lacks {tag}, so a selector cannot remove it"
        for gpu in gpus:
            if gpu.tag not in split.claims and f"{name}-{gpu.tag}" not in provided:
                yield f"Provides lacks {name}-{gpu.tag} (= {version}), so it cannot be installed by that GPU's name"
        if not _satisfies_some(parse_relations(package.metadata, "Recommends"), name, version):
            yield f"Recommends lacks {name}, so installing it does not bring the library"
        if not _covers(package, self._against_older(package), name, (f"{self._provided[0]}~", "0~")):
            yield f"Conflicts lacks {name} (<< {self._provided[0]}), so a downgrade could lose files"
        yield from self._replacing(package, family)
        if self._has_data(package) and not _covers(package, ("Breaks", "Conflicts"), name, self._newer):
            yield f"Breaks lacks {name} (>> {version}), whose data files could clash with these"
        against = parse_relations(package.metadata, "Breaks", "Conflicts")
        if any(_satisfies_some(against, name, each) for each in self._provided):
            yield f"it cannot be installed together with {name} {version}"

    def _against_older(self, family: Package) -> tuple[str, ...]:
        """The fields that may shut out older versions. Breaks stands in where dpkg could not honour Conflicts."""
        added_to_repack = family.name not in self._packages.values() and len(self._provided) > 1
        breaks_newer = _covers(family, ("Breaks",), self._name, self._newer)
        cannot_conflict = added_to_repack and breaks_newer and not is_multi_arch_same(family.metadata)
        return ("Conflicts", "Breaks") if cannot_conflict else ("Conflicts",)

    def _lasting(self, item: Alternatives) -> Alternatives:
        """Without those that only another version of the common package meets, as it takes this one's place."""
        return tuple(each for each in item if each.name != self._name or any(map(each.admits, self._provided)))

    def _replacing(self, package: Package, own_family: str | None) -> Iterator[str]:
        """Packs never change their package, but a data file may have been in another family before."""
        if not self._has_data(package):
            return
        for family, other in self._packages.items():
            if family != own_family and not _covers(package, ("Replaces", "Conflicts"), other, self._older):
                yield f"Replaces lacks {other} (<< {self._version}), which may have held its data files"

    def _has_data(self, package: Package) -> bool:
        return not self._split.manifest.data_files.keys().isdisjoint(package.tree.members)

    def _forces(self, items: list[Alternatives], names: set[str]) -> bool:
        """Whether they can be satisfied by one of the names in this version, and by nothing else."""
        binding = [item for item in items if item and _names(item) <= names]
        others = (dict.fromkeys(names, version) for version in (*self._older, *self._newer))
        return _satisfied(binding, dict.fromkeys(names, self._version)) and not any(
            _satisfied(binding, installed) for installed in others
        )


def _names(item: Alternatives) -> set[str]:
    return {relation.name for relation in item}


def _satisfied(items: list[Alternatives], installed: Mapping[str, str]) -> bool:
    """`installed` gives the version of each package, real or provided."""

    def holds(relation: Relation) -> bool:
        return relation.name in installed and relation.admits(installed[relation.name])

    return all(any(map(holds, item)) for item in items)


def _satisfies_some(items: list[Alternatives], name: str, version: str) -> bool:
    return any(relation.admits(version) for relation in relations_on(name, items))


def _covers(package: Package, fields: tuple[str, ...], name: str, versions: tuple[str, ...]) -> bool:
    """Whether those fields, between them, apply to each of these versions of another package."""
    items = parse_relations(package.metadata, *fields)
    return all(_satisfies_some(items, name, version) for version in versions)
