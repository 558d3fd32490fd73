"""Telling which GPUs a data file is for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from splitter.base.globs import compile_glob
from splitter.gpu import tables
from splitter.gpu.devices import Gpu, gpus_named_by, in_order, parse_gpus
from splitter.gpu.targets import GENERIC_PATTERN, PROCESSOR_PATTERN, parse_target
from splitter.scan.inventory import Inventory

_GPU_IN_PATH = (
    rf"(?<![a-zA-Z0-9])(?P<gpu>{GENERIC_PATTERN}|{'|'.join(tables.AMD_GROUPS)}|{PROCESSOR_PATTERN}"
    r"|sm_?[1-9][0-9]{1,2}[af]?(?![0-9]))(?:[-:](?:xnack|sramecc)[+-])*"
)


@dataclass(frozen=True)
class DataRule:
    name: str
    patterns: tuple[str, ...]
    # Matching files stay in common.
    shared: bool = False
    # For patterns without {gpu}.
    gpus: tuple[Gpu, ...] = ()
    # The library works without these files, if more slowly.
    optional: bool = False
    # If one GPU has a file that matches such a pattern, every GPU needs one.
    essential: tuple[str, ...] = ()

    @cached_property
    def compiled(self) -> list[re.Pattern[str]]:
        return list(map(compile_data_glob, self.patterns))


def compile_data_glob(pattern: str) -> re.Pattern[str]:
    return compile_glob(pattern, {"{gpu}": _GPU_IN_PATH})


def series_of(path: str) -> str:
    """The path with `{gpu}` for the GPU and its mode: the same for the files that stand in for each other."""
    return re.sub(_GPU_IN_PATH, "{gpu}", path)


@dataclass(frozen=True)
class DataFile:
    rule: DataRule
    # Empty for a file that all GPUs share.
    gpus: tuple[Gpu, ...]
    # What its name or content calls those GPUs: gfx1100, gfx11xx, gfx11-generic.
    label: str


def by_name(path: str, rules: Sequence[DataRule]) -> DataFile | None:
    for rule in rules:
        for pattern in rule.compiled:
            if found := pattern.fullmatch(path):
                label = found.groupdict().get("gpu") or ""
                unknown_generic = label.endswith("-generic") and not parse_target(label).known
                named = () if unknown_generic else tuple(parse_gpus([label]))
                return DataFile(rule, () if rule.shared else rule.gpus or named, label)
    return None


def by_content(named: DataFile, inventory: Inventory | None) -> DataFile:
    """Corrects a name by the code in the file, if it has any. GPUs that a rule lists are taken on trust."""
    targets = {target for container in (inventory.containers if inventory else ()) for target in container.targets}
    if not targets or not named.gpus or named.rule.gpus:
        return named
    if not all(map(gpus_named_by, targets)):
        # SPIR-V or a target that the tables lack: only the name says anything.
        return named
    gpus = tuple(in_order(gpu for target in targets for gpu in gpus_named_by(target)))
    # A library opens a file by its GPU's name, so code that runs on more GPUs changes nothing.
    if len({target.id.partition(":")[0] for target in targets}) == 1 and set(named.gpus) <= set(gpus):
        return named
    return DataFile(named.rule, gpus, min(target.id.partition(":")[0] for target in targets))
