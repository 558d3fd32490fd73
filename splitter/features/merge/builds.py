"""Making one package of several builds. A wrong merge is far worse than a refusal."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from splitter.base.checksum import checksum_of
from splitter.base.errors import ArchsplitError, already_split
from splitter.base.scratch import Scratch
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.containers.model import Container
from splitter.containers.placeholder import require_kept
from splitter.elf.host import Host
from splitter.features.merge.containers import united_container
from splitter.features.merge.objects import merged_archive, merged_object
from splitter.features.split.division import UnitedCode
from splitter.formats.registry import packaging_of
from splitter.package import Package
from splitter.sameness.hosts import movable_containers, require_same_host
from splitter.scan.classify import classify_bytes
from splitter.scan.objects import is_archive, object_in
from splitter.tree import FileTree, Member, in_archive_order, same_member

_MOST_NAMED = 10


def merge_builds(builds: Sequence[Package], session: Session, keep_first: bool = False) -> tuple[Package, UnitedCode]:
    """The merged package, and for each linked file whose builds differ, the containers that hold all their code.

    With `keep_first` the host files are those of the first build, as its debug files need.
    """
    model, conflicts = packaging_of(builds[0]).united(builds)
    versions: dict[str, list[Member]] = defaultdict(list)
    for build in builds:
        for path, member in build.tree.members.items():
            versions[path].append(member)
    hosts: dict[str, list[Host]] = {}
    unlinked: dict[str, list[Span]] = {}
    for path, members in versions.items():
        if all(same_member(members[0], other) for other in members[1:]):
            continue
        spans = [member.content for member in members if member.content]
        if len(spans) < len(members) or len({(m.mode, m.owner, m.link) for m in members}) > 1:
            conflicts.append(path)
        elif all(map(is_archive, spans)) or all(map(_is_gpu_object, spans)):
            unlinked[members[0].inode] = spans
        elif len(found := [host for span in spans if (host := _gpu_host(span))]) == len(members):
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
        containers[path] = _merged_containers(path, found, session.scratch)
    contents = {path: found[0].elf.span for path, found in hosts.items()}
    for path, spans in unlinked.items():
        if is_archive(spans[0]):
            contents[path] = merged_archive(spans, session)
        else:
            contents[path] = merged_object(sorted(spans, key=lambda span: checksum_of(span.windows())), session.scratch)
    merged = FileTree(model.origin)
    for members in versions.values():
        member = replace(members[0], mtime=max(member.mtime for member in members))
        merged.add(replace(member, content=contents.get(member.inode, member.content)))
    ordered = in_archive_order(merged.members.values())
    renamed = {merged.members[member.path].inode: member.inode for member in ordered}
    tree = FileTree(model.origin, {member.path: member for member in ordered})
    return replace(model, tree=tree, download_size=None), {renamed[path]: own for path, own in containers.items()}


def _is_gpu_object(span: Span) -> bool:
    host = object_in(span)
    return bool(host and (host.gpu_sections or host.embedded))


def _gpu_host(span: Span) -> Host | None:
    inventory = classify_bytes(span).unless_damaged()
    host = inventory.host if inventory else None
    if host and host.descriptor:
        raise already_split(host.elf.span.name)
    return host if host and host.wrappers else None


def _merged_containers(path: str, hosts: list[Host], scratch: Scratch) -> list[Container]:
    columns = [movable_containers(hosts[0]), *(require_same_host(hosts[0], other) for other in hosts[1:])]
    rows = list(zip(*columns, strict=True))
    require_kept(rows, path)
    return [united_container(row, f"container {number} of {path}", scratch) for number, row in enumerate(rows)]
