"""What must hold between the parts of a split package."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from splitter.deb.control import relation_items
from splitter.deb.loader_package import LOADER_PACKAGE
from splitter.deb.package import MemberType, Package
from splitter.gpu.devices import Gpu
from splitter.gpu.picks import candidates, fits
from splitter.gpu.targets import Target
from splitter.plan.families import Family
from splitter.plan.relations import code_tags, skip_tags
from splitter.scan.split_package import Finding, SplitLibrary, SplitPackage


def claim_findings(split: SplitPackage) -> Iterator[Finding]:
    """Each GPU is claimed once, its data is with its family, and no path is in two packages."""
    claimants: dict[Gpu, list[str]] = defaultdict(list)
    for family, gpus in split.claims().items():
        for gpu in gpus:
            claimants[gpu].append(family)
    for gpu, families in claimants.items():
        if len(families) > 1:
            yield Finding("split", split.name, f"{gpu.name} is claimed by {' and '.join(families)}")

    owners: dict[str, Package] = {}
    for package in split.parts.packages:
        for path, member in package.members.items():
            if member.type is not MemberType.DIRECTORY and owners.setdefault(path, package) is not package:
                yield Finding("split", path, f"the path is in {owners[path].origin} and in {package.origin}")
    claims = split.claims()
    for row in split.manifest.families:
        if given := split.family_packages.get(row.name):
            absent = (path for path in row.paths if path not in given.members)
            yield from (Finding("missing", path, f"the file is missing from {row.package}") for path in absent)
        if lost := set(row.gpus) - {gpu.name for gpu in claims[row.name]}:
            yield Finding("split", row.package, f"it no longer claims {' '.join(sorted(lost))}")


def pick_findings(
    path: str, library: SplitLibrary, containers: Sequence[frozenset[Target]], claims: dict[str, list[Gpu]]
) -> Iterator[Finding]:
    """Each pack alone gives its GPUs all that they might pick from `containers`."""
    everything = frozenset().union(*containers)
    for family, (pack, own) in library.packs.items():
        for gpu in (gpu for gpu in claims.get(family, ()) if fits(everything, gpu)):
            lacking = [
                (number, missing)
                for number, targets in enumerate(containers)
                if (missing := candidates(targets, gpu) - (own[number].targets if number in own else frozenset()))
            ]
            if lacking:
                number, missing = lacking[0]
                message = (
                    f"{gpu.name} needs {min(t.id for t in missing)} from container "
                    f"{number} of {path}, and the pack lacks it"
                )
                yield Finding("pick", pack.span.name, message)


def relation_findings(split: SplitPackage) -> Iterator[Finding]:
    common, name = split.common, split.name
    if common.name != name:
        return  # Trees that were copied over each other have one control file between them.
    version = common.version
    same = f"(= {version})"
    rows = [row for row in split.manifest.families if row.package != name]
    older = {row.name: f"{row.package} (<< {version})" for row in rows}
    yield from _require(common, "Depends", f"{name}-all {same} | {name}-gpu {same}")
    yield from _require(common, "Replaces", *older.values())
    if split.manifest.pack_directories and not _mentions(common, "Depends", LOADER_PACKAGE):
        yield Finding("relation", common.origin, f"Depends lacks {LOADER_PACKAGE}")

    claims = split.claims()
    for package in split.companions:
        for field in ("Version", "Architecture", "Multi-Arch") if package.fields else ():
            if package.fields.get(field) != common.fields.get(field):
                yield Finding("relation", package.origin, f"its {field} differs from that of {name}")
        if _mentions(package, "Depends", name) or _mentions(package, "Pre-Depends", name):
            yield Finding("relation", package.origin, f"it depends on {name}, which makes a cycle")
        if package.name == f"{name}-all":
            choices = [
                f"{row.package} {same} | archsplit-skip-{tag}"
                for row in rows
                for tag in skip_tags(Family(row.name, claims[row.name]))
            ]
            yield from _require(package, "Depends", *choices)
    for family, package in split.family_packages.items():
        if not claims[family] and family not in older:
            continue  # A retired family is an empty package.
        gpu_packages = [f"{name}-{gpu.tag} {same}" for gpu in claims[family] if gpu.tag not in claims]
        yield from _require(
            package, "Provides", f"{name}-gpu {same}", *code_tags(Family(family, claims[family])), *gpu_packages
        )
        yield from _require(package, "Recommends", name)
        yield from _require(package, "Conflicts", f"{name} (<< {version})")
        yield from _require(package, "Replaces", *(item for other, item in older.items() if other != family))
        if any(path in split.manifest.data_files for path in package.members):
            yield from _require(package, "Breaks", f"{name} (>> {version})")


def _items(package: Package, field: str) -> set[str]:
    return {item.replace(" ", "") for item in relation_items(package.fields.get(field, ""))}


def _require(package: Package, field: str, *items: str) -> Iterator[Finding]:
    present = _items(package, field)
    yield from (
        Finding("relation", package.origin, f"{field} lacks {i}") for i in items if i.replace(" ", "") not in present
    )


def _mentions(package: Package, field: str, name: str) -> bool:
    return any(choice.partition("(")[0] == name for item in _items(package, field) for choice in item.split("|"))
