"""What split RPMs must achieve, with their dependencies read as a solver reads them."""

import re
from collections.abc import Iterable, Iterator, Sequence, Set

from splitter.base.findings import Finding, FindingKind
from splitter.formats.rpm import label
from splitter.formats.rpm.dependencies import Dependency, DependencyKind, dependencies_of
from splitter.formats.rpm.header import RpmHeader
from splitter.formats.rpm.names import FORMAT, metapackage
from splitter.formats.rpm.reading import ghosts_in
from splitter.formats.rpm.relations import CHOSEN, KEPT_PREFIX, LOADER_LIBRARY
from splitter.formats.rpm.tags import DERIVED_TAGS, Tag
from splitter.package import Package
from splitter.store.split_set import SplitPackage

_DEPENDENCY_TAGS = {tag for kind in DependencyKind for tag in kind.tags}
# Two builds of one source may differ in these: the host, the time, the cookie, the flags and the source's digest.
_OF_ONE_BUILD = {Tag.BUILD_TIME, Tag.BUILD_HOST, 1094, 1122, 1146}


def relation_findings(split: SplitPackage) -> Iterator[Finding]:
    common, header = split.common, label.header_of(split.common)
    needs = set(map(str, dependencies_of(header, DependencyKind.REQUIRES)))

    def exact(name: str) -> str:
        return f"{name}{label.instruction_set(header)} = {common.version}"

    if split.manifest.pack_directories and LOADER_LIBRARY not in needs:
        yield _relation(common, f"it does not require {LOADER_LIBRARY}")
    if f"({exact(metapackage(split.name))} or {CHOSEN})" not in needs:
        yield _relation(common, f"without a selector it does not require {metapackage(split.name)}")
    for row in split.manifest.families:
        kept = _tags_that_bring(exact(row.package), needs)
        if lacking := [gpu.name for gpu in split.claims[row.name] if KEPT_PREFIX + gpu.tag not in kept]:
            yield _relation(common, f"a selector for {lacking[0]} does not bring {row.package}")
    for part in split.companions:
        own = dependencies_of(label.header_of(part), DependencyKind.REQUIRES)
        if (part.version, part.architecture) != (common.version, common.architecture):
            yield _relation(part, f"its version or architecture is not that of {split.name}")
        if any(each.name.partition("(")[0] == split.name for each in own):
            yield _relation(part, f"it requires {split.name}, which would hold back the next release")
        for row in split.manifest.families if part.name == metapackage(split.name) else ():
            if exact(row.package) not in map(str, own):
                yield _relation(part, f"it does not require {row.package} in its own version")


def _tags_that_bring(package: str, needs: Set[str]) -> set[str]:
    """Those that are enough on their own."""
    conditions = (need.removeprefix(f"({package} if ") for need in needs if need.startswith(f"({package} if "))
    return {term.strip("()") for each in conditions for term in re.split(" or ", each) if " and " not in term}


def _relation(package: Package, message: str) -> Finding:
    return Finding(FindingKind.RELATION, package.origin, message)


def metadata_findings(original: Package, split: SplitPackage) -> Iterator[Finding]:
    """A package that was split in its own build has no header to go by, since rpmbuild made that afterwards."""
    kept = split.manifest.metadata_files.get(label.HEADER_FILE)
    if not kept or original.format != FORMAT:
        return
    before = label.header_of(original)
    for name in losses(before, label.header_of(split.common), split.has_other_builds) if split.is_packaged else ():
        yield _relation(split.common, f"it differs from the original in {name}")
    stored = label.header_in(kept, split.common.origin)
    if not split.has_other_builds and any((*losses(before, stored), *losses(stored, before))):
        yield Finding(FindingKind.JOIN, split.name, "the manifest does not have the original's header")


def losses(before: RpmHeader, after: RpmHeader, is_other_build: bool = False) -> Iterator[str]:
    """What a repack has changed or lost. It may add to the release and to the dependencies."""
    free = DERIVED_TAGS | _DEPENDENCY_TAGS | {Tag.RELEASE} | (_OF_ONE_BUILD if is_other_build else set())
    for tag in sorted((before.values.keys() | after.values.keys()) - free):
        if before.values.get(tag) != after.values.get(tag):
            yield f"the tag {next((known.name for known in Tag if known == tag), tag)}"
    if not after.string(Tag.RELEASE).startswith(before.string(Tag.RELEASE)):
        yield "its release"
    for kind in DependencyKind:
        if not _of_packages(dependencies_of(before, kind)) <= set(dependencies_of(after, kind)):
            yield f"its {kind.name.title()}"
    if _ghosts(before) != _ghosts(after):
        yield "its %ghost files"


def _of_packages(dependencies: Iterable[Dependency]) -> set[Dependency]:
    return {each for each in dependencies if not each.name.startswith("rpmlib(")}


def _ghosts(header: RpmHeader) -> dict[str, object]:
    return {row.name: (row.mode, row.user, row.group, row.link, row.attributes) for row in ghosts_in(header)}


def disagreements(builds: Sequence[Package]) -> list[str]:
    """What the headers of several builds differ in, other than their files."""
    first, *others = map(label.header_of, builds)
    pairs = (pair for other in others for pair in ((first, other), (other, first)))
    return list(dict.fromkeys(name for pair in pairs for name in losses(*pair, is_other_build=True)))
