"""Reading code objects back out of a pack."""

from collections.abc import Iterable, Iterator, Sequence

from splitter.base.checksum import checksum_of
from splitter.base.span import Span
from splitter.base.stream import Stream
from splitter.containers import bundle, ccob, fatbin, find, loose, offload_binary
from splitter.containers.contents import stored_entries
from splitter.containers.model import BundleCompression, Container, Entry, Format
from splitter.elf.code_objects import with_cubin_suffix
from splitter.elf.descriptor import FORMATS
from splitter.store.pack_format import PackEntry, Piece, read_index

_PIECE_CODECS = ("deflate", "zstd")


class Pack:
    def __init__(self, span: Span) -> None:
        self.span = span
        self.index = read_index(span)

    def container(self, piece: Piece) -> Container:
        """The piece as a container. Its entries are in the order of the piece's."""
        span, format = self._stored(piece), FORMATS[piece.shape[0]]
        if format is Format.FATBIN:
            container = fatbin.read_fatbin(span)
            if [(e.offset, e.size) for e in container.entries] != [(e.offset, e.size) for e in piece.entries]:
                raise span.error(f"damaged pack: container {piece.container} differs from its index")
            return container
        if format is Format.IN_PLACE:
            blob = find.read_blob(span)
            if not blob or not blob.code or [(e.offset, e.size) for e in piece.entries] != [(0, span.size)]:
                raise span.error(f"damaged pack: container {piece.container} differs from its index")
            return with_cubin_suffix(blob).in_place(span)
        if format is Format.OFFLOAD_BINARY:
            images = (offload_binary.image_at(span, each.offset, each.size, each.key[1]) for each in piece.entries)
            return Container(format, span, tuple(images))
        if compression := _compression(piece):
            unseen = [bundle.make_entry(each.key[1], each.offset, each.size, b"") for each in piece.entries]
            return Container(format, span, ccob.described_later(unseen, span, compression), compression)
        heads = ((each, span.part(each.offset, min(each.size, loose.HEAD_SIZE)).read()) for each in piece.entries)
        return Container(format, span, tuple(bundle.make_entry(e.key[1], e.offset, e.size, head) for e, head in heads))

    def require_intact(self, piece: Piece, wanted: Iterable[Entry]) -> None:
        """Holds some code objects of the piece against their checksums."""
        container = self.container(piece)
        wanted = container.entries if container.inner else wanted
        checksums = {entry: row.checksum for entry, row in zip(container.entries, piece.entries, strict=True)}
        for entry, chunks in stored_entries(container, set(map(container.holder_of, wanted))):
            if checksum_of(chunks) != checksums[entry]:
                raise self.span.error(
                    f"damaged pack: {entry.id} of container {piece.container} does not match its checksum"
                )

    def plain_entry(self, piece: Piece, entry: PackEntry) -> Span | None:
        """An entry's bytes where they lie. None if the piece is compressed."""
        return None if _compression(piece) else self._stored(piece).part(entry.offset, entry.size)

    def entries_in_one_pass(self, piece: Piece, entries: Sequence[PackEntry]) -> Iterator[Iterator[bytes]]:
        """The bytes of each. They must be in the order of their offsets, and each used up before the next."""
        span, compression = self._stored(piece), _compression(piece)
        plain = Stream(ccob.plain_chunks(span, compression), span.name) if compression else None
        for entry in entries:
            if plain:
                plain.skip_to(entry.offset)
            yield plain.take(entry.size) if plain else span.part(entry.offset, entry.size).windows()

    def _stored(self, piece: Piece) -> Span:
        return self.span.part(piece.offset, piece.size)


def _compression(piece: Piece) -> BundleCompression | None:
    number, version, method = piece.shape
    compressed = FORMATS[number] is Format.COMPRESSED_BUNDLE
    return BundleCompression(version, _PIECE_CODECS[method], 0, piece.plain_size) if compressed else None
