"""The decompressed bytes of a container's code objects."""

import itertools
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator

from splitter.base.stream import Stream
from splitter.containers import ccob, fatbin, loose
from splitter.containers.model import Container, Entry, Kind

_ELF_TABLES = struct.Struct("<32xQQ6xHHHH")


def stored_entries(container: Container, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Iterator[bytes]]]:
    """Each entry's range of the plain container, in one pass. Use up each before taking the next."""
    ordered = sorted(entries, key=lambda entry: entry.offset)
    if not container.compression:
        for entry in ordered:
            yield entry, container.span.part(entry.offset, entry.size).windows()
        return
    plain = Stream(ccob.plain_chunks(container.span, container.compression), container.span.name)
    for entry in ordered:
        yield entry, ccob.entry_chunks(plain, entry)
    # Damage may show only at the end, where the codec has its checksum.
    plain.skip_to(container.compression.plain_size)
    plain.read(1)


def code_objects(container: Container, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Iterator[bytes]]]:
    """Like `stored_entries`, but each is as a file of its own would hold it."""
    wanted = defaultdict(list)
    for entry in entries:
        wanted[container.holder_of(entry)].append(entry)
    for holder, chunks in stored_entries(container, wanted):
        if not holder.header:
            yield holder, chunks
            continue
        span = container.span.part(holder.offset, holder.size)
        payload = Stream(fatbin.plain_payload(span, holder.header), span.name)
        for entry in sorted(wanted[holder], key=lambda entry: entry.offset):
            if entry is holder:
                chunks = payload.whole(entry.plain_size, "a fatbin entry")
            else:
                payload.skip_to(entry.offset)
                chunks = payload.take(entry.size)
            if entry.kind is Kind.PTX:
                chunks = _without_terminator(chunks)
            elif entry.kind is Kind.CUBIN:
                chunks = _without_padding(chunks, entry.plain_size)
            yield entry, chunks


def _without_padding(chunks: Iterator[bytes], padded_size: int) -> Iterator[bytes]:
    """A cubin ends with one of its tables of headers, and a fatbin pads that to a multiple of eight."""
    first = next(chunks, b"")
    left = padded_size
    if loose.describe(first)[0] is Kind.CUBIN:
        segments, sections, segment_size, segment_count, section_size, section_count = _ELF_TABLES.unpack_from(first)
        end = max(segments + segment_size * segment_count, sections + section_size * section_count)
        left = end if 0 < padded_size - end < fatbin.ALIGNMENT else padded_size
    for chunk in itertools.chain([first], chunks):
        yield chunk[: max(left, 0)]
        left -= len(chunk)


def _without_terminator(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A fatbin stores PTX as a padded C string."""
    for chunk in chunks:
        text, terminator, _ = chunk.partition(b"\0")
        yield text
        if terminator:
            return
