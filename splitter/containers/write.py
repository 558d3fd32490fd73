"""Writing a container of chosen entries, for `prune` and `merge`."""

import hashlib
from collections.abc import Iterator, Sequence

from splitter.base.output import Scratch
from splitter.base.span import Span, align_up, zeros
from splitter.containers import bundle, ccob, fatbin, recompress
from splitter.containers.contents import stored_entries
from splitter.containers.model import Container, Entry, Format

Choice = tuple[Container, Entry]


def write_container(model: Container, chosen: Sequence[Choice], scratch: Scratch) -> Span:
    """A container in the model's format, version and method. Entries are copied, and never recompressed alone."""
    if model.format is Format.FATBIN:
        return scratch.store(_fatbin(chosen), model.span.name)
    if not model.compression:
        return scratch.store(_bundle(chosen), model.span.name)
    codec = model.compression.codec
    with scratch.holding(_bundle(chosen), model.span.name) as plain:
        digest = hashlib.md5(usedforsecurity=False)
        for window in plain.windows():
            digest.update(window)
        with scratch.holding(recompress.compressed(plain, codec), plain.name) as payload:
            header = ccob.header(model.compression, payload, plain.size, digest.digest()[:8])
            return scratch.store(
                (chunk for span in (Span.of_bytes(header), payload) for chunk in span.windows()), plain.name
            )


def _code(container: Container, entry: Entry) -> Iterator[bytes]:
    return next(stored_entries(container, [entry]))[1]


def _fatbin(chosen: Sequence[Choice]) -> Iterator[bytes]:
    yield fatbin.header(sum(entry.size for _, entry in chosen))
    for container, entry in chosen:
        yield from _code(container, entry)


def _bundle(chosen: Sequence[Choice]) -> Iterator[bytes]:
    start = end = align_up(len(bundle.table([(0, entry) for _, entry in chosen])), bundle.CODE_ALIGNMENT)
    offsets = []
    for _, entry in chosen:
        offsets.append(align_up(end, bundle.CODE_ALIGNMENT) if entry.size else start)
        end = max(end, offsets[-1] + entry.size)
    yield bundle.table(list(zip(offsets, (entry for _, entry in chosen), strict=True))).ljust(start, b"\0")
    position = start
    for offset, (container, entry) in zip(offsets, chosen, strict=True):
        if entry.size:
            yield from zeros(offset - position)
            yield from _code(container, entry)
            position = offset + entry.size
