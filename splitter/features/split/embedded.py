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
from splitter.scan.data_files import DataFile

# Copied into this share of the families, code would cost far more than the rest of them save.
_NEARLY_ALL = 3 / 4


def common_code(
    containers: Sequence[Container], blobs: Sequence[Blob], data: Mapping[str, DataFile], grouping: Grouping
) -> set[frozenset[Target]]:
    """The sets of targets whose blobs stay, because nearly every family of their vendor would need them."""
    of_blobs = {blob.container.targets for blob in blobs}
    everything = frozenset().union(*of_blobs, *(container.targets for container in containers))
    families = group_gpus(everything, data, grouping).values()

    def stays(targets: frozenset[Target]) -> bool:
        vendors = {target.vendor for target in targets}
        rivals = [gpus for gpus in families if any(gpu.vendor in vendors for gpu in gpus)]
        takers = sum(any(runnable(targets, gpu) for gpu in gpus) for gpus in rivals)
        return None in vendors or not takers or (takers > 1 and takers >= _NEARLY_ALL * len(rivals))

    return set(filter(stays, of_blobs))


def largest_saving(blobs: Sequence[Blob], others: Sequence[Container]) -> int:
    """The most bytes of the blobs that a GPU cannot use, of the GPUs that they or the file's other code are for."""
    sizes: Counter[frozenset[Target]] = Counter()
    for blob in blobs:
        sizes[blob.container.targets] += blob.container.span.size
    everything = frozenset[Target]().union(*sizes, *(container.targets for container in others))
    gpus = {gpu for target in everything for gpu in gpus_named_by(target)}
    return max((sum(size for own, size in sizes.items() if not runnable(own, gpu)) for gpu in gpus), default=0)
