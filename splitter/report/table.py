"""Plain-text tables. Every cell is escaped, and none is ever wrapped or cut."""

from collections.abc import Sequence

from rich.cells import cell_len

from splitter.base.text import printable


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]], alignments: str, indent: str = "") -> list[str]:
    """The lines of a table. `alignments` has an `l` or an `r` for each column."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(cell_len(row[column]) for row in cells) for column in range(len(header))]

    def pad(cell: str, width: int, alignment: str) -> str:
        space = " " * (width - cell_len(cell))
        return cell + space if alignment == "l" else space + cell

    return [indent + "  ".join(map(pad, row, widths, alignments)).rstrip() for row in cells]


def percent(part: int, whole: int) -> str:
    return f"{100 * part / whole:.1f}%" if whole else "-"
