"""What `check` found, as plain data that outlives the files. report.py has the sentences."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from splitter.base.findings import Finding
from splitter.coverage.cells import Cell
from splitter.features.check.baseline_file import Baseline
from splitter.features.check.sizes import Headroom, Size
from splitter.gpu.devices import Gpu, in_order
from splitter.gpu.targets import Target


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
    # It is a file of GPU code, and no library or program.
    is_loose: bool = False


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
