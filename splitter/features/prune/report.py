"""What `prune` prints."""

from typing import Any

from splitter.base.text import human_size, plural
from splitter.features.prune.run import Pruned


def prune_json(pruned: Pruned) -> dict[str, Any]:
    return {
        "schema": 1,
        "path": str(pruned.path),
        "bytes_before": pruned.size_before,
        "bytes_after": pruned.size_after,
        "removed_files": list(pruned.removed_files),
        "replaced_files": list(pruned.replaced_files or ()),
        "warnings": list(pruned.warnings),
    }


def prune_lines(pruned: Pruned) -> list[str]:
    removed = f", without {plural(len(pruned.removed_files), 'data file')}" if pruned.removed_files else ""
    sizes = f"{human_size(pruned.size_after)} of {human_size(pruned.size_before)}{removed}"
    if pruned.replaced_files is None:
        return [f"Wrote {pruned.path}: {sizes}"]
    return [f"Replaced {plural(len(pruned.replaced_files), 'file')} in {pruned.path}: {sizes}"]
