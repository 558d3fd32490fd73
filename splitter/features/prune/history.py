"""What earlier runs have taken from a tree: refusing a GPU whose code is gone, and recording what goes now."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from splitter.base.checksum import checksum_of
from splitter.base.errors import BadInputError
from splitter.base.span import Span
from splitter.config.data_rules import gpu_in
from splitter.features.prune.environment import Environment
from splitter.features.prune.plan import PruningPlan
from splitter.formats.installed import InstalledList, NewContent
from splitter.gpu.devices import Gpu
from splitter.gpu.lists import GpuList
from splitter.gpu.picks import ptx_for
from splitter.gpu.targets import parse_target, target_ids
from splitter.scan.classify import classify_bytes
from splitter.store.pruning_record import FILE_NAME, Loss, encode_losses, read_losses
from splitter.tree import FileTree


def require_code_left(environment: Environment, source: Path, listed: GpuList) -> None:
    """Raises if an earlier run has taken from the input something that one of the GPUs may need."""
    scope = environment.root if source.is_dir() else environment.root / next(reversed(environment.tree.members))
    for record in environment.records:
        for loss in read_losses(Span.of_file(record)):
            lacking = [gpu.name for gpu in listed.gpus if loss.concerns(gpu)]
            lacking = lacking or [f"{gpu.name}+PTX" for gpu in listed.with_ptx if _took_ptx(loss, record.parent, gpu)]
            if lacking and (record.parent / loss.path).is_relative_to(scope) and loss.still_holds(record.parent):
                what = f"{loss.path} has lost its code" if loss.checksum else f"files such as {loss.path} are gone"
                raise BadInputError(
                    str(source),
                    f"it was pruned for {' '.join(loss.gpus)}, and for {' '.join(lacking)} {what}",
                    "install its packages again, and then prune once for all the GPUs",
                )


def _took_ptx(loss: Loss, home: Path, gpu: Gpu) -> bool:
    if not loss.checksum or not ptx_for(frozenset(map(parse_target, loss.lost)), gpu) or not loss.still_holds(home):
        return False
    left = classify_bytes(Span.of_file(home / loss.path)).inventory
    return not left or not any(ptx_for(container.targets, gpu) for container in left.all_containers)


def losses_of(
    plan: PruningPlan,
    tree: FileTree,
    root: Path,
    home: Path,
    gpus: Sequence[str],
    new: Mapping[str, NewContent | None],
    lists: Mapping[str, Sequence[InstalledList]],
) -> Iterator[Loss]:
    """The rows that a plan for the tree at `root` adds to the record in `home`. `new` and `lists` are by place."""

    def from_home(place: Path) -> str:
        return os.path.relpath(place, home)

    for path in plan.contents:
        if content := new[str(root / path)]:
            checksum = checksum_of(content.content.windows())
            yield Loss(from_home(root / path), gpus, target_ids(plan.lost[path]), checksum)
    emptied, alike = set(plan.emptied), dict[object, tuple[str, str]]()
    # A link that names no GPU may be the user's own, which no installer brings back. What it led to has a row.
    for path in sorted(path for path in plan.removed if tree.members[path].content or gpu_in(path)):
        directory = posixpath.dirname(path)
        while directory in emptied:
            directory = posixpath.dirname(directory)
        alike.setdefault((directory, plan.lost[path]), (path, directory))
    for path, directory in alike.values():
        beside = [root / directory, *(each.path for each in lists.get(str(root / path), ())[:1])]
        yield Loss(from_home(root / path), gpus, target_ids(plan.lost[path]), None, list(map(from_home, beside)))


def record_with(home: Path, losses: Sequence[Loss], gpus: Sequence[str]) -> bytes:
    """The record in `home` with those losses added, and without the earlier ones that no longer hold."""
    file = home / FILE_NAME
    earlier = {loss.path: loss for loss in (read_losses(Span.of_file(file)) if file.is_file() else ())}
    merged = {path: loss for path, loss in earlier.items() if loss.still_holds(home)}
    for loss in losses:
        lost = {*loss.lost, *(merged[loss.path].lost if loss.path in merged else ())}
        merged[loss.path] = Loss(loss.path, loss.gpus, target_ids(map(parse_target, lost)), loss.checksum, loss.beside)
    return encode_losses(merged.values(), gpus)
