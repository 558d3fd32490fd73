"""What is judged on its own: one container as the runtime sees it, with the kernels that it should have."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from splitter.base.errors import BadInputError
from splitter.base.scratch import Scratch
from splitter.containers.model import Container, Format
from splitter.gpu.targets import Target, Vendor
from splitter.scan.kernels import is_stub, proven_kernels

Kernels = frozenset[str]


@dataclass(eq=False)
class Unit:
    """One container, whose code may lie in several packs. Its kernels can be read while the files are there."""

    number: int
    parts: list[Container]
    scratch: Scratch
    # By its format, for when it has no target to go by.
    made_for: Vendor | None = None
    # The targets of the packs that were not given, by the package that has them.
    absent: dict[str, frozenset[Target]] = field(default_factory=dict)
    # What the host is known to register from it.
    registered: Kernels = frozenset()
    # It has a wrapper, so the runtime chooses its code and looks for the same kernels on every GPU.
    is_wrapped: bool = False
    # For what nvlink made: the relocatable code that went into the file.
    inputs: list["Unit"] = field(default_factory=list)
    # It is relocatable code in a linked file that has nothing made of it.
    is_unlinked: bool = False
    # The first error from reading its code.
    damage: BadInputError | None = None
    _kernels: dict[Target, Kernels | None] = field(default_factory=dict)
    # Most targets have the same kernels, and then share one set.
    _distinct: dict[Kernels, Kernels] = field(default_factory=dict)

    @cached_property
    def targets(self) -> frozenset[Target]:
        return frozenset().union(*(part.targets for part in self.parts))

    @cached_property
    def all_targets(self) -> frozenset[Target]:
        return self.targets.union(*self.absent.values())

    @cached_property
    def vendors(self) -> frozenset[Vendor]:
        vendors = [target.vendor for target in self.all_targets] or [self.made_for]
        return frozenset(filter(None, vendors))

    @property
    def compressed(self) -> bool:
        return any(part.format is Format.COMPRESSED_BUNDLE for part in self.parts)

    @cached_property
    def is_stub(self) -> bool:
        return is_stub(self.parts, self.scratch)

    @cached_property
    def expected(self) -> Kernels:
        """What every GPU needs of it. Where the host could not be traced, that is what any target has."""
        return self.registered or (self.all_kernels if self.is_wrapped else frozenset())

    @cached_property
    def all_kernels(self) -> Kernels:
        return self.kernels_of(self.targets)

    @cached_property
    def some_kernels(self) -> Kernels:
        """What a GPU without code goes without. Reading one target is enough to give an idea of that."""
        found = map(self.kernels, sorted(self.targets, key=lambda target: target.order))
        return self.expected or next(filter(None, found), frozenset())

    def kernels_of(self, targets: Iterable[Target]) -> Kernels:
        return frozenset().union(*filter(None, map(self.kernels, targets)))

    def kernels(self, target: Target) -> Kernels | None:
        """The kernels of one target. None if its code does not show them."""
        if target not in self._kernels:
            # A compressed bundle takes as long to unpack for one target as for all.
            self._read(self.targets if self.compressed else frozenset([target]))
        return self._kernels.get(target)

    def _read(self, targets: frozenset[Target]) -> None:
        found: dict[Target, list[Kernels | None]] = {target: [] for target in targets}
        try:
            for part in self.parts:
                if entries := [entry for entry in part.code if entry.target in targets]:
                    for entry, names in proven_kernels(part, entries, self.registered, self.scratch):
                        found[entry.target].append(names)
        except BadInputError as error:
            self.damage = self.damage or error
            found = {target: [None] for target in targets}
        for target, sets in found.items():
            union = frozenset().union(*filter(None, sets))
            self._kernels[target] = None if None in sets and not union else self._distinct.setdefault(union, union)
