"""Making one package of several builds. A wrong merge is far worse than a refusal."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from splitter.base.checksum import checksum_of
from splitter.base.errors import ArchsplitError, already_split
from splitter.base.scratch import Scratch
from splitter.containers.contents import code_objects
from splitter.containers.model import Container, Entry
from splitter.containers.write import SourcedEntry, write_container
from splitter.elf.host import Host
from splitter.features.merge.union import Purpose, purposes_in, require_no_clash
from splitter.features.split.division import UnitedCode
from splitter.formats.registry import format_of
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
        merged.append(write_container(row[0], _united(row, f"container {number} of {path}"), scratch))
    return merged


def _united(containers: Sequence[Container], where: str) -> list[SourcedEntry]:
    chosen: dict[Purpose, SourcedEntry] = {}
    for container in containers:
        for purpose, entry in zip(purposes_in(container), container.entries, strict=True):
            earlier = chosen.setdefault(purpose, (container, entry))
            if earlier[1] is not entry and _checksum(*earlier) != _checksum(container, entry):
                raise ArchsplitError(
                    f"two builds have different {purpose.name} code in {where}", "build each target once"
                )
    require_no_clash(chosen, where)
    return [chosen[purpose] for purpose in sorted(chosen, key=lambda purpose: purpose.position)]


def _checksum(container: Container, entry: Entry) -> str:
    return checksum_of(next(code_objects(container, [entry]))[1])
