"""What `check` prints, as text and as JSON."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from splitter.base.choices import Verdict
from splitter.base.text import human_size, plural, printable
from splitter.gpu.targets import Target
from splitter.operations.check import CheckResult, Row
from splitter.plan.coverage import Cell, Gap
from splitter.plan.sizes import Headroom
from splitter.report.table import format_table

WORDS = {verdict: verdict.replace("-", " ") for verdict in Verdict} | {Verdict.JIT: "by JIT only"}
_MOST_KERNELS, _MOST_GAPS = 5, 10


def row_name(row: Row) -> str:
    return row.path if row.kind == "file" else f"{row.path} ({plural(row.count, 'data file')})"


def cell_text(cell: Cell) -> str:
    return WORDS[cell.verdict] + " (excused)" * bool(cell.passed and cell.excuses)


def some(names: list[str], most: int) -> str:
    return " ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def summary(result: CheckResult) -> str:
    if result.passed:
        return f"Passed: {plural(len(result.rows), 'file')} on {plural(len(result.gpus), 'GPU')}."
    failing = {cell.gpu for _, cell in result.failures}
    parts = [f"{len(failing)} of {plural(len(result.gpus), 'GPU')}"] * bool(failing)
    return f"Failed: {', and '.join(parts + [plural(len(result.findings), 'finding')] * bool(result.findings))}."


def _targets(targets: frozenset[Target]) -> list[str]:
    return [target.id for target in sorted(targets, key=lambda target: target.order)]


def failure_groups(row: Row) -> list[list[Cell]]:
    """The failing cells, together where the same containers fail in the same way."""
    groups: dict[object, list[Cell]] = defaultdict(list)
    for cell in row.cells:
        if not cell.passed:
            groups[cell.reason, tuple(gap.unit.number for gap in cell.open_gaps)].append(cell)
    return list(groups.values())


def failure_details(cells: list[Cell]) -> Iterator[str]:
    """What a group of cells lacks, and each GPU's ways out."""
    first = cells[0]
    if first.verdict is not Verdict.NOT_COVERED:
        for gap in first.open_gaps[:_MOST_GAPS]:
            yield f"container {gap.unit.number} has {' '.join(_targets(gap.unit.targets)) or 'nothing here'}"
        if len(first.open_gaps) > _MOST_GAPS:
            yield f"and {len(first.open_gaps) - _MOST_GAPS} more containers"
    if first.missing_kernels:
        missing = first.verdict in (Verdict.PARTIAL, Verdict.NOT_COVERED)
        yield f"{'missing kernels' if missing else 'kernels'}: {some(first.missing_kernels, _MOST_KERNELS)}"
    for cell in cells:
        yield from (f"{f'{cell.gpu.name}: ' * (len(cells) > 1)}{way}" for way in cell.ways_out)


def headroom_text(headroom: Headroom) -> str:
    if headroom.free is None or headroom.spare_targets is None:
        return "its GPU section is linked last, so the 2 GiB limit does not apply"
    return (
        f"{human_size(headroom.free)} below the 2 GiB limit, room for {plural(headroom.spare_targets, 'more target')}"
    )


def excuse_lines(result: CheckResult) -> Iterator[str]:
    """The entries of archsplit.toml that would excuse the gaps that could be on purpose."""
    for row in result.rows:
        for cells in failure_groups(row):
            if cells[0].verdict is Verdict.PARTIAL:
                yield from _excuse(row, cells, cells[0].open_gaps)


