"""Finding the containers in a range of bytes."""

from collections.abc import Callable, Iterator

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.span import Span
from splitter.containers import bundle, ccob, fatbin, offload_binary
from splitter.containers.model import Container

_READERS: dict[bytes, Callable[[Span], Container]] = {
    bundle.MAGIC: bundle.read_bundle,
    ccob.MAGIC: ccob.read_compressed_bundle,
    fatbin.MAGIC: fatbin.read_fatbin,
    offload_binary.MAGIC: offload_binary.read_offload_binary,
}
MAGICS = tuple(_READERS)


def read_container(span: Span) -> Container | None:
    """The container at the start of `span`, or None if no container's magic is there."""
    head = span.head(len(bundle.MAGIC))
    return next((reader(span) for magic, reader in _READERS.items() if head.startswith(magic)), None)


def read_sequence(span: Span) -> tuple[list[Container], int]:
    """Reads containers that follow each other with zeros between. Also counts the bytes that are neither."""
    containers: list[Container] = []
    position = unknown = count = 0
    # Searched only if something that is no container turns up, and then only once.
    magics = span.find_all(_READERS)
    while (position := span.skip_zeros(position)) < span.size:
        rest = span.after(position)
        container = read_container(rest.named(f"{span.name} at {rest.offset:#x}"))
        if container:
            containers.append(container)
            count += 1 + len(container.entries)
            limits.FILE_ENTRIES.check(count, span.name)
            position += container.span.size
        else:
            resume = next((found for found in magics if found > position), span.size)
            unknown += resume - position
            position = resume
    return containers, unknown


def search(span: Span) -> Iterator[Container]:
    """Containers at any position among other data, where a magic that leads nowhere is chance."""
    resume = count = misses = 0
    for position in span.find_all(_READERS):
        if position < resume:
            continue
        try:
            container = read_container(span.after(position))
        except BadInputError:
            container = None
        if container and container.code:
            count += 1 + len(container.entries)
            limits.FILE_ENTRIES.check(count, span.name)
            resume = position + container.span.size
            yield container
        else:
            misses += 1
            limits.FALSE_MAGICS.check(misses, span.name)
