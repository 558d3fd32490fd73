"""The kernels in a container's code objects."""

from collections.abc import Iterable, Iterator, Sequence

from splitter.base.errors import BadInputError
from splitter.base.limits import MIB
from splitter.base.scratch import Scratch
from splitter.base.span import Span
from splitter.containers import bitcode, loose
from splitter.containers.contents import code_objects
from splitter.containers.model import Container, Entry, Kind
from splitter.elf.code_objects import defines_nothing, is_elf, kernel_names
from splitter.gpu.targets import SPIRV, AmdTarget

_LARGEST_IN_MEMORY = 16 * MIB
_LARGEST_STUB = MIB // 16


def kernels_by_entry(
    container: Container, entries: Iterable[Entry], scratch: Scratch
) -> Iterator[tuple[Entry, set[str]]]:
    for entry, code in _readable(container, entries, scratch):
        yield entry, kernel_names(entry.kind, code)


def proven_kernels(
    container: Container, entries: Iterable[Entry], registered: frozenset[str], scratch: Scratch
) -> Iterator[tuple[Entry, frozenset[str] | None]]:
    """Like `kernels_by_entry`, with None for code that does not show its kernels."""
    for entry, code in _readable(container, entries, scratch):
        if entry.kind is Kind.BITCODE:
            # Its symbols do not say which functions are kernels.
            functions = bitcode.defined_functions(code) if registered else None
            yield entry, None if functions is None else registered & functions
        elif _is_not_as_labelled(entry, code):
            yield entry, frozenset()
        else:
            shows_them = entry.kind in (Kind.PTX, Kind.SPIRV) or is_elf(entry.kind, code)
            yield entry, frozenset(kernel_names(entry.kind, code)) if shows_them else None


def _is_not_as_labelled(entry: Entry, code: Span) -> bool:
    """Whether an AMD GPU's entry holds nothing, or another processor's code."""
    if not isinstance(label := entry.target, AmdTarget) or label.processor == SPIRV:
        return False
    found = loose.read_loose(code)
    own = found.entries[0].target if found else None
    if isinstance(own, AmdTarget):
        return own.known and not own.generic and own.processor != label.processor
    return code.skip_zeros(0) == code.size


def is_stub(containers: Sequence[Container], scratch: Scratch) -> bool:
    """Whether they hold cubins and PTX only, and those no kernel or variable. No runtime ever needs them."""
    entries = [entry for container in containers for entry in container.code]
    if not entries or any(e.kind not in (Kind.CUBIN, Kind.PTX) or e.plain_size > _LARGEST_STUB for e in entries):
        return False
    try:
        return all(
            defines_nothing(entry.kind, code) for c in containers for entry, code in _readable(c, c.code, scratch)
        )
    except BadInputError:
        return False


def _readable(container: Container, entries: Iterable[Entry], scratch: Scratch) -> Iterator[tuple[Entry, Span]]:
    """Each code object, decompressed. A span is valid until the next is taken."""
    for entry, chunks in code_objects(container, entries):
        name = f"{container.span.name}: {entry.target.id}"
        if not container.compression and not container.holder_of(entry).header:
            yield entry, container.span.part(entry.offset, entry.size).named(name)
        elif entry.plain_size <= _LARGEST_IN_MEMORY:
            yield entry, Span.of_bytes(b"".join(chunks), name)
        else:
            with scratch.holding(chunks, name) as code:
                yield entry, code
