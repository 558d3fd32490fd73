"""Telling which GPUs a data file is for."""

from collections.abc import Sequence
from dataclasses import dataclass

from splitter.config.data_rules import DataRule
from splitter.gpu.devices import Gpu, gpus_named_by, in_order, parse_gpus
from splitter.gpu.targets import parse_target
from splitter.scan.inventory import Inventory


@dataclass(frozen=True)
class DataFile:
    """What a rule says of one file."""

    rule: DataRule
    gpus: tuple[Gpu, ...]
    # What its name or content calls those GPUs: gfx1100, gfx11xx, gfx11-generic.
    label: str


def by_name(path: str, rules: Sequence[DataRule]) -> DataFile | None:
    """By the first rule that matches. None if there is none, or if it says that all GPUs share the file."""
    for rule in rules:
        for pattern in rule.compiled:
            if found := pattern.fullmatch(path):
                label = found.groupdict().get("gpu") or ""
                unknown_generic = label.endswith("-generic") and not parse_target(label).known
                named = () if unknown_generic else tuple(parse_gpus([label]))
                gpus = () if rule.shared else rule.gpus or named
                return DataFile(rule, gpus, label) if gpus else None
    return None


def by_content(named: DataFile, inventory: Inventory | None) -> DataFile:
    """Corrects a name by the code in the file, if it has any. GPUs that a rule lists are taken on trust."""
    targets = {target for container in (inventory.containers if inventory else ()) for target in container.targets}
    if not targets or named.rule.gpus:
        return named
    if not all(map(gpus_named_by, targets)):
        # SPIR-V or a target that the tables lack: only the name says anything.
        return named
    gpus = tuple(in_order(gpu for target in targets for gpu in gpus_named_by(target)))
    # A library opens a file by its GPU's name, so code that runs on more GPUs changes nothing.
    if len({target.id.partition(":")[0] for target in targets}) == 1 and set(named.gpus) <= set(gpus):
        return named
    return DataFile(named.rule, gpus, min(target.id.partition(":")[0] for target in targets))
