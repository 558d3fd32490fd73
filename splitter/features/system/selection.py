"""One choice of GPUs for a whole machine, and what it means for each library's families."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from splitter.base.errors import ArchsplitError
from splitter.features.system.machine import Device, Vendor
from splitter.formats.deb.relations import LATER_GPUS_TAG, SKIP_PREFIX, code_tag, range_tag, skip_tags
from splitter.gpu import tables
from splitter.gpu.devices import KNOWN_GPUS, AmdGpu, Gpu, NvidiaGpu, in_order, parse_gpus, split_list
from splitter.gpu.families import OTHER_FAMILY, PTX_FAMILY, SPIRV_FAMILY, Family, major_tag

# Some to spare, so that the next generations are skipped too.
_AMD_MAJORS = [f"gfx{major}" for major in range(6, 16)]


@dataclass(frozen=True)
class Selection:
    # What was asked for, for the package's name.
    labels: tuple[str, ...]
    gpus: frozenset[Gpu]
    # Tags that are kept for their own sake: AMD major versions, and `ptx` and `spirv` for GPUs that no table knows.
    tags: frozenset[str] = frozenset()

    @property
    def kept_tags(self) -> set[str]:
        majors = {major_tag(gpu) for gpu in self.gpus if isinstance(gpu, AmdGpu)}
        return {*self.tags, *majors, *(gpu.tag for gpu in self.gpus)} | ({OTHER_FAMILY} if self.labels else set())

    def wants(self, family: str, gpus: Sequence[Gpu]) -> bool:
        return bool(self.kept_tags.intersection(skip_tags(Family(family, list(gpus)))))

    def skipped_tags(self) -> list[str]:
        """What the selector provides, so that metapackages do not ask for the other families."""
        every = [*_AMD_MAJORS, *(gpu.tag for gpu in KNOWN_GPUS), PTX_FAMILY, SPIRV_FAMILY, OTHER_FAMILY]
        return [SKIP_PREFIX + tag for tag in every if tag not in self.kept_tags]

    def forbidden_tags(self) -> list[str]:
        """What the selector conflicts with: only tags that no family with a chosen GPU can have, in any library."""
        kept = self.kept_tags
        tags = [code_tag(major) for major in _AMD_MAJORS if major not in kept]
        any_amd = any(isinstance(gpu, AmdGpu) for gpu in self.gpus) or kept.intersection(_AMD_MAJORS)
        if not any_amd:
            tags.append(code_tag(SPIRV_FAMILY))
        if PTX_FAMILY not in kept:
            tags.append(LATER_GPUS_TAG)
        if OTHER_FAMILY not in kept:
            tags.append(code_tag(OTHER_FAMILY))
        for _, group in itertools.groupby(
            in_order(KNOWN_GPUS), lambda g: major_tag(g) if isinstance(g, AmdGpu) else ""
        ):
            gpus = list(group)
            for first, last in itertools.combinations_with_replacement(range(len(gpus)), 2):
                if not self.gpus.intersection(gpus[first : last + 1]):
                    tags.append(range_tag(gpus[first], gpus[last]))
        return tags


def select_named(names: Iterable[str]) -> Selection:
    """From GPUs, and the names of families that mean the same in every library."""
    selections = []
    for word in split_list(name.lower() for name in names):
        if re.fullmatch(r"gfx[0-9]{1,2}", word) and word in _AMD_MAJORS:
            members = (gpu for gpu in KNOWN_GPUS if isinstance(gpu, AmdGpu) and major_tag(gpu) == word)
            selections.append(Selection((word,), frozenset(members), frozenset([word])))
        elif word in (PTX_FAMILY, SPIRV_FAMILY):
            raise ArchsplitError(f"'{word}' serves different GPUs in different libraries", "name the GPU itself")
        else:
            selections += map(_select_gpu, parse_gpus([word]))
    return _united(selections)


def select_devices(devices: Iterable[Device]) -> Selection:
    """A device that could not be identified keeps all of its vendor's code."""
    selections = []
    for device in devices:
        selections += [_select_gpu(gpu) for gpu in (device.gpu, device.hardware) if gpu]
        if not device.gpu:
            is_amd = device.vendor is Vendor.AMD
            kind, tags = (AmdGpu, [*_AMD_MAJORS, SPIRV_FAMILY]) if is_amd else (NvidiaGpu, [PTX_FAMILY])
            everything = frozenset(gpu for gpu in KNOWN_GPUS if isinstance(gpu, kind))
            selections.append(Selection((device.vendor.lower(),), everything, frozenset(tags)))
    return _united(selections)


def _select_gpu(gpu: Gpu) -> Selection:
    if isinstance(gpu, AmdGpu):
        # With an override, or on Debian's HIP 5.7, it runs a sibling's code.
        gpus = frozenset(AmdGpu(name) for name in (gpu.tag, tables.OVERRIDES.get(gpu.tag, gpu.tag)))
        return Selection((gpu.tag,), gpus, frozenset([] if AmdGpu(gpu.tag) in KNOWN_GPUS else [SPIRV_FAMILY]))
    if gpu in KNOWN_GPUS:
        twins = next((pair for pair in tables.RENAMED if gpu.capability in pair), {gpu.capability})
        return Selection((gpu.tag,), frozenset(map(NvidiaGpu, twins)))
    # No package lists it, so it has the code of the nearest GPU below it, or PTX.
    below = max((known for known in tables.CAPABILITIES if known < gpu.capability), default=gpu.capability)
    return Selection((gpu.tag,), frozenset([gpu, NvidiaGpu(below)]), frozenset([PTX_FAMILY]))


def _united(selections: Sequence[Selection]) -> Selection:
    labels = sorted({label for selection in selections for label in selection.labels}, key=lambda x: (x[:2], len(x), x))
    return Selection(
        tuple(labels),
        frozenset().union(*(s.gpus for s in selections)),
        frozenset().union(*(s.tags for s in selections)),
    )
