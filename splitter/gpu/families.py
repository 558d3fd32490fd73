"""A family: the GPUs that share a package, and what goes into it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from splitter.gpu.devices import AmdGpu, Gpu
from splitter.gpu.targets import Target, amd_major

# For the GPUs that have only PTX or only SPIR-V, and for code of no known vendor where nothing else is.
PTX_FAMILY, SPIRV_FAMILY, OTHER_FAMILY = "ptx", "spirv", "other"
# Starts the name of a family that has only data files, and whose GPUs are in other families too.
DATA_PREFIX = "data-"


@dataclass(frozen=True)
class Family:
    name: str
    gpus: Sequence[Gpu] = ()
    # The names of the families that had the same contents and were folded into this one.
    aliases: Sequence[str] = ()
    # For each library, and each of its containers, the indexes of the entries in this family's pack.
    picks: Mapping[str, list[list[int]]] = field(default_factory=dict)
    data_files: Sequence[str] = ()
    targets: frozenset[Target] = frozenset()
    # For a family that was added later: the published ones that have the rest of its GPUs' code or data.
    needs: Sequence[str] = ()


def major_tag(gpu: AmdGpu) -> str:
    """The name of the GPU's default family, such as gfx10."""
    return f"gfx{amd_major(gpu.processor)}"
