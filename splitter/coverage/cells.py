"""One file's verdict on one GPU, with the reason and the ways out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from splitter.base.choices import Verdict
from splitter.config.settings import KnownGap
from splitter.gpu.devices import Gpu
from splitter.gpu.targets import Target


class Shortfall(Enum):
    """Why a verdict is worse than compatible."""

    # Of a file.
    JIT = auto()
    UNCERTAIN = auto()
    SOME_CONTAINERS = auto()
    SOME_CONTAINERS_AND_EMPTY_ONES = auto()
    SOME_CONTAINERS_AND_OTHERS = auto()
    NO_KPACK = auto()
    SOME_KPACKS = auto()
    SOME_KERNELS = auto()
    SOME_KERNELS_PERHAPS = auto()
    UNLINKED = auto()
    UNREAD_ENTRY = auto()
    EMPTIED = auto()
    OTHER_TARGETS = auto()
    NO_PACKS = auto()
    # Of a set of data files.
    NO_DATA_FILE = auto()
    DATA_FILE_ABSENT = auto()
    NO_ESSENTIAL_FILE = auto()
    DATA_FOR_OTHERS = auto()
    DATA_UNUSABLE = auto()
    NO_DATA_DIRECTORY = auto()


SHORTFALLS = {
    Shortfall.JIT: "by JIT only: the driver must compile it first",
    Shortfall.UNCERTAIN: "uncertain: it depends on the runtime's version or the board's settings",
    Shortfall.SOME_CONTAINERS: "partial: it has code in {covered} of {containers} containers",
    Shortfall.SOME_CONTAINERS_AND_EMPTY_ONES: (
        "partial: it has code in {covered} of {containers} containers; pruning has emptied {empty}"
    ),
    Shortfall.SOME_CONTAINERS_AND_OTHERS: (
        "partial: it has code in {covered} of {containers} containers; {empty} had only other GPUs' code before pruning"
    ),
    Shortfall.NO_KPACK: "not covered: no kpack archive has its code, at {paths}",
    Shortfall.SOME_KPACKS: "partial: its kpack archives have code for {covered} of {containers} containers",
    Shortfall.SOME_KERNELS: "partial: its code lacks {kernels} that the host registers",
    Shortfall.SOME_KERNELS_PERHAPS: "uncertain: one of the targets that a runtime may take lacks {kernels}",
    Shortfall.UNLINKED: "{verdict}: its relocatable code was not linked for this GPU, so the driver would have to",
    Shortfall.UNREAD_ENTRY: "uncertain: only an entry that archsplit cannot read may be for it",
    Shortfall.EMPTIED: "not covered: pruning has emptied its containers",
    Shortfall.OTHER_TARGETS: "not covered: it has code for {targets}",
    Shortfall.NO_PACKS: "not covered: none of its packs is there",
    Shortfall.NO_DATA_FILE: "data missing: no {rule} file is for {gpu}",
    Shortfall.DATA_FILE_ABSENT: "data missing: {name} is not there",
    Shortfall.NO_ESSENTIAL_FILE: "data missing: there is no {name}",
    Shortfall.DATA_FOR_OTHERS: "data missing: {name} holds code for {targets} only",
    Shortfall.DATA_UNUSABLE: "data missing: {name} cannot be used: {why}",
    Shortfall.NO_DATA_DIRECTORY: "data missing: {library} opens its kernels from files, and there are none",
}


class Remedy(Enum):
    """What a user can do about a shortfall."""

    INSTALL = auto()
    INSTALL_KPACK = auto()
    BUILD_CODE = auto()
    BUILD_KERNELS = auto()
    LINK = auto()
    BUILD_DATA = auto()
    SHIP_DATA = auto()
    POSE_AS_ANOTHER = auto()
    ALLOW = auto()


@dataclass(frozen=True)
class Suggestion:
    remedy: Remedy
    # The package, the flag, the GPU, the setting or the verdict.
    what: str


@dataclass(frozen=True)
class Gap:
    """A container on which a GPU fails."""

    container: int
    verdict: Verdict
    targets: frozenset[Target]
    # What the GPU goes without, or has only by JIT. Empty if the code does not show its kernels.
    kernels: frozenset[str]
    # Together they excuse it. Empty if it is open.
    excuses: tuple[KnownGap, ...] = ()


@dataclass(frozen=True)
class Cell:
    """One file, or one set of data files, on one GPU."""

    gpu: Gpu
    verdict: Verdict
    passed: bool
    shortfall: Shortfall | None = None
    # They fill in the shortfall's sentence.
    details: Mapping[str, object] = field(default_factory=dict)
    ways_out: tuple[Suggestion, ...] = ()
    gaps: tuple[Gap, ...] = ()
    excuses: frozenset[KnownGap] = frozenset()
    # For data: a library beside it has code for the GPU; and it passed only because the library can do without it.
    code_present: bool = False
    dispensable: bool = False
    # Patterns for the kernels of its open gaps, which match none that the GPU has.
    patterns: tuple[str, ...] = ()

    @property
    def open_gaps(self) -> list[Gap]:
        return [gap for gap in self.gaps if not gap.excuses]

    @cached_property
    def missing_kernels(self) -> list[str]:
        return sorted({name for gap in self.open_gaps for name in gap.kernels})


def reason_text(cell: Cell) -> str:
    """The sentence for what falls short. Empty if nothing does."""
    if not cell.shortfall:
        return ""
    before = "code present, " if cell.code_present else ""
    after = "; the library works without it" if cell.dispensable else ""
    return before + SHORTFALLS[cell.shortfall].format_map(cell.details) + after
