"""Text that comes from people and from inputs."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from splitter.base import limits

if TYPE_CHECKING:
    # Even `--help` imports this module.
    from splitter.base.span import Span


_LONGEST_NAME = 100
_UNITS = {
    "": 1,
    "b": 1,
    "kb": 10**3,
    "mb": 10**6,
    "gb": 10**9,
    "kib": limits.KIB,
    "mib": limits.MIB,
    "gib": limits.GIB,
    "k": limits.KIB,
    "m": limits.MIB,
    "g": limits.GIB,
}


def read_text(span: "Span", most: int = limits.METADATA_SIZE.most, keep_bytes: bool = False) -> str:
    """A small UTF-8 file, with plain line ends. With `keep_bytes`, what is not UTF-8 survives until `as_bytes`."""
    limits.Limit(most, "bytes of text").check(span.size, span.name)
    try:
        return re.sub("\r\n?", "\n", span.read().decode("utf-8-sig", "surrogateescape" if keep_bytes else "strict"))
    except UnicodeDecodeError as error:
        raise span.error(f"byte {error.start:,} is not UTF-8", "save the file as UTF-8") from error


def as_bytes(text: str) -> bytes:
    """The reverse of `read_text`."""
    return text.encode(errors="surrogateescape")


def printable(text: str) -> str:
    """Escapes whatever could steer a terminal, or break a line or an encoding."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def as_text(lines: Iterable[str]) -> str:
    """Lines that are safe to print, each with its end."""
    return "".join(f"{printable(line)}\n" for line in lines)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int) -> str:
    """The first few, each cut short if it is long, as C++ names are."""
    shown = (name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..." for name in names[:most])
    return " ".join(shown) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def human_size(size: int) -> str:
    if size < limits.KIB:
        return f"{size} B"
    return f"{size / limits.KIB:,.1f} KiB" if size < limits.MIB else f"{size / limits.MIB:,.1f} MiB"


def parse_size(text: str) -> int | None:
    """Bytes from "150 MiB", "1.5GB", "2M" or "4096". None if it is no size."""
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)\s*([a-z]*)", text.strip().lower())
    return int(float(found[1]) * _UNITS[found[2]]) if found and found[2] in _UNITS else None
