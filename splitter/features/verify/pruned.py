"""`verify ORIGINAL PRUNED --gpu ...`: every file of a pruned input is there and right, or was for other GPUs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.findings import Finding, FindingKind, damage_from, noting_damage
from splitter.base.session import Session
from splitter.base.span import same_bytes
from splitter.config.settings import Config
from splitter.features.verify.files import member_findings
from splitter.features.verify.picks import is_served
from splitter.features.verify.pruned_file import PrunedProof
from splitter.features.verify.run import Tally
from splitter.formats import bare
from splitter.formats.inputs import read_input
from splitter.formats.registry import format_of
from splitter.gpu.lists import GpuList
from splitter.package import Package
from splitter.scan.classify import ClassifiedFile, classify
from splitter.scan.data_files import by_content, with_borrowers
from splitter.store.split_set import require_unsplit
from splitter.tree import MemberType


def verify_pruned(original: Path, pruned: Path, listed: GpuList, config: Config, session: Session) -> Tally:
    tally = Tally(is_pruned=True, packages=[str(pruned)], gpus={gpu.name for gpu in listed.gpus})
    with session.scratch_space():
        before = read_input(original, session)
        require_unsplit(before)
        files = list(classify(before, config.for_package(before.name or before.origin)))
        if not any(file.has_code or file.data for file in files):
            raise BadInputError(before.origin, "no GPU code found", "give the original first, and then the pruned one")
        try:
            after = read_input(pruned, session)
        except BadInputError as error:
            tally.findings.append(damage_from(error))
            return tally
        if before.bare != after.bare:
            raise BadInputError(after.origin, f"it is not the same kind of input as {before.origin}")
        after = bare.renamed(after, next(before.tree.files())[0].path) if before.bare else after
        _verify(before, files, after, listed, session, tally)
    return tally


def _verify(
    before: Package, files: Sequence[ClassifiedFile], after: Package, listed: GpuList, session: Session, tally: Tally
) -> None:
    dispensable = _others_data(files, listed) - format_of(before).pinned_files(before)
    old, new = before.tree.members, after.tree.members
    expected = {p for p, m in old.items() if p in new or (p not in dispensable and m.type is not MemberType.DIRECTORY)}
    # Where the first name of a file is gone, another has taken its place.
    members = {path: old[path] if old[path].inode in expected else replace(old[path], link="") for path in expected}
    pairs = {
        (a, b): m.inode for path, m in members.items() if (a := m.content) and path in new and (b := new[path].content)
    }
    verdicts = session.workers.map("Comparing files", lambda pair: same_bytes(*pair), pairs)
    differing = [pair for pair, is_same in zip(pairs, verdicts, strict=True) if not is_same]
    kept = replace(before, tree=replace(before.tree, members=dict(sorted(members.items()))))
    tally.findings += member_findings(kept, [after], set(pairs.values()), session.workers)
    tally.findings += (
        Finding(FindingKind.STRAY, path, "the original has no such file") for path in new if path not in old
    )
    # Like two builds, they may differ in their list of GPUs, and in nothing else.
    for name in format_of(before).united([before, after])[1]:
        tally.findings.append(Finding(FindingKind.RELATION, after.origin, f"it differs from the original in {name}"))
    proof = PrunedProof(listed.gpus, listed.with_ptx)
    inventories = {file.member.content: file.reading.inventory for file in files}
    for original, pruned in differing:
        with noting_damage(tally.findings):
            tally.findings += proof.file(inventories.get(original), pruned)
    tally.files, tally.split_files, tally.code_objects = (
        len(list(after.tree.files())),
        len(differing),
        proof.code_objects,
    )


def _others_data(files: Sequence[ClassifiedFile], listed: GpuList) -> set[str]:
    """The data files that none of the GPUs would open."""
    own = (file for file in files if not file.excluded)
    found = {file.path: (file.data, (file.leads_to or file.reading).inventory) for file in own if file.data}
    data = with_borrowers({path: (by_content(named, code), code) for path, (named, code) in found.items()})
    tags = {gpu.tag for gpu in listed.gpus}

    def is_needed(path: str) -> bool:
        named, code = found[path]
        targets = frozenset().union(*(each.targets for each in code.containers)) if code else frozenset()
        runs = not named.rule.code_only and any(is_served(targets, gpu) for gpu in listed.gpus)
        return runs or any(gpu.tag in tags for gpu in (*named.gpus, *data[path].borrowers))

    return {path for path in found if not is_needed(path)}
