"""Grouping GPUs into families, and choosing each family's code, container by container."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from splitter.base.choices import By
from splitter.config.settings import Grouping
from splitter.containers.model import Container
from splitter.gpu.devices import FUTURE_NVIDIA, KNOWN_GPUS, AmdGpu, Gpu, NvidiaGpu, gpus_named_by, in_order
from splitter.gpu.families import DATA_PREFIX, OTHER_FAMILY, PTX_FAMILY, SPIRV_FAMILY, Family, major_tag
from splitter.gpu.picks import Fit, candidates, fits, runnable
from splitter.gpu.targets import SPIRV, AmdTarget, NvidiaTarget, Target, amd_major
from splitter.scan.evidence import DataFile

# A container's targets, and whether the host chooses among them.
_Offer = tuple[frozenset[Target], bool]


def _offer(container: Container) -> _Offer:
    return container.targets, container.is_chosen_by_host


def group_gpus(targets: Iterable[Target], data: Mapping[str, DataFile], grouping: Grouping) -> dict[str, list[Gpu]]:
    """The GPUs of each family, before equal families are folded."""
    return _Namer(set(targets), data.values(), grouping).members


def plan_families(
    libraries: Mapping[str, Sequence[Container]],
    data: Mapping[str, DataFile],
    grouping: Grouping,
    staying: Mapping[str, frozenset[Target]] | None = None,
) -> list[Family]:
    """Every code object goes to at least one family. A data file whose GPUs span families goes to none.

    `staying` has the targets of the blobs that stay, for each library from which some blobs move.
    """
    staying = staying or {}
    offers = {_offer(container) for containers in libraries.values() for container in containers}
    namer = _Namer(set().union(*(targets for targets, _ in offers), *staying.values()), data.values(), grouping)
    members = namer.members
    chosen = _choose_targets(offers, members, namer)

    data_files = defaultdict(list)
    for path, file in data.items():
        homes = {namer.assignments[gpu] for gpu in (*file.gpus, *file.borrowers)}
        if len(homes) == 1:
            data_files[homes.pop()].append(path)
    families = (
        Family(
            name,
            tuple(gpu for gpu in members[name] if gpu != FUTURE_NVIDIA),
            picks=_picks(libraries, choices, _with_blobs_for(members[name], libraries, staying)),
            data_files=tuple(data_files[name]),
            targets=frozenset().union(*choices.values()),
        )
        for name, choices in chosen.items()
    )
    return _fold_equal((family for family in families if family.picks or family.data_files), grouping.apart)


def data_families(data: Mapping[str, DataFile]) -> list[Family]:
    """A family of no code for each set of GPUs that use some files. So a file that several GPUs share can leave too.

    Their names follow from the files alone. A file thus stays in one package, however the code is grouped.
    """
    groups: dict[tuple[str, tuple[Gpu, ...]], list[str]] = defaultdict(list)
    for path, file in data.items():
        label = "".join(filter(str.isalnum, file.label)) or file.gpus[0].tag
        groups[label.lower()[:30], tuple(in_order([*file.gpus, *file.borrowers]))].append(path)
    families: dict[str, Family] = {}
    for (label, users), paths in sorted(groups.items(), key=lambda item: (item[0][0], len(item[0][1]), item[1])):
        name = DATA_PREFIX + label
        if name in families:
            name += f"-{zlib.crc32(' '.join(gpu.name for gpu in users).encode()):08x}"
        families[name] = Family(name, tuple(gpu for gpu in users if gpu != FUTURE_NVIDIA), data_files=tuple(paths))
    return list(families.values())


class _Namer:
    """Names the family of each GPU that the package has anything for."""

    def __init__(self, targets: set[Target], data: Iterable[DataFile], grouping: Grouping) -> None:
        self._by = grouping.by
        self._custom = {gpu.tag: name for name, gpus in grouping.custom.items() for gpu in gpus}
        self._targets = sorted(targets, key=lambda target: target.order)
        # The narrowest label wins, so a GPU with files of its own is not filed under a group.
        self._data_labels: dict[Gpu, str] = {}
        borrowers: set[Gpu] = set()
        for file in sorted(data, key=lambda file: (len(file.gpus), file.label)):
            borrowers.update(file.borrowers)
            for gpu in file.gpus:
                self._data_labels.setdefault(gpu, file.label if len(file.gpus) > 1 and file.label else gpu.tag)
        named = {gpu for target in targets for gpu in gpus_named_by(target)} | set(self._data_labels)
        self._capabilities = sorted(gpu.capability for gpu in named if isinstance(gpu, NvidiaGpu))
        self.assignments: dict[Gpu, str] = {}
        self.members: dict[str, list[Gpu]] = defaultdict(list)
        for gpu in in_order([*KNOWN_GPUS, *named, *borrowers, FUTURE_NVIDIA]):
            if gpu in self._data_labels or gpu in borrowers or fits(targets, gpu):
                default = self._amd_name(gpu) if isinstance(gpu, AmdGpu) else self._nvidia_name(gpu)
                self.assignments[gpu] = self._custom.get(gpu.tag, default)
                self.members[self.assignments[gpu]].append(gpu)

    def _amd_name(self, gpu: AmdGpu) -> str:
        fitting = [target for target in self._targets if fits([target], gpu) - {Fit.JIT}]
        compiled = [target for target in fitting if isinstance(target, AmdTarget)]
        label = self._data_labels.get(gpu)
        if not compiled and not label:
            return major_tag(gpu) if fitting else SPIRV_FAMILY
        if self._by is By.FAMILY:
            return major_tag(gpu)
        if label == gpu.tag or any(not target.generic for target in compiled):
            return gpu.tag
        return compiled[0].processor if compiled else label or gpu.tag

    def _nvidia_name(self, gpu: NvidiaGpu) -> str:
        if not self._capabilities or gpu.capability // 10 > self._capabilities[-1] // 10:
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


_Choices = dict[_Offer, set[Target]]


def _choose_targets(offers: set[_Offer], members: Mapping[str, list[Gpu]], namer: _Namer) -> dict[str, _Choices]:
    """For each family, the targets that it takes from a container with a given offer."""
    chosen: dict[str, _Choices] = defaultdict(lambda: defaultdict(set), {name: defaultdict(set) for name in members})
    unplaced: list[tuple[_Offer, Target]] = []
    for offer in sorted(offers, key=lambda offer: (sorted(target.id for target in offer[0]), offer[1])):
        targets, needs = offer[0], runnable if offer[1] else candidates
        for name, gpus in members.items():
            chosen[name][offer].update(*(needs(targets, gpu) for gpu in gpus))
        for target in sorted(targets.difference(*(chosen[name][offer] for name in members)), key=lambda t: t.id):
            if home := namer.home(target):
                chosen[home][offer].add(target)
            else:
                unplaced.append((offer, target))
    # Any GPU might pick what nobody knows, so every family keeps it.
    for offer, target in unplaced:
        for name in list(chosen) or [OTHER_FAMILY]:
            chosen[name][offer].add(target)
    return chosen


def _with_blobs_for(
    gpus: Sequence[Gpu], libraries: Mapping[str, Sequence[Container]], staying: Mapping[str, frozenset[Target]]
) -> set[str]:
    """The libraries with blobs of these GPUs' vendor. Even an empty pack shows the loader that none is missing."""
    vendors = {gpu.vendor for gpu in gpus}
    blobs = {path: (container for container in libraries[path] if container.inner) for path in staying}
    return {path for path, own in blobs.items() if any(blob.entries[0].target.vendor in vendors for blob in own)}


def _picks(
    libraries: Mapping[str, Sequence[Container]], choices: _Choices, always: set[str]
) -> dict[str, list[list[int]]]:
    """A library from which the family takes nothing is left out, unless it is among those it `always` has."""
    picks = {}
    for path, containers in libraries.items():
        wanted = [choices[_offer(container)] for container in containers]
        if any(wanted) or path in always:
            picks[path] = [
                [n for n, entry in enumerate(container.entries) if entry.is_host or entry.targets & own]
                for container, own in zip(containers, wanted, strict=True)
            ]
    return picks


def _fold_equal(families: Iterable[Family], apart: frozenset[str]) -> list[Family]:
    kept: dict[str, Family] = {}
    for family in families:
        twin = next((k for k in kept.values() if (k.picks, k.data_files) == (family.picks, family.data_files)), None)
        if twin and family.name not in apart:
            gpus = tuple(in_order([*twin.gpus, *family.gpus]))
            kept[twin.name] = replace(twin, gpus=gpus, aliases=(*twin.aliases, family.name))
        else:
            kept[family.name] = family
    return list(kept.values())
