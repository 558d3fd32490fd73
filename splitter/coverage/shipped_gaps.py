"""The gaps that well-known libraries have on purpose, from shipped_gaps.toml."""

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

from splitter.base.globs import compile_glob
from splitter.base.resources import shipped_table
from splitter.config.settings import KnownGap
from splitter.coverage.subjects import CodeFile
from splitter.coverage.unit import Kernels, Unit
from splitter.gpu.devices import Gpu, parse_gpus
from splitter.gpu.picks import candidates
from splitter.gpu.targets import Target, parse_target


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


class _Entry:
    """One table of the file, whose head explains the keys."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.gap = KnownGap("archsplit's own list", table["reason"])
        self._files = list(map(compile_glob, table["files"]))
        self.general, self.kernels = (_any_of(table.get(key, ())) for key in ("general", "kernels"))
        self.built_for, self.targets = (
            frozenset(map(parse_target, table.get(key, "").split())) for key in ("built-for", "targets")
        )
        self.needed_by, self.is_optional = parse_gpus([table.get("needed-by", "")]), table.get("optional", False)

    def is_about(self, path: str) -> bool:
        return any(pattern.fullmatch(path.lstrip("/")) for pattern in self._files)


@cache
def _entries() -> list[_Entry]:
    return list(map(_Entry, shipped_table("coverage/shipped_gaps.toml")["gaps"]))


def excuses_of_directory(path: str, gpu: Gpu, targets: frozenset[Target]) -> list[KnownGap]:
    """For a directory of loose code with those targets, which has nothing for the GPU."""
    own = (entry for entry in _entries() if entry.is_optional and entry.is_about(f"{path}file"))
    return [entry.gap for entry in own if gpu not in entry.needed_by and targets and targets <= entry.targets]


class ShippedGaps:
    """Those of one file on one GPU. `served` are the file's units that the GPU can run."""

    def __init__(self, file: CodeFile, gpu: Gpu, served: Sequence[Unit]) -> None:
        self._file, self._gpu, self._served = file, gpu, served

    def excusing(self, unit: Unit, kernels: Kernels) -> tuple[tuple[KnownGap, ...], Kernels]:
        """The entries that excuse all or part of a gap, and the kernels that they leave."""
        used = []
        # Code that is in a package of its own is not missing on purpose.
        for entry in () if unit.absent and candidates(unit.all_targets, self._gpu) else self._in_force:
            if entry.built_for or (not kernels and unit.all_targets and unit.all_targets <= entry.targets):
                return (entry.gap,), frozenset()
            if unit.all_targets <= entry.targets and (matched := frozenset(filter(entry.kernels.match, kernels))):
                used.append(entry.gap)
                kernels -= matched
        return tuple(used), kernels

    @cached_property
    def _in_force(self) -> list[_Entry]:
        own = (entry for entry in _entries() if entry.is_about(self._file.path) and self._gpu not in entry.needed_by)
        return [e for e in own if (self._is_vendor_s_build(e) if e.built_for else e.is_optional or self._served)]

    def _is_vendor_s_build(self, entry: _Entry) -> bool:
        """Whether the GPU has all that the vendor has built for it."""
        general = [unit for unit in self._file.units if any(map(entry.general.match, unit.registered))]
        if not general or not set(general) <= set(self._served):
            return False
        if all(unit.all_targets for unit in self._file.units):
            return True
        # Pruned for sm_80, it still runs on sm_86 wherever it has code, but has lost the kernels for sm_86 alone.
        present = {target.id.rstrip("af") for target in self._file.targets}
        return all(target.id in present for target in candidates(entry.built_for, self._gpu))
