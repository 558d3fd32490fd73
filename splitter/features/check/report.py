"""What `check` prints, as text and as JSON."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from splitter.base.choices import Verdict
from splitter.base.text import human_size, plural, some
from splitter.coverage.cells import Cell, Remedy, Shortfall, reason_text
from splitter.features.check.coverage import Coverage, Expectation, Row, RowKind
from splitter.features.check.sizes import Headroom
from splitter.features.check.suggestions import excuse_lines
from splitter.gpu.targets import target_ids
from splitter.report.table import format_table

WORDS = {verdict: verdict.replace("-", " ") for verdict in Verdict} | {Verdict.JIT: "by JIT only"}
_ABOUT_KERNELS = (Shortfall.SOME_KERNELS, Shortfall.SOME_KERNELS_PERHAPS)
REMEDIES = {
    Remedy.INSTALL: "install {}",
    Remedy.BUILD_CODE: "build with {}",
    Remedy.BUILD_KERNELS: "look for a guard that drops them on {}, or a source that was linked but not compiled for it",
    Remedy.LINK: "give the device link {}",
    Remedy.SHIP_DATA: "ship {} with the library",
    Remedy.BUILD_DATA: "build the data files for {}",
    Remedy.POSE_AS_ANOTHER: "{}",
    Remedy.ALLOW: "accept it with --allow {}",
}
ACCEPT_MANY = (
    "If these gaps are on purpose, record them with --write-baseline FILE and check with --baseline FILE "
    "--only-regressions. --all prints known gaps for archsplit.toml instead."
)
_MOST_KERNELS, _MOST_GAPS, _FILES_ACROSS = 3, 3, 4
# A report that would be longer is shortened, and so is each part of it that would still be long.
_MOST_LINES, _MOST_FILES, _MOST_NOTES, _MOST_SUGGESTED = 120, 40, 20, 4000


def row_name(row: Row) -> str:
    return row.path if row.kind is RowKind.FILE else f"{row.path} ({plural(row.count, 'data file')})"


def cell_text(cell: Cell) -> str:
    return f"{WORDS[cell.verdict]} (excused)" if cell.passed and cell.excuses else WORDS[cell.verdict]


def _ways_out(cell: Cell) -> list[str]:
    return [REMEDIES[way.remedy].format(way.what) for way in cell.ways_out]


def _source(expectation: Expectation) -> str:
    return expectation.source or "the targets found"


def summary(coverage: Coverage) -> str:
    if coverage.passed:
        return f"Passed: {plural(len(coverage.rows), 'file')} on {plural(len(coverage.gpus), 'GPU')}."
    parts = []
    if coverage.failing_gpus:
        parts.append(f"{len(coverage.failing_gpus)} of {plural(len(coverage.gpus), 'GPU')}")
    if coverage.findings:
        parts.append(plural(len(coverage.findings), "finding"))
    return f"Failed: {', and '.join(parts)}."


def failure_groups(row: Row) -> list[list[Cell]]:
    """The failing cells, together where the same containers fail in the same way."""
    groups: dict[object, list[Cell]] = defaultdict(list)
    for cell in row.cells:
        if not cell.passed:
            groups[reason_text(cell), tuple((gap.container, gap.kernels) for gap in cell.open_gaps)].append(cell)
    return list(groups.values())


def failure_details(cells: list[Cell]) -> Iterator[str]:
    """What a group of cells lacks, and each GPU's ways out."""
    first = cells[0]
    if first.verdict is not Verdict.NOT_COVERED and first.shortfall not in _ABOUT_KERNELS:
        for gap in first.open_gaps[:_MOST_GAPS]:
            yield f"container {gap.container} has {' '.join(target_ids(gap.targets)) or 'nothing here'}"
        if len(first.open_gaps) > _MOST_GAPS:
            yield f"and {len(first.open_gaps) - _MOST_GAPS} more containers"
    if first.missing_kernels:
        missing = first.verdict in (Verdict.PARTIAL, Verdict.NOT_COVERED)
        yield f"{'missing kernels' if missing else 'kernels'}: {some(first.missing_kernels, _MOST_KERNELS)}"
    for cell in cells:
        yield from (f"{cell.gpu.name}: {way}" if len(cells) > 1 else way for way in _ways_out(cell))


def headroom_text(headroom: Headroom) -> str:
    if headroom.free is None or headroom.spare_targets is None:
        return "its GPU section is linked last, so the 2 GiB limit does not apply"
    return (
        f"{human_size(headroom.free)} below the 2 GiB limit, room for {plural(headroom.spare_targets, 'more target')}"
    )


def check_lines(coverage: Coverage, every_file: bool = False) -> Iterator[str]:
    for (gpus, source), names in _by_expectation(coverage).items():
        yield f"Expected of {some(names, 3)}, from {source}: {gpus}"
    full = [*_matrix(coverage), *(line for row in coverage.rows for line in _failure_lines(row))]
    is_short = every_file or len(full) <= _MOST_LINES
    yield from full if is_short else ["", *overview(coverage), "", "--all shows each file, and what it lacks."]
    excuses = list(excuse_lines(coverage))
    if excuses and (every_file or fits_a_report(excuses)):
        yield from ("", "If these gaps are on purpose, add this to archsplit.toml, with your own reasons:", "")
        yield from excuses
    elif excuses:
        yield from ("", ACCEPT_MANY)
    notes = [f"{headroom.path}: {headroom_text(headroom)}" for headroom in shown_headroom(coverage, is_short)]
    findings = [f"{finding.file}: {finding.message}" for finding in coverage.findings]
    notes += findings if every_file else capped(findings, _MOST_NOTES)
    yield from ["", *notes] if notes and coverage.rows else notes
    yield from ("", summary(coverage))


