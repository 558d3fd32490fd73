"""The list that `extract` leaves beside the code objects, and what it prints."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from splitter.base.text import plural

MANIFEST_NAME = "manifest.json"


@dataclass(frozen=True)
class ExtractedObject:
    """One row of the list, whose keys are these names."""

    # Relative to the output.
    file: str
    source: str
    package: str | None
    container: int
    id: str
    target: str
    kind: str
    size: int
    sha256: str


def extract_json(objects: Sequence[ExtractedObject]) -> dict[str, Any]:
    return {"schema": 1, "objects": [dict(vars(each)) for each in objects]}


def extract_lines(objects: Sequence[ExtractedObject], output: Path) -> list[str]:
    return [f"Wrote {plural(len(objects), 'code object')}, listed in {output / MANIFEST_NAME}"]
