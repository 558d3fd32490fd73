"""Proving that one split file and its packs are the original, divided."""

from collections.abc import Iterator

from splitter.base.checksum import KnownChecksums, checksum_of
from splitter.base.errors import ArchsplitError
from splitter.base.findings import Finding, FindingKind
from splitter.base.session import Session
from splitter.base.span import WINDOW, Span
from splitter.base.stream import Stream
from splitter.base.workers import Workers
from splitter.containers import ccob
from splitter.containers.contents import stored_entries
from splitter.containers.find import read_blob
from splitter.containers.model import Container, EntryKey, Format
from splitter.containers.placeholder import promise_in
from splitter.elf.code_objects import with_cubin_suffix
from splitter.elf.host import Host
from splitter.elf.images import COUNT
from splitter.elf.machines import LOADER_SONAME
from splitter.elf.second_opinion import View
from splitter.features.verify.claims import Claims, pick_findings
from splitter.features.verify.host import host_findings, in_memory
from splitter.gpu.devices import KNOWN_GPUS, gpus_named_by
from splitter.gpu.picks import fits
from splitter.sameness.hosts import require_same_host
from splitter.store.file_index import PackDirectory
from splitter.store.library import SplitLibrary
from splitter.store.pack_format import Piece
from splitter.store.pack_reader import Pack
from splitter.store.restore import Part, Restoration, map_runs

Checksums = dict[EntryKey, tuple[int, str]]
# A pack's share of one container, by its index and as it was read.
_Copy = tuple[Pack, Piece, Container]


def moved_containers(original: Host, library: SplitLibrary) -> list[Container] | None:
    """The original's containers that the split file says it lost. None if the original has no such."""
    by_address = {address: c for section in original.gpu_sections for address, c in section.containers.items()}
    descriptor, table = library.descriptor, original.image_table
    spans = [original.elf.at_address(address).part(0, size, "a blob") for address, size in descriptor.blobs]
    blobs = [with_cubin_suffix(blob).in_place(span) for span in spans if (blob := read_blob(span)) and blob.code]
    if (
        any(address not in by_address for address, _ in descriptor.slots)
        or len(blobs) < len(spans)
        or descriptor.image_table not in ((0, 0), (table.address, table.count) if table else None)
    ):
        return None
    return [*(by_address[address] for address, _ in descriptor.slots), *blobs]


def code_findings(
    path: str,
    containers: list[Container],
    library: SplitLibrary,
    claims: Claims,
    known: KnownChecksums,
    workers: Workers,
) -> Iterator[Finding]:
    """Every code object is in a pack, every copy of it is intact and in order, and each GPU has its picks."""
    yield from _copy_findings(path, containers, library, known, workers, sole_build=True)
    targets = [container.targets for container in containers]
    yield from pick_findings(path, library, targets, claims)
    served = {gpu for family in library.packs for gpu in claims.get(family, ())}
    everything = frozenset().union(*targets)
    if lost := [gpu.name for gpu in KNOWN_GPUS if gpu not in served and fits(everything, gpu)]:
        yield Finding(FindingKind.PICK, path, f"no pack serves {' '.join(lost)}, which the original did")


def build_findings(
    path: str, build: Host, hollowed: Host, library: SplitLibrary, claims: Claims, workers: Workers
) -> Iterator[Finding]:
    """Where one of several builds has other host code than the shared one, or its GPUs would not pick its code."""
    try:
        containers = require_same_host(hollowed, build)
    except ArchsplitError as error:
        yield Finding(FindingKind.HOST, hollowed.elf.span.name, str(error))
        return
    yield from _copy_findings(path, containers, library, KnownChecksums(), workers, sole_build=False)
    targets = [container.targets for container in containers]
    merged = library.record.containers if library.record else targets
    yield from pick_findings(path, library, merged, claims, later_build=targets)
    served = {gpu for family in library.packs for gpu in claims.get(family, ())}
    if lost := {gpu.name for own in targets for target in own for gpu in gpus_named_by(target) if gpu not in served}:
        yield Finding(FindingKind.PICK, path, f"no pack serves {' '.join(sorted(lost))}, which the build did")


def _copy_findings(
    path: str,
    containers: list[Container],
    library: SplitLibrary,
    known: KnownChecksums,
    workers: Workers,
    sole_build: bool,
) -> Iterator[Finding]:
    copies: list[list[_Copy]] = [[] for _ in containers]
    for pack, own in library.packs.values():
        for piece in pack.index.pieces:
            copies[piece.container].append((pack, piece, own[piece.container]))

    def examine(number: int, own: Workers) -> list[Finding]:
        return list(_container_findings(path, number, containers[number], copies[number], known, sole_build, own))

    def size(number: int) -> int:
        compression = containers[number].compression
        return compression.plain_size if compression else min(containers[number].span.size, WINDOW)

    for findings in workers.map_divisible("Comparing code", examine, range(len(containers)), size):
        yield from findings
    for pack, own in library.packs.values():
        yield from _padding_findings(pack, own)


def _checksums(container: Container, known: KnownChecksums) -> Checksums:
    """Each entry's position and checksum."""
    if container.compression:
        sums = {id(entry): checksum_of(chunks) for entry, chunks in stored_entries(container, container.entries)}
    else:
        sums = {id(entry): known.of(container.span.part(entry.offset, entry.size)) for entry in container.entries}
    return {key: (n, sums[id(e)]) for n, (key, e) in enumerate(zip(container.keys(), container.entries, strict=True))}


