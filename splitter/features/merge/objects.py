"""Merging builds of an object file, and static archives member by member."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from splitter.base import archive
from splitter.base.checksum import checksum_of
from splitter.base.errors import ArchsplitError
from splitter.base.reasons import UnsplittableError
from splitter.base.scratch import Scratch
from splitter.base.session import Session
from splitter.base.span import Span, same_bytes
from splitter.containers.placeholder import ANY_TARGET, CUID_SYMBOL, ShardPromise, require_none_broken
from splitter.elf.compact import compact_object
from splitter.elf.host import Host, read_host
from splitter.features.merge.containers import united_container
from splitter.report.reasons import why
from splitter.sameness.hosts import ADVICE
from splitter.sameness.objects import fingerprint, look_like_one_source, offered_symbols
from splitter.scan.classify import classify_bytes
from splitter.scan.objects import identity_of, object_in


def merged_object(builds: Sequence[Span], scratch: Scratch) -> Span:
    """One object file with the GPU code of them all, and the host code of the first."""
    hosts = list(map(read_host, builds))
    first = fingerprint(hosts[0])
    for other in hosts[1:]:
        if (theirs := fingerprint(other)) != first:
            raise _not_the_same(hosts[0], other, first.first_difference(theirs))
    return _with_all_code(hosts, scratch)


def _not_the_same(first: Host, second: Host, difference: str) -> ArchsplitError:
    names = f"{first.elf.span.name} and {second.elf.span.name}"
    return ArchsplitError(f"the host code of {names} is not the same: {difference}", ADVICE)


def _with_all_code(hosts: Sequence[Host], scratch: Scratch) -> Span:
    host = hosts[0]
    name, span = host.elf.span.name, host.elf.span
    for number in range(len(host.gpu_sections)):
        host = read_host(span) if number else host
        gpu, columns = host.gpu_sections[number], [each.gpu_sections[number].containers.values() for each in hosts]
        rows = enumerate(zip(*columns, strict=True))
        united = [united_container(row, f"container {n} of {name}", scratch).span for n, row in rows]
        try:
            editor = compact_object(host.elf, gpu, {at: [new] for at, new in zip(gpu.containers, united, strict=True)})
        except UnsplittableError as refusal:
            raise span.error(f"cannot be merged, because {why(refusal)}") from refusal
        span = scratch.concatenate(editor.spans(), name)
        for each in united:
            scratch.discard(each)
    return span


@dataclass(frozen=True)
class _Member:
    name: str
    content: Span
    # The same for builds of one source.
    identity: str
    # Its symbols, if its archive has an index. Only that knows those of LTO's objects.
    symbols: Sequence[archive.Symbols] | None
    # If it is a stub, what it leaves to another shard.
    skipped: Sequence[ShardPromise]


# A name, an identity, and how many members with both came before in the archive.
_Key = tuple[tuple[str, str], int]
Key = TypeVar("Key")
_LARGEST_STUB = 1 << 16


def merged_archive(builds: Sequence[Span], session: Session) -> Span:
    """One archive with every member of any build. It does not depend on their order."""
    lists = sorted((_members_of(build, session) for build in builds), key=_rank)
    tables = list(map(_by_key, _without_stubs(lists, builds[0].name)))
    versions: dict[_Key, list[_Member]] = defaultdict(list)
    for table in tables:
        for key, member in table.items():
            versions[key] += [member] * (member not in versions[key])
    _require_no_rivals(tables)
    scratch = session.scratch
    merged = session.workers.map(
        "Merging members", lambda own: _merged_member(own, scratch), versions.values(), lambda own: own[0].content.size
    )
    whole = scratch.concatenate(archive.assembled(merged), builds[0].name)
    for _, content, _ in merged:
        scratch.discard(content)
    return whole


def _members_of(build: Span, session: Session) -> list[_Member]:
    members, listed = list(archive.members(build)), archive.symbols_by_member(build)

    def read(number: int) -> _Member:
        name, content = members[number]
        host = object_in(content) if content.size <= _LARGEST_STUB else None
        return _Member(
            name, content, identity_of(content), listed[number] if listed else None, host.skipped if host else ()
        )

    return session.workers.map_apart("Comparing members", read, range(len(members)), lambda n: members[n][1].size)


def _numbered(keys: Iterable[Key]) -> Iterator[tuple[Key, int]]:
    """Each with how many of its like came before."""
    seen: Counter[Key] = Counter()
    for key in keys:
        yield key, seen[key]
        seen[key] += 1


def _by_key(members: Sequence[_Member]) -> dict[_Key, _Member]:
    return dict(zip(_numbered((each.name, each.identity) for each in members), members, strict=True))


def _without_stubs(builds: Sequence[Sequence[_Member]], name: str) -> list[list[_Member]]:
    """A member of the job that owns its source takes each stub's place. Raises if that job is missing."""
    places = [dict(zip(_numbered(each.name for each in members), members, strict=True)) for members in builds]
    compiled: dict[tuple[str, int], list[_Member]] = defaultdict(list)
    promised: dict[tuple[str, int], set[ShardPromise]] = defaultdict(set)
    for place, member in (pair for members in places for pair in members.items()):
        if member.skipped:
            promised[place].update(member.skipped)
        else:
            compiled[place].append(member)
    unkept = {place: _unkept(own, compiled[place]) for place, own in promised.items()}
    first = next((member for (member, _), broken in unkept.items() if broken), "")
    require_none_broken(set[ShardPromise]().union(*unkept.values()), f"{name}: {first}")
    for place, stub in (pair for members in places for pair in members.items() if pair[1].skipped):
        _require_one_source(stub, compiled[place][0])
    return [[compiled[place][0] if each.skipped else each for place, each in members.items()] for members in places]


