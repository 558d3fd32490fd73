"""One self-contained HTML page: where the bytes go, what each GPU's user gets, and the coverage."""

import html
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from splitter.base.choices import Verdict
from splitter.base.resources import shipped
from splitter.base.text import human_size, plural, printable
from splitter.coverage.cells import Cell, reason_text
from splitter.features.check.coverage import Coverage
from splitter.features.check.report import cell_text, failure_details, failure_groups, headroom_text, row_name, summary
from splitter.features.check.sizes import COMMON, Size
from splitter.features.inspect.summary import FileSummary
from splitter.gpu.targets import SPIRV, AmdTarget, NvidiaTarget, Target, amd_major
from splitter.report.table import percent

_COLOURS = (
    "#3b7dd8",
    "#e08a2e",
    "#3aa76d",
    "#c94f7c",
    "#8465c9",
    "#2aa7b8",
    "#b8a02a",
    "#d2553f",
    "#6b8f3a",
    "#a0623f",
)
_MOST_FILES = 12
_HOST = "host code and other data"


def _text(value: str) -> str:
    return html.escape(printable(value))


def _table(header: Sequence[str], rows: Iterable[tuple[str, str]], style: str = "") -> str:
    """Each row is its name, and its cells as HTML."""
    head = "".join(f"<th>{_text(name)}</th>" for name in header)
    body = "\n".join(f'<tr><th scope="row">{_text(name)}</th>{cells}</tr>' for name, cells in rows)
    return (
        '<div class="scroll"><table '
        f'class="{style}"><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table></div>'
    )


def _cells(*texts: str) -> str:
    return "".join(f"<td>{_text(text)}</td>" for text in texts)


def _family(target: Target) -> str:
    """The default family whose name the target bears, for its colour."""
    if isinstance(target, AmdTarget):
        return "spirv" if target.processor == SPIRV else f"gfx{amd_major(target.processor)}"
    if isinstance(target, NvidiaTarget):
        return "ptx" if target.form == "compute" else f"sm{target.capability}"
    return "other"


