"""The file in which a tree that was pruned in place says for which GPUs. docs/formats.md has the format."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from splitter.base import limits
from splitter.base.checksum import checksum_of
from splitter.base.errors import ArchsplitError
from splitter.base.span import Span
from splitter.gpu.devices import Gpu, parse_gpus
from splitter.gpu.picks import runnable
from splitter.gpu.targets import parse_target

FILE_NAME = ".archsplit.pruned.json"
VERSION = 1


@dataclass(frozen=True)
class Loss:
    """A file that pruning has rewritten, or one of the like files that it has removed from a directory."""

    # From the record's directory, like the other paths.
    path: str
    # What it was pruned for, and the targets that went.
    gpus: Sequence[str]
    lost: Sequence[str]
    # Of the new content. None for a removed file.
    checksum: str | None
    # For a removed file: what would be gone if its package had been upgraded or uninstalled since.
    beside: Sequence[str] = ()

    def concerns(self, gpu: Gpu) -> bool:
        """Whether the GPU may have had a use for what went."""
        spared = {mode for kept in parse_gpus(self.gpus) for mode in kept.modes()}
        lost = frozenset(map(parse_target, self.lost))
        return any(runnable(lost, mode) for mode in gpu.modes() if mode not in spared)

    def still_holds(self, directory: Path) -> bool:
        """Whether the file is still as pruning left it, and has not been installed again."""
        file = directory / self.path
        if self.checksum is None:
            return not os.path.lexists(file) and all(os.path.lexists(directory / path) for path in self.beside)
        return file.is_file() and checksum_of(Span.of_file(file).windows()) == self.checksum


def encode_losses(losses: Iterable[Loss], gpus: Sequence[str]) -> bytes:
    rows = [asdict(loss) for loss in sorted(losses, key=lambda loss: loss.path)]
    return (json.dumps({"version": VERSION, "gpus": gpus, "files": rows}, indent=1) + "\n").encode()


def read_losses(record: Span) -> list[Loss]:
    """Raises if the record is damaged, or of a later version."""
    limits.METADATA_SIZE.check(record.size, record.name)
    try:
        fields = json.loads(record.read())
        version, losses = fields["version"], []
        for row in fields["files"] if version == VERSION else ():
            gpus, lost, beside = (list(map(str, row[key])) for key in ("gpus", "lost", "beside"))
            losses.append(Loss(str(row["path"]), gpus, lost, row["checksum"], beside))
            parse_gpus(gpus)
    except (ValueError, LookupError, TypeError, RecursionError, ArchsplitError) as error:
        raise record.error(f"damaged record of an earlier pruning: {error}", "remove it to prune regardless") from error
    if version != VERSION:
        raise record.unread(f"unknown version {version} of the record of a pruning", "it needs a newer archsplit")
    return losses
