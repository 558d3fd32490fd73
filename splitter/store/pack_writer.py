"""Writing the packs of one library."""

import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import zstandard

from splitter.base.checksum import Checksum
from splitter.base.files import Place, create_zeroed, write_at
from splitter.base.limits import KIB
from splitter.base.scratch import Scratch
from splitter.base.span import Span, align_up, zeros
from splitter.base.workers import Workers
from splitter.containers import bundle, ccob, fatbin
from splitter.containers.model import Container, Entry, Format
from splitter.elf.descriptor import shape_of
from splitter.store.pack_format import Label, PackEntry, PackIndex, Piece

_PAGE = 4096
# The loader copies anything smaller, so padding would buy nothing. See loader/region.c.
_SMALLEST_MAPPED_RUN = 32 * KIB

# From a compressed bundle's number and its plain bytes, to tasks that can run side by side.
BundleTasks = Callable[[int, Span], Iterable[Callable[[], None]]]


@dataclass(frozen=True)
class PackPlan:
    """What one family takes from one library."""

    gpus: list[str]
    targets: list[str]
    # For each container, the indexes of the entries that the pack takes.
    picks: Sequence[Sequence[int]]


@dataclass(frozen=True)
class BlobAddresses:
    """Where a library's blobs go back to."""

    addresses: Mapping[Span, int]
    page_size: int


@dataclass
class _Draft:
    path: Path
    plan: PackPlan
    # By container number. A blob that the family does not take has none.
    pieces: dict[int, Piece]
    index: PackIndex
    frames: dict[int, Span] = field(default_factory=dict)


class PackWriter:
    """Copies the code first and seals the packs afterwards, because the identity depends on the checksums."""

    def __init__(
        self,
        containers: Sequence[Container],
        plans: Mapping[str, PackPlan],
        scratch: Scratch,
        labels: Sequence[Sequence[Label]] | None = None,
        homes: BlobAddresses | None = None,
    ) -> None:
        """`labels` are for each container's entries, if those are not the original's."""
        labels = labels or [list(map(Label.at, container.keys(), itertools.count())) for container in containers]
        self._containers = containers
        self._scratch = scratch
        self._homes = homes
        self._drafts: dict[str, _Draft] = {}
        for family, plan in plans.items():
            rows = enumerate(zip(containers, labels, plan.picks, strict=True))
            pieces = {n: _lay_out_piece(n, c, own, picks) for n, (c, own, picks) in rows if picks or not c.inner}
            index = PackIndex(bytes(16), plan.gpus, list(pieces.values()))
            self._drafts[family] = _Draft(scratch.new_path(), plan, pieces, index)
        # Of every entry, by container number and entry index.
        self.checksums = [[""] * len(container.entries) for container in containers]

    def copy_code(self, workers: Workers, also: BundleTasks = lambda number, plain: ()) -> None:
        """Afterwards `checksums` is filled in. `also` has more to do with each bundle, while that is unpacked."""
        containers = self._containers
        plain_sizes = {
            number: each.compression.plain_size for number, each in enumerate(containers) if each.compression
        }
        compress = partial(self._compress, also)
        workers.map_divisible("Compressing code objects", compress, plain_sizes, plain_sizes.__getitem__)
        for draft in self._drafts.values():
            self._place_pieces(draft)
        workers.map("Writing packs", self._copy, range(len(containers)), lambda number: containers[number].span.size)

    def seal(self, identity: bytes) -> dict[str, Span]:
        """Writes each pack's index, and returns the packs by family."""
        for draft in self._drafts.values():
            draft.index.identity = identity
            for piece in draft.index.pieces:
                for entry, index in zip(piece.entries, draft.plan.picks[piece.container], strict=True):
                    entry.checksum = self.checksums[piece.container][index]
            write_at([(draft.path, 0)], [draft.index.encode()])
        return {family: Span.of_scratch(draft.path) for family, draft in self._drafts.items()}

    def _place_pieces(self, draft: _Draft) -> None:
        position = len(draft.index.encode())
        for piece in draft.index.pieces:
            container, picks = self._containers[piece.container], draft.plan.picks[piece.container]
            if container.inner:
                assert self._homes
                # With the page offset that it has in memory, the loader can map it, and its neighbours along with it.
                position += (self._homes.addresses[container.span] - position) % self._homes.page_size
            elif container.format in (Format.BUNDLE, Format.OFFLOAD_BINARY) and piece.size:
                position = align_up(position, bundle.CODE_ALIGNMENT)
            else:
                position = align_up(position, fatbin.ALIGNMENT)
                position += _phase_padding(position, piece, container, picks)
            piece.offset = position
            position += piece.size
        draft.index.file_size = position
        create_zeroed(draft.path, position)

    def _copy(self, number: int) -> None:
        container = self._containers[number]
        places: list[list[Place]] = [[] for _ in container.entries]
        for draft in (draft for draft in self._drafts.values() if number in draft.pieces):
            piece = draft.pieces[number]
            if frame := draft.frames.get(number):
                checksum = Checksum()
                write_at([(draft.path, piece.offset)], checksum.watch(frame.windows()))
                piece.checksum = checksum.hex
                self._scratch.discard(frame)
            elif container.format is Format.FATBIN:
                write_at([(draft.path, piece.offset)], [fatbin.header(piece.size - fatbin.HEADER.size)])
            for entry, index in zip(piece.entries, draft.plan.picks[number], strict=True):
                places[index].append((draft.path, piece.offset + entry.offset))
        if not container.compression:
            for index, original in enumerate(container.entries):
                self._pass_entry(number, index, container.span.part(original.offset, original.size), places[index])

    def _pass_entry(self, number: int, index: int, code: Span, places: list[Place]) -> None:
        checksum = Checksum()
        write_at(places, checksum.watch(code.windows()))
        self.checksums[number][index] = checksum.hex

    def _compress(self, also: BundleTasks, number: int, workers: Workers) -> None:
        container = self._containers[number]
        compression = container.compression
        assert compression
        with self._scratch.holding(ccob.plain_chunks(container.span, compression), container.span.name) as plain:
            code = [plain.part(entry.offset, entry.size) for entry in container.entries]

            def take_checksums() -> None:
                for index, span in enumerate(code):
                    self._pass_entry(number, index, span, [])

            def make_frame(draft: _Draft) -> None:
                piece = draft.pieces[number]
                chunks = _padded(piece, [code[index] for index in draft.plan.picks[number]])
                draft.frames[number] = self._scratch.store(_encode(chunks, piece, compression.codec))
                piece.size = draft.frames[number].size

            # The longest tasks come first.
            drafts = sorted(self._drafts.values(), key=lambda draft: -draft.pieces[number].plain_size)
            frames = (partial(make_frame, draft) for draft in drafts if draft.pieces[number].plain_size)
            tasks: list[Callable[[], None]] = [*also(number, plain), *frames, take_checksums]
            workers.map("Compressing", lambda task: task(), tasks)


