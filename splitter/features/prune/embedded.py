"""What `prune --embedded` makes of the code that the host reaches by address."""

from collections.abc import Sequence

from splitter.base.scratch import Scratch
from splitter.base.span import total_size
from splitter.containers.model import Container
from splitter.containers.write import container_parts
from splitter.elf.blobs import Blob
from splitter.elf.descriptor import WRAPPED_FORMATS
from splitter.elf.holes import Blank
from splitter.gpu.devices import Gpu
from splitter.gpu.picks import runnable
from splitter.gpu.targets import Target


def usable_targets(container: Container, gpus: Sequence[Gpu]) -> frozenset[Target]:
    """All that one of the GPUs could run, since the host chooses. Any GPU might run a target of no known vendor."""
    targets = container.targets
    return frozenset(target for target in targets if not target.vendor).union(*(runnable(targets, g) for g in gpus))


def blanks_for(blobs: Sequence[Blob], gpus: Sequence[Gpu], scratch: Scratch) -> list[Blank]:
    witnesses = _witnesses(blobs, gpus)
    blanks = []
    for blob in (blob for blob in blobs if blob.address not in witnesses):
        container, targets = blob.container, usable_targets(blob.container, gpus)
        usable = [entry for entry in container.entries if entry.is_host or entry.targets & targets]
        is_empty = all(entry.is_host for entry in usable)
        if len(usable) == len(container.entries):
            continue
        if container.format in WRAPPED_FORMATS:
            content = container_parts(container, [(container, entry) for entry in usable], scratch)
            blanks += [Blank(blob, content, is_empty)] if total_size(content) <= container.span.size else []
        elif is_empty:
            blanks.append(Blank(blob))
    return blanks


def _witnesses(blobs: Sequence[Blob], gpus: Sequence[Gpu]) -> set[int]:
    """The addresses of those that stay for `check`. Only other GPUs' blobs show that a GPU has none of its own."""
    found = set()
    for vendor in {gpu.vendor for gpu in gpus}:
        own = [blob for blob in blobs if any(target.vendor is vendor for target in blob.container.targets)]
        targets: frozenset[Target] = frozenset().union(*(blob.container.targets for blob in own))
        if own and not any(runnable(targets, gpu) for gpu in gpus):
            found.add(min(own, key=lambda blob: blob.span.size).address)
    return found
