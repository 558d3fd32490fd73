"""The kernels in a container's code objects."""

from collections.abc import Iterable, Iterator

from splitter.base.limits import MIB
from splitter.base.output import Scratch
from splitter.base.span import Span
from splitter.containers.contents import code_objects
from splitter.containers.model import Container, Entry
from splitter.elf.code_objects import kernel_names

_LARGEST_IN_MEMORY = 16 * MIB


def kernels_by_entry(
    container: Container, entries: Iterable[Entry], scratch: Scratch
) -> Iterator[tuple[Entry, list[str]]]:
    for entry, chunks in code_objects(container, entries):
        name = f"{container.span.name}: {entry.target.id}"
        if not container.compression and not entry.header:
            yield entry, kernel_names(entry.kind, container.span.part(entry.offset, entry.size).named(name))
        elif entry.plain_size <= _LARGEST_IN_MEMORY:
            yield entry, kernel_names(entry.kind, Span.of_bytes(b"".join(chunks), name))
        else:
            with scratch.holding(chunks, name) as code:
                yield entry, kernel_names(entry.kind, code)
