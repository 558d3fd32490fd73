"""Which gaps the known ones excuse, and the patterns to suggest for those that are open."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from splitter.base.choices import Verdict
from splitter.base.globs import compile_glob
from splitter.config.settings import KnownGap
from splitter.coverage.names import file_key, function_prefix, without_hashes
from splitter.coverage.unit import Kernels, Unit
from splitter.gpu.devices import Gpu

_MOST_EXACT = 5


def stands_for(listed: Gpu, gpu: Gpu) -> bool:
    """A GPU that is listed without features stands for all its modes."""
    return listed == gpu or listed.name == gpu.tag


class _Entry:
    def __init__(self, gap: KnownGap) -> None:
        self.gap, self._file = gap, compile_glob(gap.file)

    def applies(self, path: str, gpu: Gpu | None, unit: Unit | None) -> bool:
        """Whatever kernels are missing."""
        gap = self.gap
        if gap.gpus and not (gpu and any(stands_for(listed, gpu) for listed in gap.gpus)):
            return False
        if gap.containers and not (unit and unit.number in gap.containers):
            return False
        if gap.targets and not (unit and unit.all_targets and {t.id for t in unit.all_targets} <= gap.targets):
            return False
        return bool(self._file.fullmatch(path.lstrip("/")))

    def matching(self, kernels: Kernels) -> Kernels:
        exact, pattern = self._matchers
        return (kernels & exact).union(filter(pattern.match, kernels) if pattern else ())

    @cached_property
    def _matchers(self) -> tuple[Kernels, re.Pattern[str] | None]:
        wild = [text for text in self.gap.kernels if re.search(r"[*?[]", text)]
        return frozenset(self.gap.kernels), re.compile("|".join(map(fnmatch.translate, wild))) if wild else None


class KnownGaps:
    def __init__(self, gaps: Sequence[KnownGap]) -> None:
        self._entries = list(map(_Entry, gaps))

    def excusing(
        self, path: str, gpu: Gpu | None, unit: Unit | None = None, kernels: Kernels = frozenset()
    ) -> tuple[tuple[KnownGap, ...], Kernels]:
        """The entries that excuse all or part of a gap, and the kernels that they leave."""
        used = []
        for entry in (entry for entry in self._entries if entry.applies(path, gpu, unit)):
            if not entry.gap.kernels:
                return (entry.gap,), frozenset()
            if matched := entry.matching(kernels):
                used.append(entry.gap)
                kernels -= matched
        return tuple(used), kernels


def kernel_patterns(missing: Kernels, present: Iterable[str]) -> tuple[str, ...]:
    """Few enough to read, and free of what changes with each build. `present` is what the GPU does have."""
    if len(missing) <= _MOST_EXACT:
        return tuple(sorted(set(map(without_hashes, missing))))
    taken = set(map(function_prefix, present))
    patterns = set()
    for name in missing:
        prefix = function_prefix(name)
        patterns.add(f"{prefix}*" if prefix and prefix not in taken else without_hashes(name))
    return tuple(sorted(patterns))


# A file's key, a GPU and a verdict.
Place = tuple[str, Gpu, Verdict]


@dataclass
class RecordedGaps:
    """The gaps that a baseline has, which `--only-regressions` excuses."""

    kernels: dict[Place, set[str]] = field(default_factory=lambda: defaultdict(set))
    # How many have the gap. One that shows no kernel, as after pruning, can only be counted.
    containers: dict[Place, int] = field(default_factory=dict)
    # The keys of the files that were not read.
    unread: set[str] = field(default_factory=set)
    # Version 1 has only each GPU's worst verdict, on any file.
    worst: Mapping[Gpu, Verdict] | None = None

    def covers(self, path: str, gpu: Gpu, verdict: Verdict, kernels: Iterable[str], count: int) -> bool:
        """Whether those kernels, or else that many containers, did at least as badly then."""
        if self.worst is not None:
            return verdict.badness <= self.worst.get(gpu, Verdict.NATIVE).badness
        # A container's gap is called partial or not-covered by how the other containers do.
        least = min(verdict.badness, Verdict.PARTIAL.badness)
        places = [(file_key(path), gpu, each) for each in Verdict if each.badness >= least]
        if names := set(map(without_hashes, kernels)):
            recorded = [self.kernels[place] for place in places if place in self.kernels]
            return all(any(name in each for each in recorded) for name in names)
        return count <= sum(self.containers.get(place, 0) for place in places)
