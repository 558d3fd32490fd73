"""What a pruning did or would do, as plain data that outlives its scratch space."""

from dataclasses import dataclass, field
from pathlib import Path

from splitter.base.reasons import Leftover


@dataclass(frozen=True)
class Source:
    """One package, directory or file to prune."""

    path: Path
    # What its files' paths start with in a report. Empty if it is the only input.
    label: str


@dataclass(frozen=True)
class PrunedInput:
    source: Source
    # Where the result is. None in a dry run without an output.
    output: Path | None
    size_before: int
    size_after: int
    # These have the source's label in front.
    replaced: tuple[str, ...]
    removed: tuple[str, ...]
    leftovers: tuple[Leftover, ...]


@dataclass(frozen=True)
class PrunedImage:
    """One platform's image."""

    label: str
    layers: int
    replaced_layers: int
    # Of all its layers as they are stored. A dry run does not know the second.
    download_before: int
    download_after: int | None
    # The bytes of files with other GPUs' code that no container saw, and that are now empty.
    hidden_size: int


@dataclass
class Pruned:
    """What was done to all the inputs together."""

    # The output, or else the first input.
    path: Path
    gpus: list[str]
    in_place: bool
    dry_run: bool
    inputs: list[PrunedInput] = field(default_factory=list)
    images: list[PrunedImage] = field(default_factory=list)
    # The installers' lists that change, and the records of the pruning.
    lists: list[str] = field(default_factory=list)
    records: list[str] = field(default_factory=list)
    # The bytes of old files that stay on the disk, because a cache has them too.
    still_linked: int = 0
    warnings: tuple[str, ...] = ()

    @property
    def size_before(self) -> int:
        return sum(each.size_before for each in self.inputs)

    @property
    def size_after(self) -> int:
        return sum(each.size_after for each in self.inputs)

    @property
    def replaced(self) -> list[str]:
        return [path for each in self.inputs for path in each.replaced]

    @property
    def removed(self) -> list[str]:
        return [path for each in self.inputs for path in each.removed]

    @property
    def leftovers(self) -> list[Leftover]:
        return [left for each in self.inputs for left in each.leftovers]
