"""Making one package of several builds. A wrong merge is far worse than a refusal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from splitter.base.checksum import checksum_of
from splitter.base.errors import ArchsplitError, BadInputError, UnsplittableError
from splitter.base.output import Scratch
from splitter.base.span import Span, same_bytes
from splitter.containers.contents import code_objects
from splitter.containers.find import read_container
from splitter.containers.model import Container, Entry, EntryKey, Kind
from splitter.containers.write import Choice, write_container
from splitter.deb.control import ROCM_GPUS_FIELD, Fields
from splitter.deb.package import Member, MemberType, Package, in_archive_order
from splitter.elf.descriptor import shape_of
from splitter.elf.host import Host
from splitter.elf.survey import survey
from splitter.gpu.devices import parse_gpus
from splitter.gpu.targets import AmdTarget, NvidiaTarget
from splitter.plan.package import already_split
from splitter.sameness.compare import first_difference
from splitter.scan.inventory import scan_file

_ADVICE = (
    "configure every build with the full list of targets and the same paths, "
    "and choose the GPUs with `archsplit compile` as compiler and linker launcher"
)
_MOST_NAMED = 10


def merge_builds(
    builds: Sequence[Package], scratch: Scratch, keep_first: bool = False
) -> tuple[Package, dict[str, list[Container]]]:
    """The merged package, and for each file whose builds differ, the containers that hold all their code.

    With `keep_first` the host files are those of the first build, as its debug files need.
    """
    merged = Package(
        builds[0].origin,
        fields=_merged_fields(builds),
        control_files=dict(builds[0].control_files),
        bare=builds[0].bare,
    )
    versions: dict[str, list[Member]] = defaultdict(list)
    for build in builds:
        for path, member in build.members.items():
            versions[path].append(member)
    conflicts = list(_control_conflicts(builds))
    hosts: dict[str, list[Host]] = {}
    for path, members in versions.items():
        if not all(_same_member(members[0], other) for other in members[1:]):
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
    for members in versions.values():
        member = replace(members[0], mtime=max(member.mtime for member in members))
        merged.add(replace(member, content=hosts[member.inode][0].elf.span) if member.inode in hosts else member)
    ordered = in_archive_order(merged.members.values())
    renamed = {merged.members[member.path].inode: member.inode for member in ordered}
    merged.members = {member.path: member for member in ordered}
    return merged, {renamed[path]: own for path, own in containers.items()}


def _same_member(first: Member, second: Member) -> bool:
    if first.type is second.type is MemberType.DIRECTORY:
        return True
    if (first.type, first.mode, first.owner, first.link) != (second.type, second.mode, second.owner, second.link):
        return False
    return not first.content or not second.content or same_bytes(first.content, second.content)


def _gpu_host(member: Member) -> Host | None:
    inventory = scan_file(member.content) if member.content else None
    if inventory and inventory.is_split:
        raise already_split(inventory.span.name)
    return inventory.host if inventory and inventory.host and inventory.host.wrappers else None


def _merged_fields(builds: Sequence[Package]) -> Fields:
    fields = Fields(builds[0].fields.items())
    if any(ROCM_GPUS_FIELD in build.fields for build in builds):
        gpus = parse_gpus(build.fields.get(ROCM_GPUS_FIELD, "") for build in builds)
        fields[ROCM_GPUS_FIELD] = " ".join(gpu.name for gpu in gpus)
    return fields


def _control_conflicts(builds: Sequence[Package]) -> Iterator[str]:
    for key in sorted(
        {key.title() for build in builds for key in build.fields} - {"Installed-Size", ROCM_GPUS_FIELD.title()}
    ):
        if len({build.fields.get(key) for build in builds}) > 1:
            yield f"the {key} field"
    for name in sorted({name for build in builds for name in build.control_files} - {"control", "md5sums"}):
        files = [build.control_files.get(name) for build in builds]
        if not all(file and files[0] and _same_member(files[0], file) for file in files):
            yield f"DEBIAN/{name}"


def require_same_host(first: Host, second: Host) -> list[Container]:
    """The second's containers that can be moved, in the order of the first's."""
    names = f"{first.elf.span.name} and {second.elf.span.name}"
    if difference := first_difference(first, second):
        raise ArchsplitError(f"the host code of {names} is not the same: {difference}", _ADVICE)
    moving = movable_containers(second)
    shapes = (
        [shape for _, shape in first.descriptor.slots]
        if first.descriptor
        else list(map(shape_of, movable_containers(first)))
    )
    if shapes != list(map(shape_of, moving)):
        raise ArchsplitError(
            f"the containers of {names} are not of the same formats", "build with the same compression"
        )
    ours, theirs = _fixed_containers(first), _fixed_containers(second)
    if len(ours) != len(theirs) or not all(map(same_bytes, ours, theirs)):
        raise ArchsplitError(
            f"{names} differ in GPU code that cannot be moved, as with -rdc=true, so they cannot be merged"
        )
    return moving


def movable_containers(host: Host) -> list[Container]:
    try:
        return list(survey(host).containers.values())
    except UnsplittableError as refusal:
        raise BadInputError(host.elf.span.name, f"cannot be merged, because {refusal}") from refusal


def _fixed_containers(host: Host) -> list[Span]:
    moving = set() if host.descriptor else {container.span for container in movable_containers(host)}
    return [c.span for gpu in host.gpu_sections for c in gpu.containers.values() if c.span not in moving]


def _merged_containers(path: str, hosts: list[Host], scratch: Scratch) -> list[Container]:
    columns = [movable_containers(hosts[0]), *(require_same_host(hosts[0], other) for other in hosts[1:])]
    merged = []
    for number, row in enumerate(zip(*columns, strict=True)):
        container = read_container(write_container(row[0], _united(row, f"container {number} of {path}"), scratch))
        assert container
        merged.append(container)
    return merged


def _united(containers: Sequence[Container], where: str) -> list[Choice]:
    chosen: dict[EntryKey, Choice] = {}
    for container in containers:
        for (kind, _, occurrence), entry in zip(container.keys(), container.entries, strict=True):
            # Compilers spell one target's ID in several ways.
            key = (kind, "" if entry.kind is Kind.HOST else entry.target.id, occurrence)
            earlier = chosen.setdefault(key, (container, entry))
            if earlier[1] is not entry and _checksum(*earlier) != _checksum(container, entry):
                raise ArchsplitError(
                    f"two builds have different {entry.target.id} code in {where}", "build each target once"
                )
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