class _Page:
    def __init__(self, summaries: Sequence[FileSummary], coverage: Coverage) -> None:
        self._summaries = [summary for summary in summaries if summary.has_code]
        self._coverage = coverage
        self._by_target: Counter[Target] = Counter()
        for file in self._summaries:
            for row in file.all_targets:
                self._by_target[row.target] += row.stored_bytes
        self._targets = sorted(self._by_target, key=lambda target: target.order)
        self._colours: dict[str, str] = {}
        for target in self._targets:
            self._colour(_family(target))

    def _colour(self, family: str) -> str:
        if family in (_HOST, COMMON):
            return ""
        return "background:" + self._colours.setdefault(family, _COLOURS[len(self._colours) % len(_COLOURS)])

    def _bar(self, parts: Iterable[tuple[str, int]], whole: int) -> str:
        spans = (
            f'<span style="width:{100 * size / max(whole, 1):.2f}%;{self._colour(family)}" '
            f'title="{_text(family)}: {human_size(size)}"></span>'
            for family, size in parts
            if size
        )
        return f'<td class="wide"><div class="bar">{"".join(spans)}</div></td>'

    def body(self) -> Iterator[str]:
        if not self._summaries and not self._coverage.rows:
            yield "<p>No GPU code found.</p>"
            return
        yield "<h2>Where the bytes go</h2>"
        yield from self._files()
        yield '<div class="pair"><div>'
        yield from self._families()
        yield "</div><div><h3>By target</h3>"
        largest = max(self._by_target.values(), default=0)
        sizes = ((target, self._by_target[target]) for target in self._targets)
        yield _table(
            ["Target", "Size", ""],
            ((t.id, _cells(human_size(n)) + self._bar([(_family(t), n)], largest)) for t, n in sizes),
        )
        yield "</div></div>"
        yield from self._users()
        yield from self._matrix()

    def _files(self) -> Iterator[str]:
        files = sorted(self._summaries, key=lambda file: -file.size)
        groups = [(file.label, [file]) for file in files[:_MOST_FILES]]
        if smaller := files[_MOST_FILES:]:
            groups.append((plural(len(smaller), "smaller file"), smaller))
        sizes = [sum(file.size for file in group) for _, group in groups]
        rows = []
        for (name, group), size in zip(groups, sizes, strict=True):
            parts: Counter[str] = Counter(dict.fromkeys((_HOST, *self._colours), 0))
            for row in (row for file in group for row in file.all_targets):
                parts[_family(row.target)] += row.stored_bytes
            parts[_HOST] = size - parts.total()
            rows.append((name, _cells(human_size(size)) + self._bar(parts.items(), max(sizes))))
        yield _table(["File", "Size", ""], rows)
        keys = (
            f'<span class="key" style="{self._colour(name)}"></span>{_text(name)}' for name in (_HOST, *self._colours)
        )
        yield f"<p>{''.join(keys)}</p>"

    def _families(self) -> Iterator[str]:
        parts = [size for sizes in self._coverage.sizes for size in sizes if size.family]
        largest = max((size.installed for size in parts), default=0)
        yield "<h3>By family</h3>"
        rows = (
            (s.package, _cells(_size(s.installed, s.estimated)) + self._bar([(s.family or "", s.installed)], largest))
            for s in parts
        )
        yield _table(["Package", "Installed", ""], rows) if parts else "<p>Nothing here can be split.</p>"

    def _users(self) -> Iterator[str]:
        for whole, *parts in (sizes for sizes in self._coverage.sizes if len(sizes) > 1):
            common = [size for size in parts if size.family == COMMON]
            yield f"<h2>What a user of {_text(whole.package)} downloads and installs</h2>"
            rows = [("any GPU, before the split", self._user_cells([whole], whole))]
            for family in (size for size in parts if size.family != COMMON):
                rows.append(
                    (
                        " ".join(gpu.name for gpu in family.gpus) or "later GPUs",
                        self._user_cells([*common, family], whole),
                    )
                )
            yield _table(["GPU", "Download", "Installed", "Share", ""], rows)
            if parts[0].estimated:
                yield "<p>≈ marks an estimate. Downloads assume that every part compresses as the whole does.</p>"

    def _user_cells(self, parts: list[Size], whole: Size) -> str:
        installed, estimated = sum(size.installed for size in parts), parts[0].estimated
        downloads = [size.download for size in parts if size.download is not None]
        download = _size(sum(downloads), estimated) if len(downloads) == len(parts) else "-"
        bar = self._bar(((size.family or COMMON, size.installed) for size in parts), whole.installed)
        return _cells(download, _size(installed, estimated), percent(installed, whole.installed)) + bar

    def _matrix(self) -> Iterator[str]:
        coverage = self._coverage
        yield f"<h2>Coverage</h2><p>{summary(coverage)}</p>"
        rows = []
        for row in coverage.rows:
            cells = {cell.gpu: _verdict_cell(cell) for cell in row.cells}
            rows.append((row_name(row), "".join(cells.get(gpu, "<td>-</td>") for gpu in coverage.gpus)))
        yield _table(["File", *(gpu.name for gpu in coverage.gpus)], rows, "matrix")
        yield "<ul>"
        for row in coverage.rows:
            for group in failure_groups(row):
                details = "".join(f"<br><small>{_text(line)}</small>" for line in failure_details(group))
                gpus = ", ".join(cell.gpu.name for cell in group)
                yield f"<li><strong>{_text(row.path)}</strong> on {gpus}: {_text(reason_text(group[0]))}{details}</li>"
        yield from (f"<li><strong>{_text(f.file)}</strong>: {_text(f.message)}</li>" for f in coverage.findings)
        yield from (f"<li>Warning: {_text(warning)}</li>" for warning in coverage.warnings)
        yield from (f"<li>{_text(headroom.path)}: {headroom_text(headroom)}</li>" for headroom in coverage.headroom)
        yield "</ul>"


def _size(size: int, estimated: bool) -> str:
    return f"≈ {human_size(size)}" if estimated else human_size(size)


def _verdict_cell(cell: Cell) -> str:
    style = "fail" if not cell.passed else "pass" if cell.verdict in (Verdict.NATIVE, Verdict.COMPATIBLE) else "doubt"
    return f'<td class="{style}" title="{_text(reason_text(cell))}">{cell_text(cell)}</td>'


def page(summaries: Sequence[FileSummary], coverage: Coverage) -> str:
    title = _text(f"GPU code in {', '.join(coverage.names) or 'the input'}")
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        f"<title>{title}</title>\n<style>\n{shipped('features/check/page.css').read_text(encoding='utf-8')}</style>",
        f"<h1>{title}</h1>",
        *_Page(summaries, coverage).body(),
        "</html>\n",
    ]
    return "\n".join(lines)
