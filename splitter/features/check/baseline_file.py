"""What a release covered and lacked, as it is stored. docs/formats.md has the layout."""

import base64
import json
import lzma
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from splitter.base.choices import Verdict
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.limits import GIB, KIB
from splitter.base.span import Span
from splitter.base.stream import Stream, decompress
from splitter.base.text import read_text
from splitter.coverage.known_gaps import Place, RecordedGaps
from splitter.coverage.names import without_hashes
from splitter.gpu.devices import Gpu, in_order, parse_gpu

VERSION = 2
# Up to this size the names stay readable, and show in a diff.
_MOST_PLAIN = 64 * KIB


@dataclass(frozen=True)
class Baseline:
    # The worst verdict of each GPU on any file.
    verdicts: dict[Gpu, Verdict]
    kernels: dict[Gpu, frozenset[str]]
    sizes: dict[str, int]
    gaps: RecordedGaps

    def encode(self) -> str:
        places = sorted({*self.gaps.kernels, *self.gaps.containers}, key=lambda p: (p[0], p[1].order, p[2].badness))
        document: dict[str, Any] = {
            "schema": VERSION,
            "gpus": {gpu.name: self.verdicts[gpu] for gpu in in_order(self.verdicts)},
            "sizes": dict(sorted(self.sizes.items())),
            "unread": sorted(self.gaps.unread),
            "gaps": [
                {"file": key, "gpu": gpu.name, "verdict": verdict, "containers": self.gaps.containers.get(place, 0)}
                for place in places
                for key, gpu, verdict in [place]
            ],
            "kernels": self._groups(places),
        }
        if len(text := json.dumps(document["kernels"], separators=(",", ":")).encode()) > _MOST_PLAIN:
            document |= {"kernels": [], "packed_kernels": base64.b64encode(lzma.compress(text)).decode()}
        return json.dumps(document, indent=1) + "\n"

    def _groups(self, places: list[Place]) -> list[dict[str, Any]]:
        """Each name is stored once, among those that the same GPUs have and the same gaps lack."""
        owners: dict[str, list[str]] = defaultdict(list)
        lackers: dict[str, list[int]] = defaultdict(list)
        for gpu in in_order(self.kernels):
            for name in self.kernels[gpu]:
                owners[name].append(gpu.name)
        for number, place in enumerate(places):
            for name in self.gaps.kernels.get(place, ()):
                lackers[name].append(number)
        groups: dict[tuple[tuple[str, ...], tuple[int, ...]], list[str]] = defaultdict(list)
        for name in sorted({*owners, *lackers}):
            groups[tuple(owners[name]), tuple(lackers[name])].append(name)
        return [
            {"gpus": gpus, **({"gaps": gaps} if gaps else {}), "names": names}
            for (gpus, gaps), names in sorted(groups.items())
        ]


def read_baseline(path: Path) -> Baseline:
    try:
        document = json.loads(read_text(Span.of_file(path), most=GIB))
        if document["schema"] not in (1, VERSION):
            raise BadInputError(
                str(path), f"unknown baseline version {document['schema']}", "it needs a newer archsplit"
            )
        return _decode(document, str(path))
    except BadInputError:
        raise
    except (ArchsplitError, LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise BadInputError(str(path), f"not a baseline: {error}", "--write-baseline makes one") from error


def _decode(document: dict[str, Any], origin: str) -> Baseline:
    verdicts = {parse_gpu(name): Verdict(verdict) for name, verdict in document["gpus"].items()}
    gaps, places = RecordedGaps(worst=verdicts), []
    if document["schema"] > 1:
        gaps = RecordedGaps(unread=set(map(str, document["unread"])))
        for row in document["gaps"]:
            places.append((str(row["file"]), parse_gpu(row["gpu"]), Verdict(row["verdict"])))
            gaps.containers[places[-1]] = int(row["containers"])
    groups = document["kernels"]
    if "packed_kernels" in document:
        packed = Span.of_bytes(base64.b64decode(document["packed_kernels"], validate=True), origin)
        groups = json.loads(Stream(decompress(packed, "xz"), origin).read(GIB))
    kernels: dict[Gpu, set[str]] = {gpu: set() for gpu in verdicts}
    for group in groups:
        # An older release knew fewer of the hashes.
        names = [without_hashes(name) for name in group["names"]]
        for gpu in map(parse_gpu, group["gpus"]):
            kernels[gpu].update(names)
        for number in group.get("gaps", ()):
            gaps.kernels[places[number]].update(names)
    sizes = {name: int(size) for name, size in document["sizes"].items()}
    return Baseline(verdicts, {gpu: frozenset(names) for gpu, names in kernels.items()}, sizes, gaps)
