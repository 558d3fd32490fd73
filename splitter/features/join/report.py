"""What `join` prints."""

from collections.abc import Iterator, Sequence
from typing import Any

from splitter.base.text import plural
from splitter.features.join.run import Joined


def join_json(originals: Sequence[Joined]) -> dict[str, Any]:
    return {"schema": 1, "originals": list(map(_original_json, originals))}


def _original_json(joined: Joined) -> dict[str, Any]:
    return {
        "name": joined.name,
        "directory": str(joined.directory),
        "files": joined.files,
        "joined": [{"path": path, "recompressed": count} for path, count in sorted(joined.restored.items())],
    }


def join_lines(originals: Sequence[Joined]) -> Iterator[str]:
    for joined in originals:
        for path, recompressed in sorted(joined.restored.items()):
            if recompressed:
                yield f"{path}: the same code objects, but {plural(recompressed, 'bundle')} in other compressed bytes"
            else:
                yield f"{path}: joined, byte for byte"
        yield f"Wrote {plural(joined.files, 'file')} to {joined.directory}"
