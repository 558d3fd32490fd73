"""Files of which a program opens only the one for its GPU, and which are therefore judged together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from splitter.config.data_rules import gpu_in, series_of
from splitter.coverage.names import stand_in_series
from splitter.coverage.subjects import CodeFile
from splitter.gpu.devices import Gpu, parse_gpus
from splitter.gpu.targets import Target, Vendor
from splitter.gpu.verdicts import judge


@dataclass(frozen=True)
class StandIns:
    """Libraries whose paths differ only in the GPU that they name, a cubin and PTX of one name, or else one file."""

    path: str
    files: Sequence[CodeFile]

    @property
    def vendors(self) -> set[Vendor]:
        return {vendor for file in self.files for vendor in file.vendors}

    @property
    def targets(self) -> frozenset[Target]:
        return frozenset().union(*(file.targets for file in self.files))

    def file_for(self, gpu: Gpu) -> CodeFile:
        """The one that is named for the GPU, or else the one that suits it best."""
        if len(self.files) == 1:
            return self.files[0]
        return min(self.files, key=lambda file: (not _names(file.path, gpu), judge(file.targets, gpu).badness))


def stand_in_groups(files: Iterable[CodeFile]) -> list[StandIns]:
    groups: dict[str, list[CodeFile]] = defaultdict(list)
    for file in files:
        groups[stand_in_series(file.path) if file.is_loose else series_of(file.path)].append(file)
    return [StandIns(series if own[1:] else own[0].path, own) for series, own in groups.items()]


def _names(path: str, gpu: Gpu) -> bool:
    word = gpu_in(path) or ""
    return "generic" not in word and any(gpu.tag == each.tag for each in parse_gpus([word]))
