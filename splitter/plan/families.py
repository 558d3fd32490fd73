"""Grouping GPUs into families, and choosing each family's code, container by container."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from splitter.base.choices import By
from splitter.containers.model import Container, Kind
from splitter.gpu.devices import FUTURE_NVIDIA, KNOWN_GPUS, AmdGpu, Gpu, NvidiaGpu, gpus_named_by, in_order
from splitter.gpu.picks import Fit, candidates, fits
from splitter.gpu.targets import SPIRV, AmdTarget, NvidiaTarget, Target, amd_major
from splitter.scan.data_files import DataFile

PTX_FAMILY, SPIRV_FAMILY, OTHER_FAMILY = "ptx", "spirv", "other"


@dataclass(frozen=True)
class Grouping:
    by: By = By.FAMILY
    custom: Mapping[str, Sequence[Gpu]] = field(default_factory=dict)
    # Families that are packages of their own even if another has the same contents.
    apart: frozenset[str] = frozenset()


@dataclass
class Family:
    name: str
    gpus: list[Gpu] = field(default_factory=list)
    # The names of the families that had the same contents and were folded into this one.
    aliases: list[str] = field(default_factory=list)
    # For each library, and each of its containers, the indexes of the entries in this family's pack.
    picks: dict[str, list[list[int]]] = field(default_factory=dict)
    data_files: list[str] = field(default_factory=list)
    targets: set[Target] = field(default_factory=set)


def plan_families(
    libraries: Mapping[str, Sequence[Container]], data: Mapping[str, DataFile], grouping: Grouping
) -> list[Family]:
    """Every code object goes to at least one family. A data file whose GPUs span families goes to none."""
    target_sets = {container.targets for containers in libraries.values() for container in containers}
    namer = _Namer({target for targets in target_sets for target in targets}, data.values(), grouping)
    members: dict[str, list[Gpu]] = defaultdict(list)
    for gpu, name in namer.assignments.items():
        members[name].append(gpu)
    chosen = _choose_targets(target_sets, members, namer)

    families = {name: Family(name, [gpu for gpu in members[name] if gpu != FUTURE_NVIDIA]) for name in chosen}
    for name, family in families.items():
        for path, containers in libraries.items():
            _take(family, path, containers, chosen[name])
    for path, file in data.items():
        homes = {namer.assignments[gpu] for gpu in file.gpus}
        if len(homes) == 1:
            families[homes.pop()].data_files.append(path)
    return _fold_equal((family for family in families.values() if family.picks or family.data_files), grouping.apart)


class _Namer:
    """Names the family of each GPU that the package has anything for."""

    def __init__(self, targets: set[Target], data: Iterable[DataFile], grouping: Grouping) -> None:
        self._by = grouping.by
        self._custom = {gpu.tag: name for name, gpus in grouping.custom.items() for gpu in gpus}
        self._targets = sorted(targets, key=lambda target: target.order)
        # The narrowest label wins, so a GPU with files of its own is not filed under a group.
        self._data_labels: dict[Gpu, str] = {}
        for file in sorted(data, key=lambda file: (len(file.gpus), file.label)):
            for gpu in file.gpus:
                self._data_labels.setdefault(gpu, file.label if len(file.gpus) > 1 and file.label else gpu.tag)
        named = {gpu for target in targets for gpu in gpus_named_by(target)} | set(self._data_labels)
        self._capabilities = sorted(gpu.capability for gpu in named if isinstance(gpu, NvidiaGpu))
        self.assignments: dict[Gpu, str] = {}
        for gpu in in_order([*KNOWN_GPUS, *named, FUTURE_NVIDIA]):
            if gpu in self._data_labels or fits(targets, gpu):
                default = self._amd_name(gpu) if isinstance(gpu, AmdGpu) else self._nvidia_name(gpu)
                self.assignments[gpu] = self._custom.get(gpu.tag, default)

    def _amd_name(self, gpu: AmdGpu) -> str:
        compiled = [t for t in self._targets if isinstance(t, AmdTarget) and fits([t], gpu) - {Fit.JIT}]
        label = self._data_labels.get(gpu)
        if not compiled and not label:
            return SPIRV_FAMILY
        if self._by is By.FAMILY:
            return f"gfx{amd_major(gpu.processor)}"
        if label == gpu.tag or any(not target.generic for target in compiled):
            return gpu.tag
        return compiled[0].processor if compiled else label or gpu.tag

    def _nvidia_name(self, gpu: NvidiaGpu) -> str:
        if gpu.capability // 10 > self._capabilities[-1] // 10:
            return PTX_FAMILY
        lower = [capability for capability in self._capabilities if capability <= gpu.capability]
        tag = NvidiaGpu(lower[-1] if lower else self._capabilities[0]).tag
        return self._custom.get(tag, tag)

    def home(self, target: Target) -> str | None:
        """Where a code object goes that no GPU would pick. None if nothing is known of its target."""
        if isinstance(target, NvidiaTarget):
            plain_ptx = target.form == "compute" and not target.suffix
            return self.assignments[FUTURE_NVIDIA if plain_ptx else NvidiaGpu(target.capability)]
        if not isinstance(target, AmdTarget):
            return None
        if target.processor == SPIRV:
            return SPIRV_FAMILY
        homes = {self.assignments.get(gpu) for gpu in gpus_named_by(target)}
        if len(homes) == 1 and None not in homes:
            return homes.pop()
        return f"gfx{amd_major(target.processor)}" if self._by is By.FAMILY else target.processor


_Choices = dict[frozenset[Target], set[Target]]


def _choose_targets(
    target_sets: set[frozenset[Target]], members: Mapping[str, list[Gpu]], namer: _Namer
) -> dict[str, _Choices]:
    """For each family, the targets that it takes from a container with a given set of targets."""
    chosen: dict[str, _Choices] = defaultdict(lambda: defaultdict(set), {name: defaultdict(set) for name in members})
    unplaced: list[tuple[frozenset[Target], Target]] = []
    for targets in sorted(target_sets, key=lambda targets: sorted(target.id for target in targets)):
        for name, gpus in members.items():
            chosen[name][targets].update(*(candidates(targets, gpu) for gpu in gpus))
        for target in sorted(targets.difference(*(chosen[name][targets] for name in members)), key=lambda t: t.id):
            if home := namer.home(target):
                chosen[home][targets].add(target)
            else:
                unplaced.append((targets, target))
    # Any GPU might pick what nobody knows, so every family keeps it.
    for targets, target in unplaced:
        for name in list(chosen) or [OTHER_FAMILY]:
            chosen[name][targets].add(target)
    return chosen


def _take(family: Family, path: str, containers: Sequence[Container], choices: _Choices) -> None:
    wanted = [choices[container.targets] for container in containers]
    if any(wanted):
        family.targets.update(*wanted)
        family.picks[path] = [
            [index for index, entry in enumerate(container.entries) if entry.kind is Kind.HOST or entry.target in own]
            for container, own in zip(containers, wanted, strict=True)
        ]


def _fold_equal(families: Iterable[Family], apart: frozenset[str]) -> list[Family]:
    kept: list[Family] = []
    for family in families:
        twin = next((k for k in kept if (k.picks, k.data_files) == (family.picks, family.data_files)), None)
        if twin and family.name not in apart:
            twin.gpus = in_order(twin.gpus + family.gpus)
            twin.aliases.append(family.name)
        else:
            kept.append(family)
    return kept
