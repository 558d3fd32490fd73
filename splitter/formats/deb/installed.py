"""dpkg's lists of what it has installed."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

from splitter.formats.installed import Changes, InstalledList

_ADMIN = "var/lib/dpkg"
_MD5_LENGTH = 32


class DpkgFiles(InstalledList):
    """A package's `.list`, which has a line for each file and each directory."""

    patterns: ClassVar[tuple[str, ...]] = (f"{_ADMIN}/info/*.list",)

    @property
    def package(self) -> str:
        return self.path.stem.partition(":")[0]

    def paths(self) -> Iterator[str]:
        return filter(None, self._paths_by_line())

    def rewritten(self, changes: Changes) -> bytes:
        lines = zip(self.content.split(b"\n"), self._paths_by_line(), strict=True)
        return b"\n".join(self._line(line, path, changes) for line, path in lines if changes.get(path, True))

    def _name_in(self, line: str) -> str:
        return line

    def _line(self, line: bytes, path: str, changes: Changes) -> bytes:
        return line

    def _paths_by_line(self) -> list[str]:
        """A file that another package has diverted is listed at its old path, and lies at the new one."""
        file = self.base / _ADMIN / "diversions"
        diversions = _diversions(file, file.stat().st_mtime_ns) if file.is_file() else {}
        diverted = {old: new for old, (new, owner) in diversions.items() if owner != self.package}
        names = (self._name_in(line).lstrip("/") for line in os.fsdecode(self.content).split("\n"))
        return [diverted.get(name, name) for name in names]


class DpkgChecksums(DpkgFiles):
    """A package's `.md5sums`. Images without dpkg keep theirs in status.d."""

    patterns = (f"{_ADMIN}/info/*.md5sums", f"{_ADMIN}/status.d/*.md5sums")

    def _name_in(self, line: str) -> str:
        return line[_MD5_LENGTH + 2 :].removeprefix("./")

    def _line(self, line: bytes, path: str, changes: Changes) -> bytes:
        new = changes.get(path)
        return new.digest("md5").hex().encode() + line[_MD5_LENGTH:] if new else line


class DpkgConffiles(DpkgFiles):
    patterns = (f"{_ADMIN}/info/*.conffiles",)
    pins = True


@lru_cache(maxsize=4)
def _diversions(file: Path, time: int) -> dict[str, tuple[str, str]]:
    """By the old path: the new one, and the package that is exempt. `time` only tells two states of the file apart."""
    lines = os.fsdecode(file.read_bytes()).split("\n")
    rows = zip(lines[::3], lines[1::3], lines[2::3], strict=False)
    return {old.lstrip("/"): (new.lstrip("/"), package) for old, new, package in rows}
