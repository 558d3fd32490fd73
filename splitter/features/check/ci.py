"""`check` for CI systems: JUnit XML, and Markdown for a merge request."""

import re
from collections.abc import Iterator

from splitter.base.text import printable
from splitter.coverage.cells import reason_text
from splitter.features.check.coverage import Coverage
from splitter.features.check.report import (
    ACCEPT_MANY,
    capped,
    cell_text,
    failure_details,
    failure_groups,
    fits_a_report,
    headroom_text,
    overview,
    row_name,
    shown_headroom,
    summary,
)
from splitter.features.check.suggestions import excuse_lines

# Forges refuse a comment of 65,536 characters.
_MOST_CHARACTERS, _MOST_NOTES = 30_000, 40


def junit(coverage: Coverage) -> str:
    # Slow to import, and few runs ask for it.
    from xml.etree import ElementTree

    suite = ElementTree.Element("testsuite", name="archsplit check")

    def add(group: str, name: str, kind: str = "", message: str = "", details: tuple[str, ...] = ()) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=printable(group), name=printable(name))
        if kind:
            failure = ElementTree.SubElement(case, "failure", type=kind, message=printable(message))
            failure.text = "\n".join(map(printable, (message, *details)))

    for row in coverage.rows:
        for cell in row.cells:
            if cell.passed:
                add(row.path, cell.gpu.name)
            else:
                add(row.path, cell.gpu.name, cell.verdict, reason_text(cell), tuple(failure_details([cell])))
    for finding in coverage.findings:
        add(finding.file, f"{finding.kind}: {finding.message}", finding.kind, finding.message)
    counts = {"tests": str(len(suite)), "failures": str(len(suite.findall("*/failure"))), "errors": "0"}
    suite.attrib |= counts
    suites = ElementTree.Element("testsuites", counts)
    suites.append(suite)
    ElementTree.indent(suites)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(suites, encoding="unicode") + "\n"


def _escaped(text: str) -> str:
    """Entities mean nothing to Markdown, to HTML, or to a forge's mentions and links."""
    return re.sub(
        r"[\\`*\[\]<>&\"|~$@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)", lambda found: f"&#{ord(found[0])};", printable(text)
    )


def markdown(coverage: Coverage) -> str:
    return "".join(f"{line}\n" for line in _markdown_lines(coverage))


def _markdown_lines(coverage: Coverage) -> Iterator[str]:
    yield from ("### GPU coverage", "", f"**{summary(coverage)}**")
    full = list(_matrix_and_failures(coverage))
    is_short = sum(map(len, full)) <= _MOST_CHARACTERS
    yield from full if is_short else ["", *(f"- {_escaped(line)}" for line in overview(coverage))]
    findings = [f"**{_escaped(finding.file)}**: {_escaped(finding.message)}" for finding in coverage.findings]
    warnings = [f"Warning: {_escaped(warning)}" for warning in coverage.warnings]
    yield from (f"- {line}" for line in capped(findings + warnings, _MOST_NOTES))
    yield from (f"- Headroom of {_escaped(h.path)}: {headroom_text(h)}" for h in shown_headroom(coverage, is_short))
    # An indented block has no fence that a file's name could close.
    excuses = [re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", line) for line in excuse_lines(coverage)]
    if excuses and fits_a_report(excuses):
        yield from ("", "If these gaps are on purpose, add this to `archsplit.toml`:", "")
        yield from (f"    {printable(line)}" for line in excuses)
    elif excuses:
        yield from ("", ACCEPT_MANY)


def _matrix_and_failures(coverage: Coverage) -> Iterator[str]:
    if coverage.rows:
        yield from (
            "",
            f"| File | {' | '.join(gpu.name for gpu in coverage.gpus)} |",
            "|---" * (1 + len(coverage.gpus)) + "|",
        )
    for row in coverage.rows:
        texts = {cell.gpu: cell_text(cell) if cell.passed else f"❌ **{cell_text(cell)}**" for cell in row.cells}
        yield f"| {_escaped(row_name(row))} | {' | '.join(texts.get(gpu, '-') for gpu in coverage.gpus)} |"
    yield ""
    for row in coverage.rows:
        for cells in failure_groups(row):
            yield (
                f"- **{_escaped(row.path)}** on {', '.join(cell.gpu.name for cell in cells)}: "
                f"{_escaped(reason_text(cells[0]))}"
            )
            yield from (f"  - {_escaped(line)}" for line in failure_details(cells))
