"""What must hold between the parts of a split. None of it needs the original, so `check` asks it too."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from splitter.base.findings import Finding, FindingKind
from splitter.formats.registry import packaging_of
from splitter.gpu.devices import Gpu
from splitter.gpu.families import DATA_PREFIX
from splitter.gpu.picks import candidates, fits
from splitter.gpu.targets import Target
from splitter.package import Package
from splitter.store.library import SplitLibrary
from splitter.store.linked_data import is_link_to
from splitter.store.split_set import SplitPackage
from splitter.tree import MemberType, same_member

# The GPUs of each family.
Claims = Mapping[str, Sequence[Gpu]]


def claim_findings(split: SplitPackage) -> Iterator[Finding]:
    """Each GPU is claimed once, its data is with its family, and no path is in two packages."""
    claimants: dict[Gpu, list[str]] = defaultdict(list)
    # A family that was added later may claim a GPU again, which the first one did not cover.
    for family in (row.name for row in split.manifest.families if not row.name.startswith(DATA_PREFIX)):
        for gpu in split.claims[family]:
            claimants[gpu].append(family)
    for gpu, families in claimants.items():
        if len(families) > 1:
            yield Finding(FindingKind.SPLIT, split.name, f"{gpu.name} is claimed by {' and '.join(families)}")

    owners: dict[str, Package] = {}
    for package in split.parts if split.companions else ():
        for path, member in split.trees[package].members.items():
            if member.type is MemberType.DIRECTORY or (owner := owners.setdefault(path, package)) is package:
                continue
            if owner is not split.common or not packaging_of(owner).holds_families:
                yield Finding(FindingKind.SPLIT, path, f"the path is in {owner.origin} and in {package.origin}")
            elif not same_member(owner.tree.members[path], member):
                yield Finding(
                    FindingKind.DAMAGE, f"{package.origin}: {path}", f"it differs from that in {owner.origin}"
                )
    for path, stored in split.manifest.linked_data.items():
        if not is_link_to(split.common.tree.members.get(path), stored):
            yield Finding(FindingKind.MISSING, path, f"{split.name} lacks the link from there to /{stored}")
    for row in split.manifest.families:
        given = split.family_packages.get(row.name)
        for path in row.paths:
            if given and path not in split.trees[given].members:
                yield Finding(FindingKind.MISSING, path, f"the file is missing from {row.package}")
            if others := [gpu for gpu in split.manifest.data_files.get(path, ()) if gpu not in row.gpus]:
                yield Finding(FindingKind.SPLIT, path, f"it is for {' '.join(others)}, but is in {row.package}")
        if lost := set(row.gpus) - {gpu.name for gpu in split.claims[row.name]}:
            yield Finding(FindingKind.SPLIT, row.package, f"it no longer claims {' '.join(sorted(lost))}")


def pick_findings(
    path: str,
    library: SplitLibrary,
    containers: Sequence[frozenset[Target]],
    claims: Claims,
    later_build: Sequence[frozenset[Target]] | None = None,
) -> Iterator[Finding]:
    """Each pack alone gives its GPUs all that they might pick from `containers`.

    One that was added later does so together with the first ones, and must also give their picks from `later_build`.
    """
    holdings = {
        family: [own[number].targets if number in own else frozenset() for number in range(len(containers))]
        for family, (_, own) in library.packs.items()
    }
    first = library.record.packs if library.record else library.packs
    for family, (pack, _) in library.packs.items():
        wanted, held = containers, holdings[family]
        if family not in first:
            held = _united([held, *(own for other, own in holdings.items() if other in first)])
            wanted = _united([containers, later_build or containers, held])
        everything = frozenset().union(*wanted)
        for gpu in (gpu for gpu in claims.get(family, ()) if fits(everything, gpu)):
            for number, targets in enumerate(wanted):
                if missing := candidates(targets, gpu) - held[number]:
                    needed = f"{gpu.name} needs {min(target.id for target in missing)} from container {number}"
                    yield Finding(FindingKind.PICK, pack.span.name, f"{needed} of {path}, and the pack lacks it")
                    break


def _united(columns: Iterable[Sequence[frozenset[Target]]]) -> list[frozenset[Target]]:
    return [frozenset().union(*row) for row in zip(*columns, strict=True)]
