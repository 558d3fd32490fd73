"""Which blobs `split --embedded` moves, and what that is worth."""

from collections import Counter
from collections.abc import Mapping, Sequence

from splitter.config.settings import Grouping
from splitter.containers.model import Container
from splitter.elf.blobs import Blob
from splitter.features.split.families import group_gpus
from splitter.gpu.devices import gpus_named_by
from splitter.gpu.picks import runnable
from splitter.gpu.targets import Target
from splitter.scan.evidence import DataFile

# Copied into this share of the families, code would cost far more than the rest of them save.
_NEARLY_ALL = 3 / 4
# Of the largest. Tools such as CUPTI have a few bytes for GPUs that nothing else supports, and those do not count.
_SMALLEST_FAMILY = 1 / 20


def common_code(
    containers: Sequence[Container], blobs: Sequence[Blob], data: Mapping[str, DataFile], grouping: Grouping
) -> set[frozenset[Target]]:
    """The sets of targets whose blobs stay, because nearly every family of their vendor would need them."""
    of_blobs = {blob.container.targets for blob in blobs}
    sizes: Counter[frozenset[Target]] = Counter()
    for container in (*containers, *(blob.container for blob in blobs)):
        sizes[container.targets] += container.span.size
    groups = group_gpus(frozenset().union(*sizes), data, grouping).values()
    usable = [sum(size for own, size in sizes.items() if any(runnable(own, gpu) for gpu in gpus)) for gpus in groups]
    families = [gpus for gpus, size in zip(groups, usable, strict=True) if size >= _SMALLEST_FAMILY * max(usable)]

    def stays(targets: frozenset[Target]) -> bool:
        vendors = {target.vendor for target in targets}
        rivals = [gpus for gpus in families if any(gpu.vendor in vendors for gpu in gpus)]
        takers = sum(any(runnable(targets, gpu) for gpu in gpus) for gpus in rivals)
        is_for_anyone = None in vendors or not any(runnable(targets, gpu) for gpus in groups for gpu in gpus)
        return is_for_anyone or (takers > 1 and takers >= _NEARLY_ALL * len(rivals))

    return set(filter(stays, of_blobs))


def largest_saving(blobs: Sequence[Blob], others: Sequence[Container]) -> int:
    """The most bytes of the blobs that a GPU cannot use, of the GPUs that they or the file's other code are for."""
    sizes: Counter[frozenset[Target]] = Counter()
    for blob in blobs:
        sizes[blob.container.targets] += blob.container.span.size
    everything = frozenset[Target]().union(*sizes, *(container.targets for container in others))
    gpus = {gpu for target in everything for gpu in gpus_named_by(target)}
    return max((sum(size for own, size in sizes.items() if not runnable(own, gpu)) for gpu in gpus), default=0)
