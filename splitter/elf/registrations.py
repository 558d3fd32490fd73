"""The kernels that a host file registers with the runtime, which then looks for each in the GPU's code object."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from splitter.elf.address_space import ELSEWHERE, AddressSpace
from splitter.elf.reader import WORD, Elf
from splitter.elf.tracing import Trace, Tracer, can_trace
from splitter.elf.wrappers import ALL_WRAPPER_SECTIONS

# A constructor that registers a container names the wrapper in its first few instructions.
_PROLOGUE_SIZE = 256
_NO_THREAD_LIMIT = 0xFFFFFFFF
# The tables of clang's new offload driver, each with the words in a row, and which are the name and the size.
_TABLES = {"hip_offloading_entries": (4, 1, 2), "cuda_offloading_entries": (4, 1, 2), "llvm_offload_entries": (7, 3, 4)}
_OPENMP = 1


@dataclass(frozen=True)
class Registrations:
    """The kernels that the host is proved to register. It lacks whatever could not be traced."""

    # By the address of their container; in an object file, by its offset in the file.
    by_container: Mapping[int, frozenset[str]]
    # Those of relocatable code, whose container the link makes.
    for_link: frozenset[str]


def read_registrations(elf: Elf, containers: Mapping[int, int]) -> Registrations:
    """Traces a file's registrations. If it is linked, `containers` has each wrapper's container, by address."""
    space = AddressSpace(elf)
    found: dict[int, set[str]] = defaultdict(set)
    for container, names in _by_constructors(space, containers if elf.is_linked else _object_wrappers(space)):
        found[container].update(names)
    for_link = frozenset(found.pop(ELSEWHERE, ())).union(_by_tables(space))
    return Registrations({container: frozenset(names) for container, names in found.items()}, for_link)


def _object_wrappers(space: AddressSpace) -> dict[int, int]:
    sections = (section for section in space.elf.sections if section.name in ALL_WRAPPER_SECTIONS)
    pointers = (pair for section in sections for pair in space.pointers_in(section).items())
    return {place - WORD.size: target for place, target in pointers if place in space.references}


def _by_constructors(space: AddressSpace, containers: Mapping[int, int]) -> Iterator[tuple[int, list[str]]]:
    """clang and nvcc give each source a constructor, which registers its kernels or names a function that does."""
    if not containers or not can_trace(space):
        return
    tracer = Tracer(space)
    kernels_of = cache(lambda function: _kernels(space, tracer.trace(function)))
    arrays = space.elf.of_type("SHT_INIT_ARRAY")
    for constructor in {address for array in arrays for address in space.pointers_in(array).values()}:
        if (
            not space.is_code(constructor)
            or not tracer.may_load(constructor, _PROLOGUE_SIZE, containers)
            or not tracer.trace(constructor, _PROLOGUE_SIZE).constants & containers.keys()
        ):
            continue
        trace = tracer.trace(constructor)
        own = {containers[address] for call in trace.calls for address in call if address and address in containers}
        # Link-time optimisation can join several constructors, whose order then says nothing.
        if len(own) == 1:
            helpers = filter(space.is_code, trace.constants)
            yield own.pop(), _kernels(space, trace) or [name for helper in helpers for name in kernels_of(helper)]


def _kernels(space: AddressSpace, trace: Trace) -> list[str]:
    """Both runtimes' function takes the name twice and then -1, which tells it apart even in a stripped file."""
    names = (
        space.string_at(name)
        for _, _, name, again, limit in trace.calls
        if name is not None and name == again and limit is not None and limit & _NO_THREAD_LIMIT == _NO_THREAD_LIMIT
    )
    return [name for name in names if name and name.isprintable()]


def _by_tables(space: AddressSpace) -> Iterator[str]:
    for section in (section for section in space.elf.sections if section.name in _TABLES):
        width, name, size = _TABLES[section.name]
        words = list(space.pointers_in(section).values())
        for row in (words[start : start + width] for start in range(0, len(words) - width + 1, width)):
            is_openmp = section.name.startswith("llvm") and row[1] >> 16 & 0xFFFF == _OPENMP
            # A variable has a size.
            if row[name] and not row[size] and not is_openmp:
                yield space.string_at(row[name])