def _require_one_source(stub: _Member, compiled: _Member) -> None:
    """Without this, the result of a job that ran on another revision would pass. nvcc leaves nothing to go by."""
    skipped, real = object_in(stub.content), object_in(compiled.content)
    expected = {word for word in skipped.stub_note if word.startswith(CUID_SYMBOL)} if skipped else set()
    found = {name for name, _ in offered_symbols(real) if name.startswith(CUID_SYMBOL)} if real and expected else set()
    if found and found != expected:
        raise ArchsplitError(
            f"{compiled.content.name} was compiled from another source than {stub.content.name} stands for",
            "build every shard from the same revision, with the same macros and in a directory of the same name",
        )


def _unkept(promises: set[ShardPromise], compiled: Sequence[_Member]) -> set[ShardPromise]:
    """A source without kernels has no container, whatever it was compiled for."""
    inventories = filter(None, (classify_bytes(member.content).inventory for member in compiled))
    containers = [container for inventory in inventories for container in inventory.all_containers]
    present = {ANY_TARGET, *(target.id for container in containers for target in container.targets)}
    return {each for each in promises if not compiled or (containers and each.target not in present)}


def _rank(members: Sequence[_Member]) -> tuple[int, str]:
    """The fullest build sets the order of the members."""
    return -len(members), checksum_of(chunk for member in members for chunk in member.content.windows())


def _require_no_rivals(tables: Sequence[dict[_Key, _Member]]) -> None:
    """Two builds of one source whose host code differs must not pass for two members."""
    by_name: dict[str, dict[_Key, _Member]] = defaultdict(dict)
    for table in tables:
        for key, member in table.items():
            by_name[member.name].setdefault(key, member)
    are_alike = len({tuple(member.name for member in table.values()) for table in tables}) == 1
    for namesakes in by_name.values():
        apart = ((a, b) for a in namesakes for b in namesakes if a < b and a[0] != b[0])
        for a, b in (pair for pair in apart if not any(pair[0] in table and pair[1] in table for table in tables)):
            first, second = object_in(namesakes[a].content), object_in(namesakes[b].content)
            if not first or not second:
                names = f"{namesakes[a].content.name} and {namesakes[b].content.name}"
                raise ArchsplitError(f"the builds conflict: {names} differ, and are not object files that can merge")
            # Where all builds list the same members, it is one source even if it now defines other symbols.
            if are_alike or look_like_one_source(first, second):
                raise _not_the_same(first, second, fingerprint(first).first_difference(fingerprint(second)))


def _merged_member(versions: Sequence[_Member], scratch: Scratch) -> archive.NewMember:
    first, content = versions[0], versions[0].content
    if not all(same_bytes(content, other.content) for other in versions[1:]):
        content = _with_all_code([read_host(each.content) for each in versions], scratch)
    if first.symbols is not None:
        return first.name, content, first.symbols
    host = object_in(content)
    names = [os.fsencode(name) + b"\0" for name, _ in offered_symbols(host)] if host else []
    return first.name, content, [archive.Symbols(len(names), scratch.store(names))]
