"""What `check` prints, as text and as JSON."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from splitter.base.choices import Verdict
from splitter.base.findings import FindingKind
from splitter.base.text import human_size, plural, some
from splitter.coverage.cells import Cell, Remedy, Shortfall, reason_text
from splitter.features.check.coverage import Coverage, Expectation, Row, RowKind
from splitter.features.check.sizes import Headroom
from splitter.features.check.suggestions import excuse_lines
from splitter.gpu.targets import Vendor, target_ids
from splitter.report.table import format_table

WORDS = {verdict: verdict.replace("-", " ") for verdict in Verdict} | {Verdict.JIT: "by JIT only"}
_ABOUT_KERNELS = (Shortfall.SOME_KERNELS, Shortfall.SOME_KERNELS_PERHAPS)
REMEDIES = {
    Remedy.INSTALL: "install {}",
    Remedy.INSTALL_KPACK: "install the package that has the archives for {}, and give it to `check` too",
    Remedy.BUILD_CODE: "build with {}",
    Remedy.BUILD_KERNELS: "look for a guard that drops them on {}, or a source that was linked but not compiled for it",
    Remedy.LINK: "give the device link {}",
    Remedy.SHIP_DATA: "ship {} with the library",
    Remedy.BUILD_DATA: "build the data files for {}",
    Remedy.POSE_AS_ANOTHER: "{}",
    Remedy.ALLOW: "accept it with --allow {}",
}
_SYMPTOMS = {
    Verdict.JIT: "its first start waits while the driver compiles it, and fails if the driver is too old for that",
    Verdict.UNCERTAIN: "it may run, or fail with {}",
    Verdict.PARTIAL: "a call that needs a missing kernel fails with {}",
    Verdict.DATA_MISSING: "the program fails when it looks for this GPU's files",
    Verdict.NOT_COVERED: "its first kernel fails with {}",
}
_ERRORS = {
    Vendor.AMD: '"no kernel image is available" or "invalid device function"',
    Vendor.NVIDIA: '"no kernel image is available for execution on the device"',
}
_KERNEL_ERRORS = {Vendor.AMD: '"Cannot find Symbol"', Vendor.NVIDIA: '"named symbol not found"'}
ACCEPT_MANY = (
    "If these gaps are on purpose, record them with --write-baseline FILE and check with --baseline FILE "
    "--only-regressions. --all prints known gaps for archsplit.toml instead."
)
_ACCEPT_LOSS = "If the loss is on purpose, write the baseline again with --write-baseline. No known gap excuses it."
# A file with room for this many more targets is far from the 2 GiB limit.
_AMPLE_TARGETS = 20
_MOST_KERNELS, _MOST_GAPS, _FILES_ACROSS = 3, 3, 4
# A report that would be longer is shortened, and so is each part of it that would still be long.
_MOST_LINES, _MOST_FILES, _MOST_NOTES, _MOST_SUGGESTED = 70, 30, 10, 4000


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
    yield summary(coverage)
    for (gpus, source), names in _by_expectation(coverage).items():
        yield f"Expected of {some(names, 3)}, from {source}: {gpus}"
    failures = [line for rows in failing_rows(coverage, not every_file) for line in _failure_lines(rows)]
    full = [*failures, *_matrix(coverage)]
    is_short = every_file or len(full) <= _MOST_LINES
    if is_short:
        yield from full
    else:
        yield from [*failures, "", _passing(coverage)] if len(failures) <= _MOST_LINES else ["", *overview(coverage)]
        yield "--all shows each file, and what it lacks."
    notes = [f"{finding.file}: {finding.message}" for finding in coverage.findings]
    notes = notes if every_file else capped(notes, _MOST_NOTES)
    if any(finding.kind is FindingKind.BASELINE for finding in coverage.findings):
        notes.append(_ACCEPT_LOSS)
    notes += [
        f"{headroom.path}: {headroom_text(headroom)}"
        for headroom in shown_headroom(coverage, every_file or len(coverage.headroom) <= 5)
        if every_file or (headroom.spare_targets is not None and headroom.spare_targets < _AMPLE_TARGETS)
    ]
    yield from ["", *notes] if notes else []
    excuses = list(excuse_lines(coverage))
    if excuses and (every_file or fits_a_report(excuses)):
        yield from ("", "If these gaps are on purpose, add this to archsplit.toml, with your own reasons:", "")
        yield from excuses
    elif excuses:
        yield from ("", ACCEPT_MANY)


def failing_rows(coverage: Coverage, group_loose: bool = True) -> list[list[Row]]:
    """Libraries come first, the worst at the top. A directory's loose files that fail alike are one group."""
    groups: dict[object, list[Row]] = defaultdict(list)
    for row in coverage.rows:
        if failed := tuple((cell.gpu, cell.verdict) for cell in row.cells if not cell.passed):
            is_grouped = row.is_loose and group_loose
            groups[row.package, posixpath.dirname(row.path) if is_grouped else id(row), failed].append(row)

    def rank(rows: list[Row]) -> tuple[bool, bool, int]:
        worst = max(cell.verdict.badness for cell in rows[0].cells if not cell.passed)
        return rows[0].is_loose, rows[0].kind is RowKind.DATA, -worst

    return sorted(groups.values(), key=rank)


