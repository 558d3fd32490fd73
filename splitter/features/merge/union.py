"""The rules for putting the entries of several builds into one container."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from splitter.base.errors import ArchsplitError
from splitter.containers.model import Container, EntryKey
from splitter.gpu.targets import AmdTarget, NvidiaTarget, Target, target_ids


@dataclass(frozen=True)
class EntryPurpose:
    """What an entry is to its container. Two entries with one purpose must hold the same code."""

    kind: int
    # A bundle's entry for the host has none.
    targets: frozenset[Target]
    occurrence: int
    is_concatenated: bool

    @classmethod
    def of(cls, key: EntryKey, targets: frozenset[Target], is_concatenated: bool) -> "EntryPurpose":
        """An entry's purpose. It leaves out the key's ID, since compilers spell one target's in several ways."""
        return cls(key[0], targets, 0 if is_concatenated else key[2], is_concatenated)

    @property
    def name(self) -> str:
        return " ".join(target_ids(self.targets))

    @property
    def is_generic(self) -> bool:
        return any(isinstance(target, AmdTarget) and target.generic for target in self.targets)

    @property
    def position(self) -> tuple[bool, bool, tuple[int, int, bool, str]]:
        """Native code goes before generic, because HIP 6.4 takes the first that fits."""
        if not self.targets:
            return False, False, (0, 0, False, "")
        target = min(self.targets, key=lambda each: each.order)
        if isinstance(target, NvidiaTarget):
            return True, False, (1, target.capability, target.form != "sm", target.id)
        vendor, number, name = target.order
        return True, self.is_generic, (vendor, number, False, name)


def purposes_in(container: Container) -> list[EntryPurpose]:
    """One for each entry."""
    return [
        EntryPurpose.of(key, frozenset() if entry.is_host else entry.targets, bool(entry.parts))
        for key, entry in zip(container.keys(), container.entries, strict=True)
    ]


def require_no_clash(purposes: Iterable[EntryPurpose], where: str) -> None:
    """Refuses entries that cannot share a container."""
    distinct = set(purposes)
    concatenated = {target for purpose in distinct if purpose.is_concatenated for target in purpose.targets}
    uses = Counter(target for purpose in distinct for target in purpose.targets & concatenated)
    for name in target_ids(target for target, count in uses.items() if count > 1):
        raise ArchsplitError(f"two builds have {name} code in {where}, one with --concat", "build each target once")
    modes: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for target in (target for purpose in distinct for target in purpose.targets if isinstance(target, AmdTarget)):
        modes[target.processor].add(tuple(name for name, _ in target.features))
    for processor in sorted(processor for processor, named in modes.items() if len(named) > 1):
        raise ArchsplitError(
            f"{where} would have {processor} both with and without a feature such as xnack, which clang forbids too"
        )
