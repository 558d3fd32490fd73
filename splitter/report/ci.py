"""`check` for CI systems: JUnit XML, and Markdown for a merge request."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from splitter.base.text import printable
from splitter.operations.check import CheckResult
from splitter.report.check import (
    cell_text,
    excuse_lines,
    failure_details,
    failure_groups,
    headroom_text,
    row_name,
    summary,
)


def junit(result: CheckResult) -> str:
    suite = ElementTree.Element("testsuite", name="archsplit check")

    def add(group: str, name: str, kind: str = "", message: str = "", details: tuple[str, ...] = ()) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=printable(group), name=printable(name))
        if kind:
            failure = ElementTree.SubElement(case, "failure", type=kind, message=printable(message))
            failure.text = "\n".join(map(printable, (message, *details)))

    for row in result.rows:
        for cell in row.cells:
            if cell.passed:
                add(row.path, cell.gpu.name)
            else:
                add(row.path, cell.gpu.name, cell.verdict, cell.reason, tuple(failure_details([cell])))
    for finding in result.findings:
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


def markdown(result: CheckResult) -> str:
    return "".join(f"{line}\n" for line in _markdown_lines(result))


def _markdown_lines(result: CheckResult) -> Iterator[str]:
    yield from ("### GPU coverage", "", f"**{summary(result)}**")
    if result.rows:
        yield from (
            "",
            f"| File | {' | '.join(gpu.name for gpu in result.gpus)} |",
            "|---" * (1 + len(result.gpus)) + "|",
        )
    for row in result.rows:
        texts = {cell.gpu: cell_text(cell) if cell.passed else f"❌ **{cell_text(cell)}**" for cell in row.cells}
        yield f"| {_escaped(row_name(row))} | {' | '.join(texts.get(gpu, '-') for gpu in result.gpus)} |"
    yield ""
    for row in result.rows:
        for cells in failure_groups(row):
            yield (
                f"- **{_escaped(row.path)}** on {', '.join(cell.gpu.name for cell in cells)}: "
                f"{_escaped(cells[0].reason)}"
            )
            yield from (f"  - {_escaped(line)}" for line in failure_details(cells))
    yield from (f"- **{_escaped(finding.file)}**: {_escaped(finding.message)}" for finding in result.findings)
    yield from (f"- Warning: {_escaped(warning)}" for warning in result.warnings)
    yield from (f"- Headroom of {_escaped(headroom.path)}: {headroom_text(headroom)}" for headroom in result.headroom)
    # An indented block has no fence that a file's name could close.
    if excuses := [re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", line) for line in excuse_lines(result)]:
        yield from ("", "If these gaps are on purpose, add this to `archsplit.toml`:", "")
        yield from (f"    {printable(line)}" for line in excuses)
