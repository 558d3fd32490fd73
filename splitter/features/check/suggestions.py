"""The entries of archsplit.toml that would excuse the gaps that could be on purpose, in the next release too."""

import json
from collections import defaultdict
from collections.abc import Iterator

from splitter.base.choices import Verdict
from splitter.base.text import printable, some
from splitter.coverage.cells import Cell
from splitter.coverage.names import file_pattern
from splitter.features.check.coverage import Coverage
from splitter.gpu.targets import target_ids

# A key, its values, and the reason to give.
_Condition = tuple[str, tuple[str | int, ...], str]
_WIDTH = 120


def excuse_lines(coverage: Coverage) -> Iterator[str]:
    for row in coverage.rows:
        gpus: dict[_Condition, list[str]] = defaultdict(list)
        for cell in row.cells:
            if not cell.passed and cell.verdict is Verdict.PARTIAL:
                for condition in _conditions(cell):
                    gpus[condition].append(cell.gpu.name)
        name = "".join(char if char.isprintable() else "?" for char in file_pattern(row.path))
        for (key, values, reason), names in gpus.items():
            yield from ("[[check.known-gaps]]", f"file = {_toml(name)}", f"gpus = {_toml(names)}")
            line = f"{key} = {_toml(values)}"
            yield from [line] if len(line) <= _WIDTH else [f"{key} = [", *(f"    {_toml(v)}," for v in values), "]"]
            yield f"reason = {_toml(printable(reason))}"


def _conditions(cell: Cell) -> Iterator[_Condition]:
    """Containers change their numbers, so a number is only for one that shows neither kernels nor targets."""
    nameless = [gap for gap in cell.open_gaps if not gap.kernels]
    if cell.patterns:
        yield "kernels", cell.patterns, "not built for these GPUs"
    if targets := target_ids(frozenset().union(*(gap.targets for gap in nameless))):
        yield "targets", tuple(targets), f"built only for {some(targets, 12)}"
    if empty := tuple(gap.container for gap in nameless if not gap.targets):
        yield "containers", empty, "empty"


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
