"""Putting a split file together again, and proving the result against the record's checksums."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from splitter.base import limits
from splitter.base.checksum import Checksum, checksum_of
from splitter.base.errors import BadInputError
from splitter.base.files import create_zeroed, write_at, write_file
from splitter.base.scratch import Scratch
from splitter.base.span import Span, zeros
from splitter.base.stream import Stream
from splitter.base.workers import Workers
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
    chunks: Callable[[], Iterator[bytes]]
    is_host: bool = False
    # For a code object that a pack holds as it is: its bytes there, and the checksum that its chunks are held to.
    stored: tuple[Span, str] | None = None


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
        with self.parts() as parts:
            create_zeroed(path, sum(part.size for part in parts))
            workers.map("Joining", lambda p: write_at([(path, p.offset)], p.chunks()), parts, lambda p: p.size)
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
            if checksum_of(c for part in parts if part.is_host for c in part.chunks()) != fields["host_checksum"]:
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
                return Part(offset, size, self._split.part(start, size).windows, is_host=True)
            case ["literal", int(size)]:
                literal = self._literals.part(self.literals_size, size)
                self.literals_size += size
                return Part(offset, size, literal.windows, is_host=True)
            case ["entry", number, index]:
                return self._entry(offset, number, self._fields["containers"][number]["entries"][index])
            case ["compressed", number]:
                return self._compressed(offset, self._fields["containers"][number]["compressed"])
        raise ValueError(f"unknown step {step}")

    def _entry(self, offset: int, number: int, wanted: Any) -> Part:
        kind, name, occurrence = wanted["key"]
        if (number, (kind, name, occurrence)) not in self._found:
            families = [family for family, targets in self._fields["packs"].items() if wanted["target"] in targets]
            hint = f"give the package of the family {' or '.join(families)} too" if families else None
            raise BadInputError(self._split.name, f"no pack has {name} of container {number}", hint)
        pack, piece, entry = self._found[number, (kind, name, occurrence)]

        def chunks() -> Iterator[bytes]:
            checksum = Checksum()
            yield from checksum.watch(pack.entry_chunks(piece, entry))
            if checksum.hex != wanted["checksum"]:
                raise pack.span.error(f"damaged pack: {name} of container {number} does not match its checksum")

        stored = pack.plain_entry(piece, entry)
        return Part(offset, entry.size, chunks, stored=(stored, wanted["checksum"]) if stored else None)

    def _compressed(self, offset: int, wanted: Any) -> Part:
        place = range(offset, offset + wanted["room"])
        inner = self.parts([step for step in wanted["layout"] if step[0] != "compressed"])
        limits.DECOMPRESSED_SIZE.check(sum(part.size for part in inner), self._literals.name)

        def chunks() -> Iterator[bytes]:
            encoded = Stream(self._encoded(wanted, inner, place), self._literals.name)
            return encoded.whole(len(place), "a compressed bundle")

        return Part(offset, len(place), chunks)

    def _encoded(self, wanted: Any, inner: list[Part], place: range) -> Iterator[bytes]:
        header, room = bytes.fromhex(wanted["header"]), len(place)
        checksum = Checksum()
        chunks = (chunk for part in inner for chunk in part.chunks())
        with self._scratch.holding(checksum.watch(chunks), self._split.name) as plain:
            if checksum.hex != wanted["plain_checksum"]:
                raise self._split.error("damaged record: a joined bundle does not match its checksum")
            if kept := self._bundles.get(wanted["checksum"]):
                if checksum_of(kept.windows()) != wanted["checksum"]:
                    raise kept.error("damaged bundle: it does not match its checksum")
                yield from itertools.chain(kept.windows(), zeros(room - kept.size))
                return
            for encoding in (
                recompress.encodings(plain, recompress.Recipe(**wanted["recipe"])) if wanted["recipe"] else ()
            ):
                with self._scratch.holding(itertools.chain([header], encoding), plain.name) as candidate:
                    if checksum_of(candidate.windows()) == wanted["checksum"]:
                        yield from itertools.chain(candidate.windows(), zeros(room - candidate.size))
                        return
            fitting = recompress.fitting(plain, wanted["codec"], room - len(header))
            if fitting is None:
                raise self._split.error("this machine's compressor cannot fit a bundle into its old place")
            self.recompressed.append(place)
            with self._scratch.holding(fitting, plain.name) as payload:
                total = len(header) + payload.size
                yield from itertools.chain(
                    [ccob.with_total_size(header, total)], payload.windows(), zeros(room - total)
                )
