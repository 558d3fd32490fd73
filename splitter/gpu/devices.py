"""GPUs and their names. lists.py reads the lists that people type."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

from splitter.base.errors import ArchsplitError
from splitter.gpu import tables
from splitter.gpu.targets import (
    PROCESSOR_PATTERN,
    SPIRV,
    AmdTarget,
    Features,
    NvidiaTarget,
    Target,
    Vendor,
    amd_major,
    format_features,
    parse_features,
)

_AMD_SPELLING = re.compile(rf"({PROCESSOR_PATTERN})(?:-strict)?((?::(?:sramecc|xnack)[+-])*)")
# `+PTX` and `-real` say how to build for a GPU, in PyTorch's and CMake's lists. The GPU is the same.
_NVIDIA_SPELLING = re.compile(r"(?:sm[_-]?|compute_)?([1-9][0-9]?)\.?([0-9])[af]?(?:\+ptx|-real|-virtual)?")


@dataclass(frozen=True)
class AmdGpu:
    vendor: ClassVar[Vendor] = Vendor.AMD

    processor: str
    # A feature that is left out may have either setting.
    features: Features = ()

    @property
    def name(self) -> str:
        return self.processor + format_features(self.features)

    @property
    def tag(self) -> str:
        """The GPU as part of a package name."""
        return self.processor

    @property
    def order(self) -> tuple[int, int, str]:
        return 0, amd_major(self.processor), self.name

    def modes(self) -> list["AmdGpu"]:
        """The GPU under each setting that it may have at run time."""
        fixed = dict(self.features)
        choices = [
            [(name, on) for on in (False, True) if fixed.get(name, on) == on]
            for name in tables.AMD_FEATURES.get(self.processor, ("sramecc", "xnack"))
        ]
        return [replace(self, features=features) for features in itertools.product(*choices)]


@dataclass(frozen=True)
class NvidiaGpu:
    vendor: ClassVar[Vendor] = Vendor.NVIDIA

    capability: int

    @property
    def name(self) -> str:
        return f"sm_{self.capability}"

    @property
    def tag(self) -> str:
        return f"sm{self.capability}"

    @property
    def order(self) -> tuple[int, int, str]:
        return 1, self.capability, ""

    def modes(self) -> list["NvidiaGpu"]:
        return [self]


Gpu = AmdGpu | NvidiaGpu

KNOWN_GPUS: tuple[Gpu, ...] = (*map(AmdGpu, tables.AMD_FEATURES), *map(NvidiaGpu, tables.CAPABILITIES))
# Stands for every NVIDIA GPU that is yet to come.
FUTURE_NVIDIA = NvidiaGpu(9990)


def in_order(gpus: Iterable[Gpu]) -> list[Gpu]:
    """Each once: AMD's before NVIDIA's, and older before newer."""
    return sorted(set(gpus), key=lambda gpu: gpu.order)


def parse_gpu(text: str) -> Gpu:
    spelling = text.strip().lower()
    if amd := _AMD_SPELLING.fullmatch(spelling):
        return AmdGpu(amd[1], parse_features(amd[2]))
    if nvidia := _NVIDIA_SPELLING.fullmatch(spelling):
        return NvidiaGpu(int(nvidia[1] + nvidia[2]))
    raise ArchsplitError(f"'{text}' is not a GPU", "write it like gfx1030, gfx90a:xnack-, sm_86, 8.6 or H100")


def split_list(texts: Iterable[str]) -> list[str]:
    """The words between commas, semicolons and spaces."""
    return [word for text in texts for word in re.split(r"[,;\s]+", text) if word]


def parse_gpus(texts: Iterable[str]) -> list[Gpu]:
    """Reads stored lists, with any GPU that a build may name. A generic target stands for its members."""
    sets = tables.GENERIC_MEMBERS | tables.AMD_GROUPS
    return in_order(parse_gpu(name) for word in split_list(texts) for name in sets.get(word.lower(), [word]))


def gpus_named_by(target: Target) -> list[Gpu]:
    """The GPUs that a target was built for, leaving aside others that can also run it."""
    if isinstance(target, NvidiaTarget):
        return [NvidiaGpu(target.capability)]
    if not isinstance(target, AmdTarget) or target.processor == SPIRV:
        return []
    if target.generic:
        return [AmdGpu(member) for member in tables.GENERIC_MEMBERS.get(target.processor, ())]
    return [AmdGpu(target.processor.partition("-")[0])]


def processors(names: Iterable[str]) -> list[Gpu]:
    """Each of the named GPUs once, and without settings such as xnack."""
    return in_order({AmdGpu(gpu.processor) if isinstance(gpu, AmdGpu) else gpu for gpu in parse_gpus(list(names))})
