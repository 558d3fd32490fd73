"""Putting a split file together again, and proving the result against the record's checksums."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from splitter.base import limits
from splitter.base.checksum import Checksum, checksum_of
from splitter.base.errors import BadInputError
from splitter.base.output import Scratch
from splitter.base.span import Span, zeros
from splitter.base.stream import Stream
from splitter.containers import ccob, recompress
from splitter.containers.model import EntryKey
from splitter.packs.format import PackEntry, Piece
from splitter.packs.reader import Pack
from splitter.packs.record import RECORD, Step

MERGED = "it was merged from several builds, so there is no original to join"


class Restoration:
    """Iterating gives the original's bytes, and raises before the end if they cannot be proved right."""

    def __init__(self, split: Span, record: Span, packs: Mapping[str, Span], scratch: Scratch) -> None:
        self._split, self._record, self._packs, self._scratch = split, record, packs, scratch
        # The ranges of the bundles that hold the same code as before in other compressed bytes.
        self.recompressed: list[range] = []

    def __iter__(self) -> Iterator[bytes]:
        split, record = self._split, self._record
        with RECORD.reading(record) as (fields, literals):
            if "layout" not in fields:
                raise split.error(MERGED)
            limits.PACKAGE_SIZE.check(fields["size"], record.name)
            if checksum_of(split.windows()) != fields["split_checksum"]:
                raise split.error(
                    "the file was changed after the split (by strip or patchelf?), so it cannot be joined"
                )
            restorer = _Restorer(split, fields, literals, list(map(Pack, self._packs.values())), self._scratch)
            # One byte more than is due shows a layout that is too long, without following it to its end.
            stream = Stream(restorer.file_chunks(), record.name)
            yield from stream.up_to(fields["size"] + 1)
            if (stream.position, restorer.host_checksum()) != (
                fields["size"],
                fields["host_checksum"],
            ) or literals.read(1):
                raise record.error("damaged record: the joined host code does not match its checksum")
            self.recompressed = restorer.recompressed


class _Restorer:
    def __init__(self, split: Span, fields: Any, literals: Stream, packs: list[Pack], scratch: Scratch) -> None:
        self._split = split
        self._fields = fields
        self._literals = literals
        self._scratch = scratch
        self._host = Checksum()
        self._found: dict[tuple[int, EntryKey], tuple[Pack, Piece, PackEntry]] = {}
        self._position = 0
        self.recompressed: list[range] = []
        for pack in packs:
            if pack.index.identity.hex() != fields["identity"]:
                raise pack.span.error(f"the pack belongs to another build than {split.name}")
            for piece in pack.index.pieces:
                for entry in piece.entries:
                    self._found.setdefault((piece.container, entry.key), (pack, piece, entry))

    def host_checksum(self) -> str:
        return self._host.hex

    def file_chunks(self) -> Iterator[bytes]:
        for step in self._fields["layout"]:
            chunks = self._chunks(step)
            for chunk in self._host.watch(chunks) if step[0] in ("host", "literal") else chunks:
                self._position += len(chunk)
                yield chunk

    def _chunks(self, step: Step) -> Iterator[bytes]:
        match step:
            case ["host", offset, size]:
                return self._split.part(offset, size).windows()
            case ["literal", size]:
                return self._literals.take(size, "the record")
            case ["entry", number, index]:
                return self._entry(number, self._fields["containers"][number]["entries"][index])
            case ["compressed", number]:
                return self._compressed(self._fields["containers"][number]["compressed"])
        raise ValueError(f"unknown step {step}")

    def _entry(self, number: int, wanted: Any) -> Iterator[bytes]:
        kind, name, occurrence = wanted["key"]
        if (number, (kind, name, occurrence)) not in self._found:
            families = [family for family, targets in self._fields["packs"].items() if wanted["target"] in targets]
            hint = f"give the package of the family {' or '.join(families)} too" if families else None
            raise BadInputError(self._split.name, f"no pack has {name} of container {number}", hint)
        pack, piece, entry = self._found[number, (kind, name, occurrence)]
        checksum = Checksum()
        yield from checksum.watch(pack.entry_chunks(piece, entry))
        if checksum.hex != wanted["checksum"]:
            raise pack.span.error(f"damaged pack: {name} of container {number} does not match its checksum")

    def _compressed(self, wanted: Any) -> Iterator[bytes]:
        header, room = bytes.fromhex(wanted["header"]), wanted["room"]
        checksum = Checksum()
        chunks = (chunk for step in wanted["layout"] if step[0] != "compressed" for chunk in self._chunks(step))
        with self._scratch.holding(checksum.watch(chunks), self._split.name) as plain:
            if checksum.hex != wanted["plain_checksum"]:
                raise self._split.error("damaged record: a joined bundle does not match its checksum")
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
            self.recompressed.append(range(self._position, self._position + room))
            with self._scratch.holding(fitting, plain.name) as payload:
                total = len(header) + payload.size
                yield from itertools.chain(
                    [ccob.with_total_size(header, total)], payload.windows(), zeros(room - total)
                )
