"""Whether two host files are builds of one source, whose containers can stand in for each other."""

from splitter.base.errors import ArchsplitError, BadInputError, already_split
from splitter.base.reasons import UnsplittableError
from splitter.base.span import Span, same_bytes
from splitter.containers.model import Container
from splitter.elf.descriptor import shape_of
from splitter.elf.host import Host
from splitter.elf.survey import survey
from splitter.report.reasons import why
from splitter.sameness.addresses import AddressMap
from splitter.sameness.compare import first_difference

ADVICE = (
    "configure every build with the full list of targets and the same paths, "
    "and choose the GPUs with `archsplit compile` as compiler and linker launcher"
)


def require_same_host(first: Host, second: Host) -> list[Container]:
    """The second's containers that can be moved, in the order of the first's."""
    names = f"{first.elf.span.name} and {second.elf.span.name}"
    if difference := first_difference(first, second):
        raise ArchsplitError(f"the host code of {names} is not the same: {difference}", ADVICE)
    moving = _counterparts(first, second) if first.descriptor else movable_containers(second)
    shapes = (
        [shape for _, shape in first.descriptor.slots]
        if first.descriptor
        else list(map(shape_of, movable_containers(first)))
    )
    # `compile` leaves empty containers uncompressed.
    filled = [True] * len(shapes) if first.descriptor else [bool(each.code) for each in movable_containers(first)]
    differing = (
        ours != shape_of(theirs) and has_code and theirs.code
        for ours, has_code, theirs in zip(shapes, filled, moving, strict=False)
    )
    if len(shapes) != len(moving) or any(differing):
        raise ArchsplitError(
            f"the containers of {names} are not of the same formats", "build with the same compression"
        )
    ours = _fixed_containers(first, [] if first.descriptor else movable_containers(first))
    theirs = _fixed_containers(second, moving)
    if len(ours) != len(theirs) or not all(map(same_bytes, ours, theirs)):
        raise ArchsplitError(f"{names} differ in GPU code that cannot be moved, so they cannot be merged")
    return moving


def movable_containers(host: Host) -> list[Container]:
    """Those that a split would take out. A file that cannot be split is bad input here."""
    try:
        return survey(host).containers
    except UnsplittableError as refusal:
        raise BadInputError(host.elf.span.name, f"cannot be merged, because {why(refusal)}") from refusal


def _counterparts(split: Host, build: Host) -> list[Container]:
    """The build's for those that the split file has lost. An earlier release may have moved fewer than this one."""
    assert split.descriptor
    numbers = {address: number for number, address in enumerate(AddressMap(split).containers)}
    by_address = {address: each for gpu in build.gpu_sections for address, each in gpu.containers.items()}
    addresses = sorted(by_address)
    if len(addresses) != len(numbers):
        raise already_split(build.elf.span.name)
    return [by_address[addresses[numbers[address]]] for address, _ in split.descriptor.slots]


def _fixed_containers(host: Host, moving: list[Container]) -> list[Span]:
    spans = {container.span for container in moving}
    return [c.span for gpu in host.gpu_sections for c in gpu.containers.values() if c.span not in spans]
