"""The RECORD of a project that pip or uv has installed."""

import base64
import csv
import io
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from splitter.formats.installed import Changes, InstalledList
from splitter.formats.wheel.names import RECORD
from splitter.store.layout import DIST_INFO


class InstalledRecord(InstalledList):
    """An installed project's RECORD. It is read line by line, so that a wrongly written row concerns no other."""

    patterns = (f"*{DIST_INFO}/{RECORD}",)
    # A wheel's `data` is installed outside site-packages.
    bases = (".", "lib*/python*/*-packages")
    follows_links = installs_links = True
    algorithm = "sha256"

    @property
    def package(self) -> str:
        return self.path.parent.name.partition("-")[0]

    def paths(self) -> Iterator[str]:
        return filter(None, map(_path_in, self.content.splitlines()))

    def rewritten(self, changes: Changes) -> bytes:
        def fields(path: str) -> tuple[str, object] | None:
            new = changes[path]
            return (
                (f"sha256={base64.urlsafe_b64encode(new.digest(self.algorithm)).decode()[:-1]}", new.size)
                if new
                else None
            )

        return self._with_rows(changes, fields)

    def without_hashes(self, paths: Collection[str]) -> bytes:
        return self._with_rows(paths, lambda path: ("", ""))

    def _with_rows(self, paths: Collection[str], fields: Callable[[str], tuple[str, object] | None]) -> bytes:
        lines = []
        for line in self.content.splitlines(keepends=True):
            row = line.rstrip(b"\r\n")
            if (path := _path_in(row)) not in paths:
                lines.append(line)
            elif new := fields(path):
                text = io.StringIO()
                csv.writer(text, lineterminator="").writerow([path, *new])
                lines.append(os.fsencode(text.getvalue()) + line[len(row) :])
        return b"".join(lines)


def installed_names(directory: Path) -> set[str]:
    """The names in a directory that belong to the projects installed in it. Empty unless it is site-packages."""
    records = (
        path for path in directory.glob(InstalledRecord.patterns[0]) if os.access(path, os.R_OK) and path.is_file()
    )
    return {
        os.fsdecode(name) for record in records for name in set(re.findall(rb'(?m)^"?([^/",]*)', record.read_bytes()))
    }


def _path_in(row: bytes) -> str:
    """Neither a hash nor a size has a comma, so all before them is the path, whether it was quoted or not."""
    path = os.fsdecode(row).removeprefix("\ufeff").rsplit(",", 2)[0]
    return path[1:-1].replace('""', '"') if path.startswith('"') and path.endswith('"') else path
