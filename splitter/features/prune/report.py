"""What `prune` prints."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from splitter.base.reasons import Leftover, Reason
from splitter.base.text import human_size, plural
from splitter.features.prune.outcome import Pruned
from splitter.formats.image.remote import name_of
from splitter.report.reasons import sentence

_MOST_NAMED = 12


def others_size(pruned: Pruned) -> int:
    """The bytes of other GPUs' code that are left. A file that only has a GPU's name is not known to be any."""
    return sum(left.size for left in pruned.leftovers if left.reason is not Reason.NO_EVIDENCE)


def prune_json(pruned: Pruned) -> dict[str, Any]:
    return {
        "schema": 1,
        "path": name_of(pruned.path) or str(pruned.path),
        "gpus": pruned.gpus,
        "dry_run": pruned.dry_run,
        "bytes_before": pruned.size_before,
        "bytes_after": pruned.size_after,
        "bytes_saved": pruned.size_before - pruned.size_after,
        "other_gpus_bytes": others_size(pruned),
        "inputs": [
            {
                "path": str(each.source.path),
                "output": each.output and str(each.output),
                "bytes_before": each.size_before,
                "bytes_after": each.size_after,
            }
            for each in pruned.inputs
        ],
        "removed_files": pruned.removed,
        "replaced_files": pruned.replaced,
        "updated_lists": pruned.lists,
        "records": pruned.records,
        "left": [
            {
                "path": left.path,
                "bytes": left.size,
                "kind": left.reason.name.lower().replace("_", "-"),
                "reason": sentence(left.reason, left.details),
            }
            for left in pruned.leftovers
        ],
        **({"images": list(map(asdict, pruned.images))} if pruned.images else {}),
        "warnings": list(pruned.warnings),
    }


def prune_lines(pruned: Pruned) -> Iterator[str]:
    by_reason: dict[Reason, list[Leftover]] = defaultdict(list)
    for left in sorted(pruned.leftovers, key=lambda left: -left.size):
        by_reason[left.reason].append(left)
    yield _headline(pruned)
    if unserved := by_reason.pop(Reason.UNSERVED, None):
        yield f"Left whole, with nothing for {' '.join(pruned.gpus)}; --drop-unserved removes their code:"
        for left in unserved[:_MOST_NAMED]:
            yield f"  {left.path} ({human_size(left.size)}): {left.details['targets']}"
        yield from [f"  and {len(unserved) - _MOST_NAMED:,} more, which --json lists"] if unserved[_MOST_NAMED:] else []
    unproved = by_reason.pop(Reason.NO_EVIDENCE, None)
    if by_reason:
        yield "Other GPUs' code that stays:"
        yield from map(_group_line, sorted(by_reason.values(), key=lambda group: -sum(left.size for left in group)))
    if unproved:
        yield "Not proved to be another GPU's, and so left:"
        yield _group_line(unproved)
    if pruned.still_linked:
        size = human_size(pruned.still_linked)
        yield f"{size} of the old files stay on the disk while other links lead to them, as from an installer's cache."
    for image in pruned.images:
        hidden = f", and {human_size(image.hidden_size)} of hidden files emptied" if image.hidden_size else ""
        sizes = [human_size(size) for size in (image.download_before, image.download_after) if size]
        download = f" Its download goes from {' to '.join(sizes)}." if image.download_after else ""
        yield f"{image.label}: {image.replaced_layers} of {plural(image.layers, 'layer')} replaced{hidden}.{download}"
    saved = f"{human_size(pruned.size_before - pruned.size_after)} of {human_size(pruned.size_before)}"
    left_over = f"{human_size(others_size(pruned))} of other GPUs' code"
    yield f"Would save {saved}, and leave {left_over}." if pruned.dry_run else f"Saved {saved}; {left_over} is left."


def _headline(pruned: Pruned) -> str:
    counts = f"{plural(len(pruned.replaced), 'file')} rewritten, {len(pruned.removed):,} removed"
    counts += f", {plural(len(pruned.lists), 'list')} of installed files updated" if pruned.lists else ""
    gpus = " ".join(pruned.gpus)
    if pruned.dry_run:
        return f"Dry run for {gpus}, in which nothing is changed: {counts}. --json names each."
    if not pruned.in_place:
        return f"Wrote {name_of(pruned.path) or pruned.path} for {gpus}: {counts}."
    return f"Pruned {plural(len(pruned.inputs), 'input') if pruned.inputs[1:] else pruned.path} for {gpus}: {counts}."


def _group_line(group: Sequence[Leftover]) -> str:
    """The largest comes first, and stands for the others."""
    first, size = group[0], human_size(sum(left.size for left in group))
    others = f" and {plural(len(group) - 1, 'more file')}" if group[1:] else ""
    return f"  {size} in {first.path}{others}: {sentence(first.reason, first.details)}"
