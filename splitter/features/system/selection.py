"""One choice of GPUs for a whole machine, and what it means for each library's families."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from splitter.base.errors import ArchsplitError
from splitter.formats.deb.relations import LATER_GPUS_TAG, SKIP_PREFIX, code_tag, range_tag, skip_choices, span_tag
from splitter.gpu import tables
from splitter.gpu.devices import KNOWN_GPUS, AmdGpu, Gpu, NvidiaGpu, in_order
from splitter.gpu.families import OTHER_FAMILY, PTX_FAMILY, SPIRV_FAMILY, Family, major_tag
from splitter.gpu.lists import NATIVE, list_words, parse_list
from splitter.gpu.machine import Device
from splitter.gpu.targets import Vendor

# Some to spare, so that the next generations are skipped too.
AMD_MAJORS = [f"gfx{major}" for major in range(6, 16)]


def gpu_series() -> list[list[Gpu]]:
    """The known GPUs in order, in the runs within which a family's range lies: each AMD major version, and NVIDIA."""
    runs = itertools.groupby(in_order(KNOWN_GPUS), lambda gpu: major_tag(gpu) if isinstance(gpu, AmdGpu) else "")
    return [list(run) for _, run in runs]


def is_integrated(gpu: Gpu) -> bool:
    """Only AMD's are ever found beside a card."""
    return gpu.tag in tables.AMD_INTEGRATED


@dataclass(frozen=True)
class Selection:
    """archsplit-select.sh works out the same, and a test compares the two."""

    # What was asked for, for the package's name.
    labels: tuple[str, ...]
    gpus: frozenset[Gpu]
    # Tags that are kept for their own sake: AMD major versions, and `ptx` and `spirv` for GPUs that no table knows.
    tags: frozenset[str] = frozenset()

    @cached_property
    def kept_tags(self) -> set[str]:
        majors = {major_tag(gpu) for gpu in self.gpus if isinstance(gpu, AmdGpu)}
        return {*self.tags, *majors, *(gpu.tag for gpu in self.gpus)} | ({OTHER_FAMILY} if self.labels else set())

    @property
    def named_gpus(self) -> list[Gpu]:
        """Without those that were added for another's sake, or that a family's name stands for."""
        return in_order(gpu for gpu in self.gpus if gpu.tag in self.labels)

    def wants(self, family: str, gpus: Sequence[Gpu]) -> bool:
        """A GPU that no table knows wants its major version's family, because that may have generic code."""
        choices = [
            *skip_choices(Family(family, list(gpus))),
            *([(family, SPIRV_FAMILY)] if family in AMD_MAJORS else []),
        ]
        return any(self.kept_tags.issuperset(choice) for choice in choices)

    def skipped_tags(self) -> list[str]:
        """What the selector provides, so that metapackages do not ask for the other families."""
        every = [*AMD_MAJORS, *(gpu.tag for gpu in in_order(KNOWN_GPUS)), PTX_FAMILY, SPIRV_FAMILY, OTHER_FAMILY]
        return [SKIP_PREFIX + tag for tag in every if tag not in self.kept_tags]

    def forbidden_tags(self) -> list[str]:
        """What the selector conflicts with: only tags that no family with a chosen GPU can have, in any library."""
        kept = self.kept_tags
        tags = [code_tag(major) for major in AMD_MAJORS if major not in kept]
        if not any(tag.startswith("gfx") for tag in kept):
            tags.append(code_tag(SPIRV_FAMILY))
        if PTX_FAMILY not in kept:
            tags.append(LATER_GPUS_TAG)
        if OTHER_FAMILY not in kept:
            tags.append(code_tag(OTHER_FAMILY))
        for gpus in gpu_series():
            # The family of any other major version is forbidden by its name.
            major_is_kept = isinstance(gpus[0], AmdGpu) and major_tag(gpus[0]) in kept
            for first, last in itertools.combinations_with_replacement(range(len(gpus)), 2):
                if not self.gpus.intersection(gpus[first : last + 1]):
                    tags.append(range_tag(gpus[first], gpus[last]))
                    if major_is_kept:
                        tags.append(span_tag(gpus[first], gpus[last]))
        return tags


def select_named(names: Iterable[str], devices: Sequence[Device] = ()) -> Selection:
    """From GPUs, and the names of families that mean the same in every library."""
    selections = []
    for word in list_words(names):
        if re.fullmatch(r"gfx[0-9]{1,2}", word) and word in AMD_MAJORS:
            members = (gpu for gpu in KNOWN_GPUS if isinstance(gpu, AmdGpu) and major_tag(gpu) == word)
            selections.append(Selection((word,), frozenset(members), frozenset([word])))
        elif word == NATIVE and devices:
            selections.append(select_devices(devices))
        elif word in (PTX_FAMILY, SPIRV_FAMILY):
            raise ArchsplitError(f"'{word}' serves different GPUs in different libraries", "name the GPU itself")
        else:
            selections += map(_select_gpu, parse_list([word]).gpus)
    return _united(selections)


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
