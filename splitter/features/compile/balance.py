"""Dealing out a build's object files so that the shards take equally long. Every job comes to the same answer."""

import heapq
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.span import Span
from splitter.base.text import read_text

_LARGEST_FILE = 1 << 30
# The start and the end in milliseconds, a time stamp, and what was made.
_NINJA_ROW = re.compile(r"(?m)^([0-9]{1,15})\t([0-9]{1,15})\t[^\t\n]*\t([^\t\n]+)\t")
_OUTPUT = re.compile(r"""\s-o\s*(?:"([^"]+)"|'([^']+)'|(\S+))""")
_OBJECT_SUFFIXES = (".o", ".obj")


def read_owners(name: Path, shards: int) -> dict[str, int]:
    """The shard of each object file that a Ninja log or a compilation database names."""
    # Make runs the compiler in a subdirectory.
    file = next(filter(Path.exists, (top / name for top in (Path(), *Path.cwd().parents))), name)
    text = read_text(Span.of_file(file), _LARGEST_FILE)
    costs: dict[str, int] = {}
    for path, cost in _in_database(text, file) if text.lstrip().startswith("[") else _in_log(text):
        # In the logs of several jobs, only one has compiled it.
        if path.endswith(_OBJECT_SUFFIXES):
            costs[path] = max(cost, costs.get(path, 0))
    if not costs:
        raise BadInputError(str(file), "it names no object file", "give a .ninja_log or a compile_commands.json")
    loads, owners = [(0, shard) for shard in range(1, shards + 1)], {}
    for path in sorted(costs, key=lambda path: (-costs[path], path)):
        load, owners[path] = loads[0]
        heapq.heapreplace(loads, (load + costs[path], owners[path]))
    return owners


def _in_log(text: str) -> Iterator[tuple[str, int]]:
    return ((os.path.normpath(path), max(int(end) - int(start), 1)) for start, end, path in _NINJA_ROW.findall(text))


def _in_database(text: str, file: Path) -> Iterator[tuple[str, int]]:
    """It has no times, so all count the same."""
    try:
        for row in json.loads(text):
            found = _OUTPUT.search(row.get("command") or " ".join(row["arguments"]))
            if found:
                yield os.path.normpath(os.path.join(row["directory"], "".join(found.groups("")))), 1
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise BadInputError(str(file), "it is not a compilation database") from error


def owner_of(object_file: Path, owners: Mapping[str, int]) -> int | None:
    """A log's paths start at the build directory, wherever that was."""
    parts = Path(os.path.abspath(object_file)).parts
    endings = (os.path.join(*parts[start:]) for start in range(len(parts)))
    return next((owners[ending] for ending in endings if ending in owners), None)