def fits_a_report(excuses: list[str]) -> bool:
    return sum(map(len, excuses)) <= _MOST_SUGGESTED


def shown_headroom(coverage: Coverage, every_file: bool) -> list[Headroom]:
    """Or else the file that has the least."""
    limited = (headroom for headroom in coverage.headroom if headroom.spare_targets is not None)
    return list(coverage.headroom) if every_file else sorted(limited, key=lambda h: h.spare_targets or 0)[:1]


def capped(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most:,} more"]


def overview(coverage: Coverage) -> list[str]:
    """A line for each failing file, the worst first, and one for all the others."""
    failing = [(row, cells) for row in coverage.rows if (cells := [cell for cell in row.cells if not cell.passed])]
    failing.sort(key=lambda pair: -max(cell.verdict.badness for cell in pair[1]))
    lines = []
    for row, cells in failing:
        verdicts = sorted({cell.verdict for cell in cells}, key=lambda verdict: -verdict.badness)
        parts = (f"{WORDS[v]} on {' '.join(cell.gpu.name for cell in cells if cell.verdict is v)}" for v in verdicts)
        lines.append(f"{row_name(row)}: {'; '.join(parts)}")
    passing = len(coverage.rows) - len(failing)
    excused = sum(any(c.excuses for c in row.cells) and all(c.passed for c in row.cells) for row in coverage.rows)
    return [*capped(lines, _MOST_FILES), f"Files that pass: {passing:,}, of them {excused:,} with excused gaps."]


def _failure_lines(row: Row) -> Iterator[str]:
    if groups := failure_groups(row):
        yield from ("", f"{row_name(row)} lacks {sum(map(len, groups))} of {plural(len(row.cells), 'GPU')}:")
    for cells in groups:
        yield f"  {' '.join(cell.gpu.name for cell in cells)}: {reason_text(cells[0])}"
        yield from (f"    {line}" for line in failure_details(cells))


def _by_expectation(coverage: Coverage) -> dict[tuple[str, str], list[str]]:
    grouped: dict[tuple[str, str], list[str]] = defaultdict(list)
    for expected in coverage.expectations:
        grouped[" ".join(gpu.name for gpu in expected.gpus) or "nothing", _source(expected)].append(expected.name)
    return grouped


def _matrix(coverage: Coverage) -> Iterator[str]:
    """GPUs go down and files across, a few at a time, because paths and verdicts are both wide."""
    for start in range(0, len(coverage.rows), _FILES_ACROSS):
        rows = coverage.rows[start : start + _FILES_ACROSS]
        header = ["GPU", *map(_column_name, rows)]
        columns = [{cell.gpu: _matrix_text(cell) for cell in row.cells} for row in rows]
        gpus = (gpu for gpu in coverage.gpus if any(gpu in column for column in columns))
        lines = [[gpu.name, *(column.get(gpu, "-") for column in columns)] for gpu in gpus]
        yield ""
        yield from format_table(header, lines, "l" * len(header))


def _column_name(row: Row) -> str:
    name = posixpath.basename(row.path.rstrip("/"))
    return f"{name}/" if row.kind is RowKind.DATA else name


def _matrix_text(cell: Cell) -> str:
    return cell_text(cell) if cell.passed else cell_text(cell).upper()


def check_json(coverage: Coverage) -> dict[str, Any]:
    return {
        "schema": 1,
        "passed": coverage.passed,
        "gpus": [gpu.name for gpu in coverage.gpus],
        "expected": [
            {"name": expected.name, "gpus": [gpu.name for gpu in expected.gpus], "source": _source(expected)}
            for expected in coverage.expectations
        ],
        "files": [
            {
                "path": row.path,
                "package": row.package,
                "kind": row.kind.value,
                "count": row.count,
                "gpus": list(map(_cell_json, row.cells)),
            }
            for row in coverage.rows
        ],
        "findings": [finding.to_json() for finding in coverage.findings],
        "warnings": list(coverage.warnings),
        "headroom": [{"path": h.path, "bytes": h.free, "spare_targets": h.spare_targets} for h in coverage.headroom],
        "known_gaps_toml": "".join(f"{line}\n" for line in excuse_lines(coverage)),
    }


def _cell_json(cell: Cell) -> dict[str, Any]:
    gaps = [
        {
            "container": gap.container,
            "verdict": gap.verdict.value,
            "targets": target_ids(gap.targets),
            "excuse": gap.excuses[0].reason if gap.excuses else None,
        }
        for gap in cell.gaps
    ]
    return {
        "gpu": cell.gpu.name,
        "verdict": cell.verdict.value,
        "passed": cell.passed,
        "reason": reason_text(cell),
        "ways_out": _ways_out(cell),
        "missing_kernels": cell.missing_kernels,
        "gaps": gaps,
    }
