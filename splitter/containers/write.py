"""Writing a container of chosen entries, for `prune` and `merge`."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from splitter.base.checksum import md5_of
from splitter.base.scratch import Scratch
from splitter.base.span import Span, align_up, total_size, windows_of
from splitter.base.stream import Stream
from splitter.containers import bundle, ccob, fatbin, recompress
from splitter.containers.find import read_container
from splitter.containers.model import BundleCompression, Container, Entry, Format

SourcedEntry = tuple[Container, Entry]
_Code = Sequence[tuple[Entry, Span]]


def write_container(model: Container, chosen: Sequence[SourcedEntry], scratch: Scratch) -> Container:
    if model.format is Format.OFFLOAD_BINARY:
        # OpenMP's images are listed by the host, so they need nothing around them.
        images = [container.span.part(entry.offset, entry.size) for container, entry in chosen]
        offsets = itertools.accumulate((image.size for image in images), initial=0)
        entries = tuple(replace(entry, offset=offset) for (_, entry), offset in zip(chosen, offsets, strict=False))
        return Container(model.format, scratch.concatenate(images, model.span.name), entries)
    written = read_container(scratch.concatenate(container_parts(model, chosen, scratch), model.span.name))
    assert written
    return written


def container_parts(model: Container, chosen: Sequence[SourcedEntry], scratch: Scratch) -> list[Span]:
    """A container in the model's format, version and method. Entries are copied, and never recompressed alone."""
    if not model.compression:
        code = [(entry, container.span.part(entry.offset, entry.size)) for container, entry in chosen]
        return _fatbin(code) if model.format is Format.FATBIN else list(_bundle(code))
    with ExitStack() as stack:
        sources = {container.span: container.compression for container, _ in chosen}
        needed = {span: _range_of([entry for own, entry in chosen if own.span == span]) for span in sources}
        plain = {
            span: stack.enter_context(scratch.holding(_unpacked(span, compression, needed[span]), span.name))
            for span, compression in sources.items()
            if compression
        }
        code = [
            (entry, plain[own.span].part(entry.offset - needed[own.span].start if entry.size else 0, entry.size))
            for own, entry in chosen
        ]
        whole = stack.enter_context(scratch.holding(windows_of(_bundle(code)), model.span.name))
        digest = bytes.fromhex(md5_of(whole))
        payload = scratch.store(recompress.compressed(whole, model.compression.codec), whole.name)
        return [Span.of_bytes(ccob.header(model.compression, payload, whole.size, digest[:8])), payload]


def _range_of(entries: Sequence[Entry]) -> range:
    places = [place for entry in entries if entry.size for place in (entry.offset, entry.offset + entry.size)]
    return range(min(places, default=0), max(places, default=0))


def _unpacked(span: Span, compression: BundleCompression, wanted: range) -> Iterator[bytes]:
    """Those plain bytes of a compressed bundle. It is read to its end, so that any damage shows."""
    stream = Stream(ccob.plain_chunks(span, compression), span.name)
    stream.skip_to(wanted.start)
    yield from stream.take(len(wanted), "a code object")
    stream.skip_to(compression.plain_size)
    stream.read(1)


def _fatbin(code: _Code) -> list[Span]:
    spans = [span for _, span in code]
    return [Span.of_bytes(fatbin.header(total_size(spans))), *spans]


def _bundle(code: _Code) -> Iterator[Span]:
    start = end = align_up(len(bundle.table([(0, entry) for entry, _ in code])), bundle.CODE_ALIGNMENT)
    rows = []
    for entry, _ in code:
        rows.append((align_up(end, bundle.CODE_ALIGNMENT) if entry.size else start, entry))
        end = max(end, rows[-1][0] + entry.size)
    yield Span.of_bytes(bundle.table(rows).ljust(start, b"\0"))
    position = start
    for (offset, _), (_, span) in zip(rows, code, strict=True):
        if span.size:
            yield from (Span.of_bytes(bytes(offset - position)), span)
            position = offset + span.size
