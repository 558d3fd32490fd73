"""What `check` found, as plain data that outlives the files. report.py has the sentences."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from functools import cached_property

from splitter.base.choices import Verdict
from splitter.base.findings import Finding
from splitter.config.settings import KnownGap
from splitter.features.check.baseline_file import Baseline
from splitter.features.check.sizes import Headroom, Size
from splitter.gpu.devices import Gpu, in_order
from splitter.gpu.targets import Target


class Shortfall(Enum):
    """Why a verdict is worse than compatible."""

    # Of a file.
    JIT = auto()
    UNCERTAIN = auto()
    SOME_CONTAINERS = auto()
    SOME_CONTAINERS_AND_EMPTY_ONES = auto()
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


class Remedy(Enum):
    INSTALL = auto()
    BUILD_CODE = auto()
    BUILD_KERNELS = auto()
    LINK = auto()
    BUILD_DATA = auto()
    SHIP_DATA = auto()
    POSE_AS_ANOTHER = auto()
    ALLOW = auto()


@dataclass(frozen=True)
class WayOut:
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
    ways_out: tuple[WayOut, ...] = ()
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


class RowKind(StrEnum):
    """The values are part of the JSON."""

    FILE = "file"
    DATA = "data"


@dataclass(frozen=True)
class Row:
    package: str | None
    path: str
    kind: RowKind
    # The number of containers, or of data files.
    count: int
    cells: tuple[Cell, ...]


@dataclass(frozen=True)
class Expectation:
    """The GPUs that one package or file must cover."""

    name: str
    gpus: tuple[Gpu, ...]
    # The option, file or field that lists them. None if they follow from the targets found.
    source: str | None
    # The GPUs that only generic code or PTX suggests, with those targets. Only a file that has one answers for them.
    implied: Mapping[Gpu, frozenset[Target]] = field(default_factory=dict, hash=False)
    # Those for which PTX is all that was asked for or built.
    by_jit: frozenset[Gpu] = frozenset()


@dataclass(frozen=True)
class Coverage:
    # Of the packages and files that have GPU code.
    names: tuple[str, ...]
    expectations: tuple[Expectation, ...]
    rows: tuple[Row, ...]
    findings: tuple[Finding, ...]
    warnings: tuple[str, ...]
    headroom: tuple[Headroom, ...]
    # Both only if they were asked for or needed.
    sizes: tuple[tuple[Size, ...], ...]
    baseline: Baseline | None

    @cached_property
    def gpus(self) -> list[Gpu]:
        return gpus_in(self.rows)

    @property
    def failing_gpus(self) -> list[Gpu]:
        return in_order(cell.gpu for row in self.rows for cell in row.cells if not cell.passed)

    @property
    def passed(self) -> bool:
        return not self.findings and not self.failing_gpus


def gpus_in(rows: Iterable[Row]) -> list[Gpu]:
    return in_order(cell.gpu for row in rows for cell in row.cells)
