"""Putting a split file together again, and proving the result against the record's checksums."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from splitter.base import limits
from splitter.base.checksum import Checksum, checksum_of
from splitter.base.errors import BadInputError
from splitter.base.files import create_zeroed, write_at, write_file
from splitter.base.scratch import Scratch
from splitter.base.span import Span, zeros
from splitter.base.stream import Stream
from splitter.base.workers import ONE_THREAD, Result, Workers, runs_of
from splitter.containers import ccob, recompress
from splitter.containers.model import EntryKey
from splitter.store.file_index import PackDirectory
from splitter.store.pack_format import PackEntry, Piece
from splitter.store.pack_reader import Pack
from splitter.store.record import RECORD, Step

MERGED = "it was merged from several builds, so there is no original to join"


@dataclass(frozen=True)
class Part:
    """A range of the original. Its chunks raise before they end if they cannot be proved right."""

    offset: int
    size: int
    chunks: Callable[[Workers], Iterator[bytes]]
    is_host: bool = False
    # For a code object that a pack holds as it is: its bytes there, and the checksum that its chunks are held to.
    stored: tuple[Span, str] | None = None
    # For a compressed bundle, which is held in memory to compress it.
    plain_size: int = 0


def map_runs(work: Callable[[list[Part], Workers], Result], parts: list[Part], workers: Workers) -> list[Result]:
    """Each call gets parts that follow each other without a gap. The results are in no order."""
    bundles = [[part] for part in parts if part.plain_size]
    stretches = itertools.groupby(parts, lambda part: bool(part.plain_size))
    others = [run for is_bundle, own in stretches if not is_bundle for run in runs_of(own, lambda part: part.size)]
    return [
        *workers.map_divisible("Compressing bundles", work, bundles, lambda run: run[0].plain_size),
        *workers.map("Joining", lambda run: work(run, ONE_THREAD), others, lambda run: sum(p.size for p in run)),
    ]


@dataclass(frozen=True)
class _Code:
    """A code object in a pack, and its place in the file or the bundle that it goes back to."""

    offset: int
    pack: Pack
    piece: Piece
    entry: PackEntry
    checksum: str

    def proved(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        checksum = Checksum()
        yield from checksum.watch(chunks)
        if checksum.hex != self.checksum:
            what = f"{self.entry.key[1]} of container {self.piece.container}"
            raise self.pack.span.error(f"damaged pack: {what} does not match its checksum")


class Restoration:
    """The original of a split file, made from that file and its pack directory."""

    def __init__(self, split: Span, directory: PackDirectory, scratch: Scratch) -> None:
        assert directory.record
        self._split, self._record, self._directory, self._scratch = split, directory.record, directory, scratch
        # The ranges of the bundles that hold the same code as before in other compressed bytes.
        self.recompressed: list[range] = []

    def store(self, workers: Workers) -> Span:
        """The original, in scratch space."""
        path = self._scratch.new_path()

        def write(run: list[Part], own: Workers) -> None:
            write_at([(path, run[0].offset)], (chunk for part in run for chunk in part.chunks(own)))

        with self.parts() as parts:
            create_zeroed(path, sum(part.size for part in parts))
            map_runs(write, parts, workers)
        return Span.of_scratch(path, self._split.name)

    @contextmanager
    def parts(self) -> Iterator[list[Part]]:
        """All of the original. Within the block each part can be read in any order and any thread."""
        split, record = self._split, self._record
        with RECORD.reading(record) as (fields, tail):
            if "layout" not in fields:
                raise split.error(MERGED)
            limits.PACKAGE_SIZE.check(fields["size"], record.name)
            if checksum_of(split.windows()) != fields["split_checksum"]:
                raise split.error(
                    "the file was changed after the split (by strip or patchelf?), so it cannot be joined"
                )
            literals = self._scratch.new_path()
            room = Span(literals, 0, limits.PACKAGE_SIZE.most, record.name)
            steps = _Steps(split, fields, room, self._directory, self._scratch)
            parts = steps.parts(fields["layout"])
            if sum(part.size for part in parts) != fields["size"]:
                raise record.error("damaged record: its layout does not add up to the original's size")
            write_file(literals, tail.whole(steps.literals_size, "the record"))
            host = (chunk for part in parts if part.is_host for chunk in part.chunks(ONE_THREAD))
            if checksum_of(host) != fields["host_checksum"]:
                raise record.error("damaged record: the joined host code does not match its checksum")
            yield parts
            literals.unlink()
            self.recompressed = sorted(steps.recompressed, key=lambda place: place.start)


class _Steps:
    """Turns the record's steps into parts that do not depend on each other."""

    def __init__(self, split: Span, fields: Any, literals: Span, directory: PackDirectory, scratch: Scratch) -> None:
        self._split = split
        self._fields = fields
        self._literals = literals
        self._scratch = scratch
        self._found: dict[tuple[int, EntryKey], tuple[Pack, Piece, PackEntry]] = {}
        self.literals_size = 0
        self.recompressed: list[range] = []
        self._bundles = directory.bundles
        for pack in map(Pack, directory.packs.values()):
            if pack.index.identity.hex() != fields["identity"]:
                raise pack.span.error(f"the pack belongs to another build than {split.name}")
            for piece in pack.index.pieces:
                for entry in piece.entries:
                    self._found.setdefault((piece.container, entry.key), (pack, piece, entry))

    def parts(self, steps: list[Step]) -> list[Part]:
        parts, offset = [], 0
        for step in steps:
            parts.append(self._part(step, offset))
            offset += parts[-1].size
        return parts

    def _part(self, step: Step, offset: int) -> Part:
        match step:
            case ["host", int(start), int(size)]:
                kept = self._split.part(start, size)
                return Part(offset, size, lambda _: kept.windows(), is_host=True)
            case ["literal", int(size)]:
                literal = self._literals.part(self.literals_size, size)
                self.literals_size += size
                return Part(offset, size, lambda _: literal.windows(), is_host=True)
            case ["entry", number, index]:
                return _code_part(self._code(offset, number, index))
            case ["compressed", number]:
                return self._compressed(offset, self._fields["containers"][number]["compressed"])
        raise ValueError(f"unknown step {step}")

    def _code(self, offset: int, number: int, index: int) -> _Code:
        wanted = self._fields["containers"][number]["entries"][index]
        kind, name, occurrence = wanted["key"]
        if (number, (kind, name, occurrence)) not in self._found:
            families = [family for family, targets in self._fields["packs"].items() if wanted["target"] in targets]
            hint = f"give the package of the family {' or '.join(families)} too" if families else None
            raise BadInputError(self._split.name, f"no pack has {name} of container {number}", hint)
        return _Code(offset, *self._found[number, (kind, name, occurrence)], wanted["checksum"])

    def _compressed(self, offset: int, wanted: Any) -> Part:
        place, size = range(offset, offset + wanted["room"]), 0
        literals: list[Part] = []
        by_pack: dict[Pack, list[_Code]] = defaultdict(list)
        for step in wanted["layout"]:
            match step:
                case ["entry", number, index]:
                    code = self._code(size, number, index)
                    by_pack[code.pack].append(code)
                    size += code.entry.size
                case ["literal", _]:
                    literals.append(self._part(step, size))
                    size += literals[-1].size
                case _:
                    raise ValueError(f"unknown step {step} in a bundle")
        limits.DECOMPRESSED_SIZE.check(size, self._literals.name)

        def chunks(workers: Workers) -> Iterator[bytes]:
            path = self._scratch.new_path()
            create_zeroed(path, size)
            for literal in literals:
                write_at([(path, literal.offset)], literal.chunks(ONE_THREAD))
            workers.map("Unpacking", partial(_unpack, path), by_pack.values(), lambda own: own[0].piece.plain_size)
            encoded = Stream(self._encoded(wanted, Span.of_scratch(path, self._split.name), place), self._literals.name)
            yield from encoded.whole(len(place), "a compressed bundle")
            path.unlink()

        return Part(offset, len(place), chunks, plain_size=max(size, 1))

    def _require_plain(self, wanted: Any, plain: Span) -> None:
        if checksum_of(plain.windows()) != wanted["plain_checksum"]:
            raise self._split.error("damaged record: a joined bundle does not match its checksum")

    def _encoded(self, wanted: Any, plain: Span, place: range) -> Iterator[bytes]:
        header, room = bytes.fromhex(wanted["header"]), len(place)
        if kept := self._bundles.get(wanted["checksum"]):
            self._require_plain(wanted, plain)
            if checksum_of(kept.windows()) != wanted["checksum"]:
                raise kept.error("damaged bundle: it does not match its checksum")
            yield from itertools.chain(kept.windows(), zeros(room - kept.size))
            return
        for encoding in recompress.encodings(plain, recompress.Recipe(**wanted["recipe"])) if wanted["recipe"] else ():
            with self._scratch.holding(itertools.chain([header], encoding), plain.name) as candidate:
                if checksum_of(candidate.windows()) == wanted["checksum"]:
                    yield from itertools.chain(candidate.windows(), zeros(room - candidate.size))
                    return
        # The compiler's very bytes would have proved that too.
        self._require_plain(wanted, plain)
        fitting = recompress.fitting(plain, wanted["codec"], room - len(header))
        if fitting is None:
            raise self._split.error("this machine's compressor cannot fit a bundle into its old place")
        self.recompressed.append(place)
        with self._scratch.holding(fitting, plain.name) as payload:
            total = len(header) + payload.size
            yield from itertools.chain([ccob.with_total_size(header, total)], payload.windows(), zeros(room - total))


def _code_part(code: _Code) -> Part:
    def chunks(workers: Workers) -> Iterator[bytes]:
        return code.proved(next(code.pack.entries_in_one_pass(code.piece, [code.entry])))

    stored = code.pack.plain_entry(code.piece, code.entry)
    return Part(code.offset, code.entry.size, chunks, stored=(stored, code.checksum) if stored else None)


def _unpack(bundle: Path, codes: list[_Code]) -> None:
    """Those of one pack, into their places."""
    codes = sorted(codes, key=lambda code: code.entry.offset)
    contents = codes[0].pack.entries_in_one_pass(codes[0].piece, [code.entry for code in codes])
    for code, chunks in zip(codes, contents, strict=True):
        write_at([(bundle, code.offset)], code.proved(chunks))
