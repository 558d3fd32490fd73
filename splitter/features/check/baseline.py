"""What a release covered, so that the next can be held against it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from splitter.base.choices import Verdict
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.findings import Finding, FindingKind
from splitter.base.limits import GIB
from splitter.base.span import Span
from splitter.base.text import plural, read_text
from splitter.features.check.subjects import Subject
from splitter.gpu.devices import Gpu, in_order, parse_gpu
from splitter.gpu.picks import candidates, fits
from splitter.gpu.verdicts import usual_modes

VERSION = 1
# Compilers put a hash of the build into the names of kernels that are local to a file.
_BUILD_HASH = re.compile(
    r"(?<=\.intern\.)\w+|(?<=\.static\.)\w+|(?<=__intern__)\w+|(?<=_GLOBAL__N__)[0-9a-f]{8}|(?<=_cu_)[0-9a-f]{8}(?:_[0-9]+)?"
)
_MOST_NAMED = 10


@dataclass(frozen=True)
class Baseline:
    # The worst verdict of each GPU on any file.
    verdicts: dict[Gpu, Verdict]
    kernels: dict[Gpu, frozenset[str]]
    sizes: dict[str, int]

    def encode(self) -> str:
        # Nearly all kernels are on all GPUs, so each name is stored once.
        owners: dict[str, list[str]] = defaultdict(list)
        for gpu in in_order(self.kernels):
            for name in self.kernels[gpu]:
                owners[name].append(gpu.name)
        groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name in sorted(owners):
            groups[tuple(owners[name])].append(name)
        document = {
            "schema": VERSION,
            "gpus": {gpu.name: self.verdicts[gpu] for gpu in in_order(self.verdicts)},
            "sizes": dict(sorted(self.sizes.items())),
            "kernels": [{"gpus": gpus, "names": names} for gpus, names in sorted(groups.items())],
        }
        return json.dumps(document, indent=1) + "\n"


def read_baseline(path: Path) -> Baseline:
    try:
        document = json.loads(read_text(Span.of_file(path), most=GIB))
        if document["schema"] != VERSION:
            raise BadInputError(
                str(path), f"unknown baseline version {document['schema']}", "it needs a newer archsplit"
            )
        verdicts = {parse_gpu(name): Verdict(verdict) for name, verdict in document["gpus"].items()}
        kernels: dict[Gpu, frozenset[str]] = dict.fromkeys(verdicts, frozenset())
        for group in document["kernels"]:
            for gpu in map(parse_gpu, group["gpus"]):
                kernels[gpu] |= frozenset(map(str, group["names"]))
        return Baseline(verdicts, kernels, {name: int(size) for name, size in document["sizes"].items()})
    except BadInputError:
        raise
    except (ArchsplitError, LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise BadInputError(str(path), f"not a baseline: {error}", "--write-baseline makes one") from error


def kernels_for(subjects: Sequence[Subject], gpu: Gpu) -> frozenset[str]:
    """Across all files, because their names change from release to release."""
    units = [unit for subject in subjects for file in subject.files for unit in file.units]
    units += [entry.unit for subject in subjects for entry in subject.data if entry.unit]
    names: set[str] = set()
    for unit in units:
        for target in frozenset().union(*(candidates(unit.targets, mode) for mode in usual_modes(gpu))):
            if fits([target], gpu):
                names.update(unit.kernels(target))
    return frozenset(_BUILD_HASH.sub("*", name) for name in names)


def losses(before: Baseline, now: Baseline, origin: str) -> Iterator[Finding]:
    """A finding for each GPU whose verdict is worse or that has lost kernels. `origin` is the baseline's file."""
    for gpu, old in before.verdicts.items():
        new = now.verdicts[gpu]
        lost = sorted(before.kernels[gpu] - now.kernels[gpu])
        if new.badness > max(old.badness, Verdict.COMPATIBLE.badness):
            yield Finding(FindingKind.BASELINE, origin, f"{gpu.name} is lost: it was {old}, and is now {new}")
        if lost and new is not Verdict.NOT_COVERED:
            more = f" and {len(lost) - _MOST_NAMED} more" if len(lost) > _MOST_NAMED else ""
            yield Finding(
                FindingKind.BASELINE,
                origin,
                f"{gpu.name} lost {plural(len(lost), 'kernel')}: {' '.join(lost[:_MOST_NAMED])}{more}",
            )
