"""The records in conda-meta/, which conda, mamba and pixi write."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

from splitter.base.errors import BadInputError
from splitter.formats.installed import Changes, InstalledList

META_DIRECTORY = "conda-meta"


def is_extracted_package(directory: str) -> bool:
    """Whether it is a package in conda's cache, from which environments get their files."""
    return os.path.isfile(f"{directory}/info/repodata_record.json")


class CondaRecord(InstalledList):
    patterns: ClassVar[tuple[str, ...]] = (f"{META_DIRECTORY}/*.json",)
    follows_links = True
    algorithm = "sha256"

    @property
    def package(self) -> str:
        return self.path.stem.rsplit("-", 2)[0]

    def paths(self) -> Iterator[str]:
        _, files, rows = self._parsed()
        return iter(dict.fromkeys([*files, *(row["_path"] for row in rows)]))

    def rewritten(self, changes: Changes) -> bytes:
        record, files, rows = self._parsed()
        gone = {path for path, new in changes.items() if not new}
        files[:] = [path for path in files if path not in gone]
        rows[:] = [row for row in rows if row["_path"] not in gone]
        for row in rows:
            if new := changes.get(row["_path"]):
                row |= {key: new.digest(self.algorithm).hex() for key in ("sha256", "sha256_in_prefix") if key in row}
                row |= {"size_in_bytes": new.size} if "size_in_bytes" in row else {}
        return self.content if record == json.loads(self.content) else json.dumps(record, indent=2).encode()

    def _parsed(self) -> tuple[Any, list[str], list[Any]]:
        """The whole record, and its two lists."""
        try:
            record = json.loads(self.content)
            files, rows = record.get("files") or [], (record.get("paths_data") or {}).get("paths") or []
            is_listed = isinstance(files, list) and isinstance(rows, list)
            if is_listed and all(isinstance(path, str) for path in [*files, *(row["_path"] for row in rows)]):
                return record, files, rows
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            pass
        raise BadInputError(str(self.path), "it is not a record of a conda package")


class CondaPaths(CondaRecord):
    """A conda package's own list, from which an installer makes the record."""

    patterns = ("info/paths.json",)

    def _parsed(self) -> tuple[Any, list[str], list[Any]]:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            record = json.loads(self.content)
            if all(isinstance(row["_path"], str) for row in record["paths"]):
                return record, [], record["paths"]
        raise BadInputError(str(self.path), "it is not the list of a conda package")


class CondaFiles(InstalledList):
    """The older form of that list, which packages have beside it."""

    patterns = ("info/files",)

    @property
    def package(self) -> str:
        return ""

    def paths(self) -> Iterator[str]:
        return filter(None, map(os.fsdecode, self.content.splitlines()))

    def rewritten(self, changes: Changes) -> bytes:
        lines = self.content.splitlines(keepends=True)
        return b"".join(line for line in lines if changes.get(os.fsdecode(line.rstrip(b"\r\n")), True))
