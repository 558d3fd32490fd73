"""The kernels in a container's code objects."""

from collections.abc import Iterable, Iterator, Sequence

from splitter.base.errors import BadInputError
from splitter.base.limits import MIB
from splitter.base.output import Scratch
from splitter.base.span import Span
from splitter.containers.contents import code_objects
from splitter.containers.model import Container, Entry, Kind
from splitter.elf.code_objects import defines_nothing, kernel_names

_LARGEST_IN_MEMORY = 16 * MIB
_LARGEST_STUB = MIB // 16


def kernels_by_entry(
    container: Container, entries: Iterable[Entry], scratch: Scratch
) -> Iterator[tuple[Entry, list[str]]]:
    for entry, code in _readable(container, entries, scratch):
        yield entry, kernel_names(entry.kind, code)


def is_stub(containers: Sequence[Container], scratch: Scratch) -> bool:
    """Whether they hold cubins only, and those no kernel or variable."""
    entries = [entry for container in containers for entry in container.code]
    if not entries or any(entry.kind is not Kind.CUBIN or entry.plain_size > _LARGEST_STUB for entry in entries):
        return False
    try:
        return all(defines_nothing(code) for c in containers for _, code in _readable(c, c.code, scratch))
    except BadInputError:
        return False


def _readable(container: Container, entries: Iterable[Entry], scratch: Scratch) -> Iterator[tuple[Entry, Span]]:
    """Each code object, decompressed. A span is valid until the next is taken."""
    for entry, chunks in code_objects(container, entries):
        name = f"{container.span.name}: {entry.target.id}"
        if not container.compression and not entry.header:
            yield entry, container.span.part(entry.offset, entry.size).named(name)
        elif entry.plain_size <= _LARGEST_IN_MEMORY:
            yield entry, Span.of_bytes(b"".join(chunks), name)
        else:
            with scratch.holding(chunks, name) as code:
                yield entry, code
