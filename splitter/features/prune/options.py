"""What the user has asked of `prune`."""

from dataclasses import dataclass, field

from splitter.config.settings import Config
from splitter.features.prune.exclusions import Exclusions
from splitter.gpu.lists import GpuList


@dataclass(frozen=True)
class PruneOptions:
    listed: GpuList
    config: Config
    # Whether a library that has nothing for these GPUs loses its code too.
    drop_unserved: bool = False
    dry_run: bool = False
    exclusions: Exclusions = field(default_factory=Exclusions)

    @property
    def gpu_names(self) -> list[str]:
        return [gpu.name for gpu in self.listed.gpus]
