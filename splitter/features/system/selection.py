"""One choice of GPUs for a whole machine, and what it means for each library's families."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from splitter.gpu import tables
from splitter.gpu.devices import KNOWN_GPUS, AmdGpu, Gpu, NvidiaGpu, in_order
from splitter.gpu.families import OTHER_FAMILY, PTX_FAMILY, SPIRV_FAMILY, Family, major_tag
from splitter.gpu.machine import Device
from splitter.gpu.tags import skip_choices
from splitter.gpu.targets import Vendor

# Some to spare, so that the next generations are skipped too.
AMD_MAJORS = [f"gfx{major}" for major in range(6, 16)]


def gpu_series() -> list[list[Gpu]]:
    """The known GPUs in order, in the runs within which a family's range lies: each AMD major version, and NVIDIA."""
    runs = itertools.groupby(in_order(KNOWN_GPUS), lambda gpu: major_tag(gpu) if isinstance(gpu, AmdGpu) else "")
    return [list(run) for _, run in runs]


def is_integrated(gpu: Gpu) -> bool:
    """Whether it is one of AMD's integrated GPUs. No other vendor's are ever found beside a card."""
    return gpu.tag in tables.AMD_INTEGRATED


@dataclass(frozen=True)
class Selection:
    """The GPUs whose code a selector keeps. `detect` and `repo` foretell with it what select-main.sh will do."""

    # What was asked for, for the package's name.
    labels: tuple[str, ...]
    gpus: frozenset[Gpu]
    # Tags that are kept for their own sake: AMD major versions, and `ptx` and `spirv` for GPUs that no table knows.
    tags: frozenset[str] = frozenset()

    @cached_property
    def kept_tags(self) -> set[str]:
        majors = {major_tag(gpu) for gpu in self.gpus if isinstance(gpu, AmdGpu)}
        return {*self.tags, *majors, *(gpu.tag for gpu in self.gpus)} | ({OTHER_FAMILY} if self.labels else set())

    def wants(self, family: str, gpus: Sequence[Gpu]) -> bool:
        """A GPU that no table knows wants its major version's family, because that may have generic code."""
        choices = [
            *skip_choices(Family(family, list(gpus))),
            *([(family, SPIRV_FAMILY)] if family in AMD_MAJORS else []),
        ]
        return any(self.kept_tags.issuperset(choice) for choice in choices)


def select_gpu(gpu: Gpu) -> Selection:
    """The selection of a machine that has only this GPU."""
    return _united([_select_gpu(gpu)])


def select_devices(devices: Iterable[Device]) -> Selection:
    """A device that could not be identified keeps all of its vendor's code."""
    selections = []
    for device in devices:
        selections += [_select_gpu(gpu) for gpu in (device.gpu, device.hardware) if gpu]
        if not device.gpu:
            is_amd = device.vendor is Vendor.AMD
            kind, tags = (AmdGpu, [*AMD_MAJORS, SPIRV_FAMILY]) if is_amd else (NvidiaGpu, [PTX_FAMILY])
            everything = frozenset(gpu for gpu in KNOWN_GPUS if isinstance(gpu, kind))
            selections.append(Selection((device.vendor.lower(),), everything, frozenset(tags)))
    return _united(selections)


def _select_gpu(gpu: Gpu) -> Selection:
    if isinstance(gpu, AmdGpu):
        plain = AmdGpu(gpu.tag)
        return Selection((gpu.tag,), frozenset([plain]), frozenset([] if plain in KNOWN_GPUS else [SPIRV_FAMILY]))
    if gpu in KNOWN_GPUS:
        twins = next((pair for pair in tables.RENAMED if gpu.capability in pair), {gpu.capability})
        return Selection((gpu.tag,), frozenset(map(NvidiaGpu, twins)))
    # No package lists it, so it has the code of the nearest GPU below it, or PTX.
    below = max((known for known in tables.CAPABILITIES if known < gpu.capability), default=gpu.capability)
    return Selection((gpu.tag,), frozenset([gpu, NvidiaGpu(below)]), frozenset([PTX_FAMILY]))


def _united(selections: Sequence[Selection]) -> Selection:
    labels = sorted({label for selection in selections for label in selection.labels}, key=lambda x: (x[:2], len(x), x))
    gpus = frozenset().union(*(selection.gpus for selection in selections))
    tags = frozenset().union(*(selection.tags for selection in selections))
    return Selection(tuple(labels), gpus | _stand_ins(gpus), tags)


def _stand_ins(gpus: frozenset[Gpu]) -> set[Gpu]:
    """The siblings whose code they run with an override, or on Debian's HIP 5.7.

    An integrated GPU beside an AMD card gets none: the usual override would change the card too.
    """
    cards = [gpu for gpu in gpus if isinstance(gpu, AmdGpu) and not is_integrated(gpu)]
    return {AmdGpu(tables.OVERRIDES[gpu.tag]) for gpu in cards or gpus if gpu.tag in tables.OVERRIDES}
