"""The decompressed bytes of a container's code objects."""

from collections.abc import Iterable, Iterator

from splitter.base.stream import Stream
from splitter.containers import ccob, fatbin
from splitter.containers.model import Container, Entry, Kind


def stored_entries(container: Container, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Iterator[bytes]]]:
    """Each entry's range of the plain container, in one pass. Use up each before taking the next."""
    ordered = sorted(entries, key=lambda entry: entry.offset)
    if not container.compression:
        for entry in ordered:
            yield entry, container.span.part(entry.offset, entry.size).windows()
        return
    plain = Stream(ccob.plain_chunks(container.span, container.compression), container.span.name)
    for entry in ordered:
        if entry.size:
            plain.skip_to(entry.offset)
        yield entry, plain.take(entry.size)
    # Damage may show only at the end, where the codec has its checksum.
    plain.skip_to(container.compression.plain_size)
    plain.read(1)


def code_objects(container: Container, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Iterator[bytes]]]:
    """Like `stored_entries`, but each is as a file of its own would hold it."""
    for entry, chunks in stored_entries(container, entries):
        if entry.header:
            chunks = fatbin.plain_payload(container.span.part(entry.offset, entry.size), entry.header)
        yield entry, _without_terminator(chunks) if entry.header and entry.kind is Kind.PTX else chunks


def _without_terminator(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A fatbin stores PTX as a padded C string."""
    for chunk in chunks:
        text, terminator, _ = chunk.partition(b"\0")
        yield text
        if terminator:
            return
