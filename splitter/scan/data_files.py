"""Telling which GPUs a data file is for."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from splitter.config.data_rules import DataRule, series_of
from splitter.gpu.devices import FUTURE_NVIDIA, KNOWN_GPUS, Gpu, NvidiaGpu, gpus_named_by, in_order, parse_gpus
from splitter.gpu.picks import Fit, candidates, fits
from splitter.gpu.targets import Target, parse_target
from splitter.scan.inventory import Inventory
from splitter.tree import Member, paths_under

_CODE_NAME = re.compile(r"\.(?:co|hsaco|cubin|fatbin|ptx)(?:\.(?:gz|xz|bz2|zst))?$")


@dataclass(frozen=True)
class DataFile:
    """What a rule says of one file."""

    rule: DataRule
    gpus: tuple[Gpu, ...]
    # What its name or content calls those GPUs: gfx1100, gfx11xx, gfx11-generic.
    label: str
    # Other GPUs that can run its code, and have no file of their own in its place.
    borrowers: tuple[Gpu, ...] = ()


def is_named_like_code(path: str) -> bool:
    return bool(_CODE_NAME.search(path))


def by_name(path: str, rules: Sequence[DataRule], holds_code: bool = False) -> DataFile | None:
    """By the first rule that matches. None if there is none, or if it says that all GPUs share the file."""
    for rule in rules:
        if rule.code_only and not holds_code and not is_named_like_code(path):
            continue
        for pattern in rule.compiled:
            if found := pattern.fullmatch(path):
                label = (found.groupdict().get("gpu") or "").lower()
                unknown_generic = label.endswith("-generic") and not parse_target(label).known
                named = () if unknown_generic else tuple(parse_gpus([label]))
                gpus = () if rule.shared else rule.gpus or named
                return DataFile(rule, gpus, label) if gpus else None
    return None


def reached_through(link: Member, ordered: Sequence[str], rules: Sequence[DataRule]) -> list[str]:
    """What a symlink leads to, and those of the sorted data files below that which it offers to other GPUs.

    A link such as lib64, above the part of a path that names the GPU, gives a file no other user.
    """

    def gpus(path: str) -> tuple[Gpu, ...]:
        named = by_name(path, rules, holds_code=True)
        return named.gpus if named else ()

    target = link.link_target
    below = paths_under(ordered, target)
    return [target, *(path for path in below if gpus(path) != gpus(link.path + path.removeprefix(target)))]


def by_content(named: DataFile, inventory: Inventory | None) -> DataFile:
    """Corrects a name by the code in the file, if it has any. GPUs that a rule lists are taken on trust."""
    targets = _targets_of(inventory)
    if not targets or named.rule.gpus:
        return named
    if not all(map(gpus_named_by, targets)):
        # SPIR-V or a target that the tables lack: only the name says anything.
        return named
    gpus = tuple(in_order(gpu for target in targets for gpu in gpus_named_by(target)))
    # A library opens a file by its GPU's name, so code that runs on more GPUs changes nothing.
    if len({target.id.partition(":")[0] for target in targets}) == 1 and set(named.gpus) <= set(gpus):
        return named
    return replace(named, gpus=gpus, label=min(target.id.partition(":")[0] for target in targets))


def with_borrowers(files: Mapping[str, tuple[DataFile, Inventory | None]]) -> dict[str, DataFile]:
    """Nothing is known of how a program chooses among loose code files, so it may take the best that would run."""
    series: dict[str, dict[str, frozenset[Target]]] = defaultdict(dict)
    for path, (data, inventory) in files.items():
        if data.rule.code_only:
            series[series_of(path)][path] = _targets_of(inventory)
    result = {path: data for path, (data, _) in files.items()}
    for rivals in series.values():
        owners = {gpu for path in rivals for gpu in result[path].gpus}
        everything = frozenset().union(*rivals.values())
        for path, targets in rivals.items():
            if any(fits(targets, gpu) for gpu in result[path].gpus):
                takers = _takers(targets, everything)
                result[path] = replace(result[path], borrowers=tuple(gpu for gpu in takers if gpu not in owners))
    return result


@cache
def _takers(targets: frozenset[Target], rivals: frozenset[Target]) -> list[Gpu]:
    """AMD's programs ask for the processor's very name, so generic code gains a file no more GPUs."""
    return [
        gpu
        for gpu in (*KNOWN_GPUS, FUTURE_NVIDIA)
        if targets & candidates(rivals, gpu) and (isinstance(gpu, NvidiaGpu) or Fit.NATIVE in fits(targets, gpu))
    ]


def _targets_of(inventory: Inventory | None) -> frozenset[Target]:
    return frozenset().union(*(container.targets for container in (inventory.containers if inventory else ())))
