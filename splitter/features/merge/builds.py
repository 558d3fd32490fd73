"""Making one package of several builds. A wrong merge is far worse than a refusal."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from splitter.base.checksum import checksum_of
from splitter.base.errors import ArchsplitError, already_split
from splitter.base.output import Scratch
from splitter.containers.contents import code_objects
from splitter.containers.find import read_container
from splitter.containers.model import Container, Entry, EntryKey, Kind
from splitter.containers.write import SourcedEntry, write_container
from splitter.elf.host import Host
from splitter.features.split.division import UnitedCode
from splitter.formats.registry import format_of
from splitter.gpu.targets import AmdTarget, NvidiaTarget, target_ids
from splitter.package import Package
from splitter.sameness.hosts import movable_containers, require_same_host
from splitter.scan.classify import classify_bytes
from splitter.tree import FileTree, Member, in_archive_order, same_member

_MOST_NAMED = 10


def merge_builds(builds: Sequence[Package], scratch: Scratch, keep_first: bool = False) -> tuple[Package, UnitedCode]:
    """The merged package, and for each file whose builds differ, the containers that hold all their code.

    With `keep_first` the host files are those of the first build, as its debug files need.
    """
    model, conflicts = format_of(builds[0]).united(builds)
    versions: dict[str, list[Member]] = defaultdict(list)
    for build in builds:
        for path, member in build.tree.members.items():
            versions[path].append(member)
    hosts: dict[str, list[Host]] = {}
    for path, members in versions.items():
        if not all(same_member(members[0], other) for other in members[1:]):
            found = [host for member in members if (host := _gpu_host(member))]
            if len(found) == len(members) and len({(m.mode, m.owner, m.link) for m in members}) == 1:
                hosts[members[0].inode] = found
            else:
                conflicts.append(path)
    if conflicts:
        more = f" and {len(conflicts) - _MOST_NAMED} more" if len(conflicts) > _MOST_NAMED else ""
        raise ArchsplitError(
            f"the builds conflict: they differ in {', '.join(conflicts[:_MOST_NAMED])}{more}",
            "a file that all GPUs share must be the same in every build",
        )

    containers = {}
    for path, found in hosts.items():
        # The largest has the most room for what replaces its code. The choice must not depend on the order given.
        found.sort(
            key=lambda host: (0, "") if keep_first else (-host.elf.span.size, checksum_of(host.elf.span.windows()))
        )
        containers[path] = _merged_containers(path, found, scratch)
    merged = FileTree(model.origin)
    for members in versions.values():
        member = replace(members[0], mtime=max(member.mtime for member in members))
        merged.add(replace(member, content=hosts[member.inode][0].elf.span) if member.inode in hosts else member)
    ordered = in_archive_order(merged.members.values())
    renamed = {merged.members[member.path].inode: member.inode for member in ordered}
    tree = FileTree(model.origin, {member.path: member for member in ordered})
    return replace(model, tree=tree, download_size=None), {renamed[path]: own for path, own in containers.items()}


def _gpu_host(member: Member) -> Host | None:
    inventory = classify_bytes(member.content).unless_damaged() if member.content else None
    host = inventory.host if inventory else None
    if host and host.descriptor:
        raise already_split(host.elf.span.name)
    return host if host and host.wrappers else None


def _merged_containers(path: str, hosts: list[Host], scratch: Scratch) -> list[Container]:
    columns = [movable_containers(hosts[0]), *(require_same_host(hosts[0], other) for other in hosts[1:])]
    merged = []
    for number, row in enumerate(zip(*columns, strict=True)):
        container = read_container(write_container(row[0], _united(row, f"container {number} of {path}"), scratch))
        assert container
        merged.append(container)
    return merged


def _united(containers: Sequence[Container], where: str) -> list[SourcedEntry]:
    chosen: dict[EntryKey, SourcedEntry] = {}
    for container in containers:
        for (kind, _, occurrence), entry in zip(container.keys(), container.entries, strict=True):
            # Compilers spell one target's ID in several ways.
            name = " ".join(target_ids(entry.targets))
            key = (kind, "" if entry.kind is Kind.HOST else name, 0 if entry.parts else occurrence)
            earlier = chosen.setdefault(key, (container, entry))
            if earlier[1] is not entry and _checksum(*earlier) != _checksum(container, entry):
                raise ArchsplitError(f"two builds have different {name} code in {where}", "build each target once")
    concatenated = {target for _, entry in chosen.values() if entry.parts for target in entry.targets}
    uses = Counter(target for _, entry in chosen.values() for target in entry.targets & concatenated)
    for target in target_ids(target for target, count in uses.items() if count > 1):
        raise ArchsplitError(f"two builds have {target} code in {where}, one with --concat", "build each target once")
    modes: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for _, entry in chosen.values():
        if isinstance(entry.target, AmdTarget):
            modes[entry.target.processor].add(tuple(name for name, _ in entry.target.features))
    for processor in (processor for processor, named in modes.items() if len(named) > 1):
        raise ArchsplitError(
            f"{where} would have {processor} both with and without a feature such as xnack, which clang forbids too"
        )
    return sorted(chosen.values(), key=lambda choice: _position(choice[1]))


def _checksum(container: Container, entry: Entry) -> str:
    return checksum_of(next(code_objects(container, [entry]))[1])


def _position(entry: Entry) -> tuple[object, ...]:
    """Native code goes before generic, because HIP 6.4 takes the first that fits."""
    target = entry.target
    if isinstance(target, NvidiaTarget):
        return True, False, (1, target.capability, target.form != "sm", target.id)
    return entry.kind is not Kind.HOST, isinstance(target, AmdTarget) and target.generic, target.order