def _excuse(row: Row, cells: list[Cell], gaps: list[Gap]) -> Iterator[str]:
    def toml(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    kernels = cells[0].missing_kernels
    # Names outlast a release better than numbers do, but only a few are readable.
    by_name = len(kernels) <= _MOST_KERNELS and all(gap.unit.some_kernels for gap in gaps)
    name = "".join(char if char.isprintable() else "?" for char in posixpath.basename(row.path))
    present = frozenset().union(*(gap.unit.targets for gap in gaps))
    yield "[[check.known-gaps]]"
    yield f"file = {toml(name)}"
    yield f"gpus = {toml([cell.gpu.name for cell in cells])}"
    yield f"kernels = {toml(kernels)}" if by_name else f"containers = {toml([gap.unit.number for gap in gaps])}"
    yield f"reason = {toml(printable(f'built only for {some(_targets(present), 12)}'))}"


def check_lines(result: CheckResult) -> Iterator[str]:
    for (gpus, source), names in _by_expectation(result).items():
        yield f"Expected of {some(names, 3)}, from {source}: {gpus}"
    if result.rows:
        yield ""
        yield from _matrix(result)
    for row in result.rows:
        groups = failure_groups(row)
        if groups:
            failing = sum(map(len, groups))
            yield from ("", f"{row_name(row)} lacks {failing} of {plural(len(row.cells), 'GPU')}:")
        for cells in groups:
            yield f"  {' '.join(cell.gpu.name for cell in cells)}: {cells[0].reason}"
            yield from (f"    {line}" for line in failure_details(cells))
    if excuses := list(excuse_lines(result)):
        yield from (
            "",
            "If these gaps are on purpose, add this to archsplit.toml, with your own reasons:",
            "",
            *excuses,
        )
    notes = [f"{headroom.path}: {headroom_text(headroom)}" for headroom in result.headroom]
    notes += [f"{finding.file}: {finding.message}" for finding in result.findings]
    yield from ["", *notes] if notes and result.rows else notes
    yield from ("", summary(result))


def _by_expectation(result: CheckResult) -> dict[tuple[str, str], list[str]]:
    grouped: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, (gpus, source) in result.expected.items():
        grouped[" ".join(gpu.name for gpu in gpus) or "nothing", source].append(name)
    return grouped


def _matrix(result: CheckResult) -> Iterator[str]:
    """GPUs go down and files across, a few at a time, because paths and verdicts are both wide."""
    for start in range(0, len(result.rows), 4):
        rows = result.rows[start : start + 4]
        header = ["GPU", *(posixpath.basename(row.path.rstrip("/")) + "/" * (row.kind == "data") for row in rows)]
        cells = [{cell.gpu: cell for cell in row.cells} for row in rows]
        lines = [
            [
                gpu.name,
                *(
                    "-" if gpu not in own else cell_text(own[gpu]) if own[gpu].passed else cell_text(own[gpu]).upper()
                    for own in cells
                ),
            ]
            for gpu in result.gpus
            if any(gpu in own for own in cells)
        ]
        yield from [""] * bool(start) + format_table(header, lines, "l" * len(header))


def check_json(result: CheckResult) -> dict[str, Any]:
    return {
        "schema": 1,
        "passed": result.passed,
        "gpus": [gpu.name for gpu in result.gpus],
        "expected": [
            {"name": name, "gpus": [gpu.name for gpu in gpus], "source": source}
            for name, (gpus, source) in result.expected.items()
        ],
        "files": [
            {
                "path": row.path,
                "package": row.package,
                "kind": row.kind,
                "count": row.count,
                "gpus": list(map(_cell_json, row.cells)),
            }
            for row in result.rows
        ],
        "findings": list(map(asdict, result.findings)),
        "warnings": result.warnings,
        "headroom": [{"path": h.path, "bytes": h.free, "spare_targets": h.spare_targets} for h in result.headroom],
        "known_gaps_toml": "".join(f"{line}\n" for line in excuse_lines(result)),
    }


def _cell_json(cell: Cell) -> dict[str, Any]:
    gaps = [
        {
            "container": gap.unit.number,
            "verdict": gap.verdict,
            "targets": _targets(gap.unit.targets),
            "excuse": gap.excuse and gap.excuse.reason,
        }
        for gap in cell.gaps
    ]
    return {
        "gpu": cell.gpu.name,
        "verdict": cell.verdict,
        "passed": cell.passed,
        "reason": cell.reason,
        "ways_out": cell.ways_out,
        "missing_kernels": cell.missing_kernels,
        "gaps": gaps,
    }
