"""Finding the containers in a range of bytes."""

from collections.abc import Callable, Iterator

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.span import WINDOW, Span
from splitter.containers import bare, bundle, ccob, fatbin, loose, offload_binary, ptx
from splitter.containers.model import Container, Kind

_READERS: dict[bytes, Callable[[Span], Container]] = {
    bundle.MAGIC: bundle.read_bundle,
    ccob.MAGIC: ccob.read_compressed_bundle,
    fatbin.MAGIC: fatbin.read_fatbin,
    offload_binary.MAGIC: offload_binary.read_offload_binary,
}
MAGICS = tuple(_READERS)
_SIGNS = (*MAGICS, bare.ELF_MAGIC, bare.ZSTD_MAGIC, ptx.SIGN)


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


def read_file(span: Span) -> tuple[list[Container], int] | None:
    """All the GPU code of a file that starts with some, and the number of its bytes that are neither that nor zeros."""
    containers: list[Container] = []
    position = count = 0
    while position < span.size:
        rest = span.after(position)
        container = bare.read_objects(rest) or read_container(rest.named(f"{span.name} at {rest.offset:#x}"))
        if not container:
            if not containers:
                return None
            later = list(search(rest))
            return containers + later, rest.size - sum(each.span.size for each in later)
        containers.append(container)
        count += 1 + len(container.entries)
        limits.FILE_ENTRIES.check(count, span.name)
        position = span.skip_zeros(position + container.span.size)
    return (containers, 0) if containers else None


def search(span: Span) -> Iterator[Container]:
    """Containers and code objects at any position among other data, where a sign that leads nowhere is chance."""
    resume = count = misses = 0
    while resume < span.size:
        start = resume
        for position in (start + found for found in span.after(start).find_all(_SIGNS)):
            if position < resume:
                continue
            try:
                container, end = _read_at(span.after(resume), position - resume)
            except BadInputError:
                misses += 1
                limits.FALSE_MAGICS.check(misses, span.name)
                continue
            resume += end
            if container and container.code:
                count += 1 + len(container.entries)
                limits.FILE_ENTRIES.check(count, span.name)
                yield container
            # Searching anew is quicker than searching through a long container.
            if resume > position + WINDOW:
                break
        else:
            return


def _read_at(span: Span, position: int) -> tuple[Container | None, int]:
    """What the sign at that position belongs to, and where to search on. Raises if it is a container's, and false."""
    rest = span.after(position)
    head = rest.head(len(bundle.MAGIC))
    if head.startswith(bare.ZSTD_MAGIC):
        # Other data is passed over as a whole, since it may hold code that happens not to be compressed.
        frame = rest.part(0, ccob.zstd_frame_size(rest))
        return bare.read_frame(frame), position + frame.size
    if head.startswith(ptx.SIGN):
        container = bare.read_ptx(span, position)
    else:
        container = bare.read_elf(rest) if head.startswith(bare.ELF_MAGIC) else read_container(rest)
    return container, container.span.end - span.offset if container else position + 1


def read_blob(span: Span) -> Container | None:
    """A blob from its first byte on, where a split has recorded it."""
    if (plain := loose.read_loose(span)) and plain.entries[0].kind is Kind.PTX:
        return bare.read_objects(span)
    return _read_at(span, 0)[0]