def _lay_out_piece(number: int, container: Container, labels: Sequence[Label], picks: Sequence[int]) -> Piece:
    is_fatbin = container.format is Format.FATBIN
    entries = []
    end = fatbin.HEADER.size if is_fatbin else 0
    for index in picks:
        size = container.entries[index].size
        offset = end if is_fatbin else align_up(end, bundle.CODE_ALIGNMENT) if size else 0
        entries.append(PackEntry(labels[index].key, labels[index].sort_key, offset, size))
        end = max(end, offset + size)
    if container.compression:
        # Frames are joined end to end, and each must leave the next one's code aligned.
        return Piece(number, shape_of(container), entries, plain_size=align_up(end, bundle.CODE_ALIGNMENT))
    return Piece(number, shape_of(container), entries, size=end, plain_size=end)


def _phase_padding(position: int, piece: Piece, container: Container, picks: Sequence[int]) -> int:
    """Gives a fatbin's longest run of entries the page offset that it has in the whole container.

    With every family installed the loader can then map each pack's run, and need not copy it.
    """
    if container.format is not Format.FATBIN or not picks:
        return 0
    runs: dict[int, int] = {}
    originals: list[Entry] = [container.entries[index] for index in picks]
    for entry, original in zip(piece.entries, originals, strict=True):
        shift = original.offset - entry.offset
        runs[shift] = runs.get(shift, 0) + entry.size
    shift = max(runs, key=lambda shift: runs[shift])
    return (shift - position) % _PAGE if runs[shift] >= _SMALLEST_MAPPED_RUN and not shift % fatbin.ALIGNMENT else 0


def _padded(piece: Piece, code: list[Span]) -> Iterator[bytes]:
    position = 0
    for entry, span in zip(piece.entries, code, strict=True):
        if entry.size:
            yield from zeros(entry.offset - position)
            yield from span.windows()
            position = entry.offset + entry.size
    yield from zeros(piece.plain_size - position)


def _encode(chunks: Iterator[bytes], piece: Piece, codec: str) -> Iterator[bytes]:
    if codec == "zstd":
        # Long matches reach from one target's code to its sibling's.
        parameters = zstandard.ZstdCompressionParameters(compression_level=3, enable_ldm=True)
        frame = zstandard.ZstdCompressor(compression_params=parameters).compressobj(piece.plain_size)
        yield from map(frame.compress, chunks)
        yield frame.flush()
        return
    deflater = zlib.compressobj(wbits=-15)
    piece.adler32 = 1
    for chunk in chunks:
        piece.adler32 = zlib.adler32(chunk, piece.adler32)
        yield deflater.compress(chunk)
    yield deflater.flush(zlib.Z_FULL_FLUSH)
