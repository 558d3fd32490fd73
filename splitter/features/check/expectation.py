"""Which GPUs a package must cover."""

from collections import defaultdict
from collections.abc import Iterable

from splitter.coverage.subjects import Subject
from splitter.features.check.coverage import Expectation
from splitter.gpu import tables
from splitter.gpu.devices import AmdGpu, Gpu, gpus_named_by, in_order
from splitter.gpu.lists import GpuList
from splitter.gpu.targets import AmdTarget, NvidiaTarget, Target


def from_list(name: str, listed: GpuList, source: str) -> Expectation:
    """A generic target asks only for the members on which every runtime loads it."""
    compiled, by_jit = set[Gpu](), set[Gpu]()
    for request in listed.requests:
        gpus = (gpu for gpu in request.gpus if not (request.is_generic and gpu.tag in tables.UNCERTAIN_MEMBERS))
        (by_jit if request.ptx_only else compiled).update(gpus)
    return Expectation(name, tuple(in_order(compiled | by_jit)), source, by_jit=frozenset(by_jit - compiled))


def from_targets(subjects: Iterable[Subject]) -> Expectation:
    """The GPUs that the inputs were evidently built for. It has no name."""
    named: set[Gpu] = set()
    implied: dict[Gpu, set[Target]] = defaultdict(set)
    for subject in subjects:
        for entry in subject.data:
            if entry.unit and entry.unit.targets and not any(map(_names_its_gpu, entry.unit.targets)):
                _imply(entry.unit.targets, implied, among=entry.data.gpus)
            else:
                named.update(entry.data.gpus)
        targets = frozenset().union(*(file.targets for file in subject.files))
        named.update(gpu for target in filter(_names_its_gpu, targets) for gpu in _gpus_of(target))
        _imply(targets, implied)
    only_implied = {gpu: frozenset(targets) for gpu, targets in implied.items() if gpu not in named}
    by_jit = frozenset(gpu for gpu in only_implied if not isinstance(gpu, AmdGpu))
    return Expectation("", tuple(in_order([*named, *only_implied])), None, only_implied, by_jit)


def _names_its_gpu(target: Target) -> bool:
    """Generic code and PTX are for whatever can run them, and do not say that a GPU is supported."""
    if isinstance(target, NvidiaTarget):
        return target.form not in ("compute", "tile")
    return isinstance(target, AmdTarget) and not target.generic


def _imply(targets: Iterable[Target], implied: dict[Gpu, set[Target]], among: Iterable[Gpu] = ()) -> None:
    tags = {gpu.tag for gpu in among}
    for target in (target for target in targets if not _names_its_gpu(target)):
        for gpu in _gpus_of(target):
            if (not tags or gpu.tag in tags) and gpu.tag not in tables.UNCERTAIN_MEMBERS:
                implied[gpu].add(target)


def _gpus_of(target: Target) -> list[Gpu]:
    gpus = gpus_named_by(target)
    if not isinstance(target, AmdTarget):
        return gpus
    if not target.known:
        return [gpu for gpu in gpus if gpu.tag == target.processor]
    return [AmdGpu(gpu.tag, tuple(f for f in target.features if f != ("xnack", False))) for gpu in gpus]
