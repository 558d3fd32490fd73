"""dpkg's lists of what it has installed."""

import os
import re
from collections.abc import Iterator, Set
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

from splitter.formats.installed import Changes, InstalledList

_ADMIN = "var/lib/dpkg"
_DIVERSIONS = f"{_ADMIN}/diversions"
_MD5_LENGTH = 32


class DpkgFiles(InstalledList):
    """A package's `.list`, which has a line for each file and each directory."""

    patterns: ClassVar[tuple[str, ...]] = (f"{_ADMIN}/info/*.list",)
    also_reads = (_DIVERSIONS,)
    # It matches every line once.
    _name_pattern: ClassVar[re.Pattern[str]] = re.compile(r"(?m)^/?(.*)")

    @property
    def package(self) -> str:
        return self.path.stem.partition(":")[0]

    def paths(self) -> Iterator[str]:
        return filter(None, self._paths_by_line())

    def rewritten(self, changes: Changes) -> bytes:
        lines = zip(self.content.split(b"\n"), self._paths_by_line(), strict=True)
        return b"\n".join(self._line(line, path, changes) for line, path in lines if changes.get(path, True))

    def may_name(self, names: Set[bytes]) -> bool:
        """The machine's own dpkg lists hundreds of thousands of files, and is above every input."""
        diverted = (old for old, (new, _) in self._diverted().items() if os.fsencode(new.rpartition("/")[2]) in names)
        return not names.isdisjoint(self.content.replace(b"/", b"\n").split(b"\n")) or any(
            os.fsencode(path) in self.content for path in diverted
        )

    def _diverted(self) -> dict[str, tuple[str, str]]:
        file = f"{self.base}/{_DIVERSIONS}"
        return _diversions(file, os.stat(file).st_mtime_ns) if os.path.isfile(file) else {}

    def _line(self, line: bytes, path: str, changes: Changes) -> bytes:
        return line

    def _paths_by_line(self) -> list[str]:
        """A file that another package has diverted is listed at its old path, and lies at the new one."""
        diversions = self._diverted()
        names, package = self._name_pattern.findall(os.fsdecode(self.content)), self.package
        return [
            diversions[name][0] if name in diversions and diversions[name][1] != package else name for name in names
        ]


class DpkgChecksums(DpkgFiles):
    """A package's `.md5sums`. Images without dpkg keep theirs in status.d."""

    patterns = (f"{_ADMIN}/info/*.md5sums", f"{_ADMIN}/status.d/*.md5sums")
    algorithm = "md5"
    _name_pattern = re.compile(r"(?m)^(?:[0-9a-f]{32} [ *](?:\./)?(.*))?")

    def _line(self, line: bytes, path: str, changes: Changes) -> bytes:
        new = changes.get(path)
        return new.digest(self.algorithm).hex().encode() + line[_MD5_LENGTH:] if new else line


class DpkgConffiles(DpkgFiles):
    patterns = (f"{_ADMIN}/info/*.conffiles",)
    pins = True


@lru_cache(maxsize=4)
def _diversions(file: str, time: int) -> dict[str, tuple[str, str]]:
    """By the old path: the new one, and the package that is exempt. `time` only tells two states of the file apart."""
    lines = os.fsdecode(Path(file).read_bytes()).split("\n")
    rows = zip(lines[::3], lines[1::3], lines[2::3], strict=False)
    return {old.lstrip("/"): (new.lstrip("/"), package) for old, new, package in rows}