def _container_findings(
    path: str,
    number: int,
    original: Container,
    copies: list[_Copy],
    known: KnownChecksums,
    sole_build: bool,
    workers: Workers,
) -> Iterator[Finding]:
    intact = []
    for pack, piece, container in copies:
        if container.compression and piece.size and checksum_of(container.span.windows()) != piece.checksum:
            yield Finding(FindingKind.DAMAGE, pack.span.name, f"container {number} does not match its checksum")
        else:
            intact.append((pack, piece, container))
    everything = [original, *(container for _, _, container in intact)]
    expected, *found = workers.map("Comparing", lambda each: _checksums(each, known), everything)
    # A shard's placeholders stand for code of other builds, and are in no pack.
    unseen = {key for key, entry in zip(original.keys(), original.entries, strict=True) if not promise_in(entry)}
    order: list[tuple[int, int]] = []
    for (pack, piece, _), checksums in zip(intact, found, strict=True):
        actual = sorted(checksums.values())
        for entry, (_, checksum) in zip(piece.entries, actual, strict=True):
            position, wanted = expected.get(entry.key, (None, None if sole_build else checksum))
            unseen.discard(entry.key)
            if wanted != checksum or entry.checksum != checksum:
                yield Finding(
                    FindingKind.DAMAGE, pack.span.name, f"{entry.key[1]} of container {number} is not the original's"
                )
            elif position is not None and sole_build:
                order.append((entry.sort_key, position))
    if unseen:
        yield Finding(FindingKind.MISSING, path, f"no pack has {min(unseen)[1]} of container {number}")
    if (positions := [position for _, position in sorted(order)]) != sorted(positions):
        yield Finding(FindingKind.PICK, path, f"the packs change the order of container {number}")


def _padding_findings(pack: Pack, containers: dict[int, Container]) -> Iterator[Finding]:
    def used(piece: Piece) -> list[tuple[int, int]]:
        plain_bundle = containers[piece.container].format in (Format.BUNDLE, Format.OFFLOAD_BINARY)
        return (
            [(piece.offset + e.offset, e.size) for e in piece.entries] if plain_bundle else [(piece.offset, piece.size)]
        )

    position = len(pack.index.encode())
    for offset, size in [*sorted(r for piece in pack.index.pieces for r in used(piece) if r[1]), (pack.span.size, 0)]:
        padding = pack.span.part(position, offset - position, "padding")
        if padding.skip_zeros(0) < padding.size:
            yield Finding(FindingKind.DAMAGE, pack.span.name, f"the padding at {position:#x} is not zero")
        position = offset + size


def join_findings(
    original: Span,
    split: Span,
    directory: PackDirectory,
    known: KnownChecksums,
    session: Session,
    notes: list[str],
) -> Iterator[Finding]:
    """Where `join` would not give back the original. What is learnt on the way goes into `known` and `notes`."""
    scratch, workers = session.scratch, session.workers

    def matches(part: Part, own: Workers) -> bool:
        there = original.after(min(part.offset, original.size))
        expected = Stream(there.part(0, min(part.size, there.size)).windows(), original.name)
        # To the end even after a difference, which is where a damaged pack gets named.
        same = not sum(expected.read(len(chunk)) != chunk for chunk in part.chunks(own))
        if same and part.stored:
            known.note(*part.stored)
            known.note(there.part(0, part.size), part.stored[1])
        return same

    def all_match(run: list[Part], own: Workers) -> bool:
        results = [matches(part, own) for part in run]
        return all(results)

    restoration = Restoration(split, directory, scratch)
    with restoration.parts() as parts:
        same = all(map_runs(all_match, parts, workers))
        same &= sum(part.size for part in parts) == original.size
    if not same and restoration.recompressed:
        joined = restoration.store(workers)
        same = _same_when_decompressed(original, joined, restoration.recompressed)
        scratch.discard(joined)
        notes.append(f"{split.name}: join gives other compressed bytes, so the decompressed bundles were compared")
    if not same:
        yield Finding(FindingKind.JOIN, split.name, f"join does not give back {original.name}")


def _same_when_decompressed(original: Span, joined: Span, bundles: list[range]) -> bool:
    def checksums(file: Span) -> Iterator[str]:
        position = 0
        for place in bundles:
            yield checksum_of(file.part(position, place.start - position).windows())
            container = ccob.read_compressed_bundle(file.part(place.start, len(place)))
            assert container.compression
            yield checksum_of(ccob.plain_chunks(container.span, container.compression))
            position = place.stop
        yield checksum_of(file.after(position).windows())

    return list(checksums(original)) == list(checksums(joined))


def split_host_findings(
    original: Host, split: Span, library: SplitLibrary, after: View | None, with_run_path: bool
) -> Iterator[Finding]:
    """The host code is the same. What has left it is proved by joining."""
    table, _ = library.descriptor.image_table
    excepted = [range(address, address + size) for address, size in library.descriptor.blobs]
    excepted += [range(table, table + COUNT.size)] if table else []
    run_path = library.descriptor.run_path if with_run_path else ""
    yield from host_findings(original, split, after, [LOADER_SONAME], excepted, run_path)
    for place in excepted:
        if after and in_memory(split, after, place) is None:
            yield Finding(FindingKind.HOST, split.name, f"the loader has no place for the code at {place.start:#x}")
