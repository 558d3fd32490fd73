"""Whether two host files are builds of one source, whose containers can stand in for each other."""

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.reasons import UnsplittableError
from splitter.base.span import Span, same_bytes
from splitter.containers.model import Container
from splitter.elf.descriptor import shape_of
from splitter.elf.host import Host
from splitter.elf.survey import survey
from splitter.report.reasons import why
from splitter.sameness.compare import first_difference

_ADVICE = (
    "configure every build with the full list of targets and the same paths, "
    "and choose the GPUs with `archsplit compile` as compiler and linker launcher"
)


def require_same_host(first: Host, second: Host) -> list[Container]:
    """The second's containers that can be moved, in the order of the first's."""
    names = f"{first.elf.span.name} and {second.elf.span.name}"
    if difference := first_difference(first, second):
        raise ArchsplitError(f"the host code of {names} is not the same: {difference}", _ADVICE)
    moving = movable_containers(second)
    shapes = (
        [shape for _, shape in first.descriptor.slots]
        if first.descriptor
        else list(map(shape_of, movable_containers(first)))
    )
    if shapes != list(map(shape_of, moving)):
        raise ArchsplitError(
            f"the containers of {names} are not of the same formats", "build with the same compression"
        )
    ours, theirs = _fixed_containers(first), _fixed_containers(second)
    if len(ours) != len(theirs) or not all(map(same_bytes, ours, theirs)):
        raise ArchsplitError(
            f"{names} differ in GPU code that cannot be moved, as with -rdc=true, so they cannot be merged"
        )
    return moving


def movable_containers(host: Host) -> list[Container]:
    """Those that a split would take out. A file that cannot be split is bad input here."""
    try:
        return list(survey(host).containers.values())
    except UnsplittableError as refusal:
        raise BadInputError(host.elf.span.name, f"cannot be merged, because {why(refusal)}") from refusal


def _fixed_containers(host: Host) -> list[Span]:
    moving = set() if host.descriptor else {container.span for container in movable_containers(host)}
    return [c.span for gpu in host.gpu_sections for c in gpu.containers.values() if c.span not in moving]