def _group_name(rows: list[Row]) -> str:
    directory, name = posixpath.split(rows[0].path)
    return f"{directory or '.'}/ ({len(rows):,} files like {name})" if rows[1:] else row_name(rows[0])


def _symptom(cell: Cell) -> str:
    """What a user of the GPU would see."""
    error = _ERRORS[cell.gpu.vendor]
    if cell.shortfall in _ABOUT_KERNELS:
        return _SYMPTOMS[Verdict.PARTIAL].format(_KERNEL_ERRORS[cell.gpu.vendor])
    return _SYMPTOMS[cell.verdict].format(error)


def fits_a_report(excuses: list[str]) -> bool:
    return sum(map(len, excuses)) <= _MOST_SUGGESTED and len(excuses) <= _MOST_FILES


def shown_headroom(coverage: Coverage, every_file: bool) -> list[Headroom]:
    """Or else the file that has the least."""
    limited = (headroom for headroom in coverage.headroom if headroom.spare_targets is not None)
    return list(coverage.headroom) if every_file else sorted(limited, key=lambda h: h.spare_targets or 0)[:1]


def capped(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most:,} more"]


def overview(coverage: Coverage) -> list[str]:
    """A line for each failing file, the worst first, and one for all the others."""
    lines = []
    for rows in failing_rows(coverage):
        cells = [cell for cell in rows[0].cells if not cell.passed]
        verdicts = sorted({cell.verdict for cell in cells}, key=lambda verdict: -verdict.badness)
        parts = (f"{WORDS[v]} on {' '.join(cell.gpu.name for cell in cells if cell.verdict is v)}" for v in verdicts)
        lines.append(f"{_group_name(rows)}: {'; '.join(parts)}")
    kinds = {(cell.gpu.vendor, cell.verdict): cell for row in coverage.rows for cell in row.cells if not cell.passed}
    advice = (
        f"Where it is {WORDS[cell.verdict]}, {_symptom(cell)}. For {cell.gpu.name}: {'; or '.join(_ways_out(cell))}."
        for cell in kinds.values()
    )
    return [*capped(lines, _MOST_FILES), *advice, _passing(coverage)]


def _passing(coverage: Coverage) -> str:
    passing = [row for row in coverage.rows if all(cell.passed for cell in row.cells)]
    excused = sum(any(cell.excuses for cell in row.cells) for row in passing)
    return f"Files that pass: {len(passing):,}, of them {excused:,} with excused gaps."


def _failure_lines(rows: list[Row]) -> Iterator[str]:
    groups = failure_groups(rows[0])
    yield from ("", f"{_group_name(rows)} lacks {sum(map(len, groups))} of {plural(len(rows[0].cells), 'GPU')}:")
    for cells in groups:
        yield f"  {' '.join(cell.gpu.name for cell in cells)}: {reason_text(cells[0])}"
        yield f"    {_symptom(cells[0])}"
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
