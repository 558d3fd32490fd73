"""The RECORD files of installed projects, and keeping them true when files change."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from installer.records import RecordEntry

from splitter.base.span import Span
from splitter.formats.wheel.names import RECORD
from splitter.formats.wheel.record import encode_record, new_entry, read_record
from splitter.store.layout import DIST_INFO

# A file's hash and size. None for one that is gone.
Listing = tuple[str, int | None] | None
# What may stand in a RECORD whichever bytes the file has.
UNKNOWN: Listing = ("", None)


@dataclass(frozen=True)
class InstalledRecord:
    path: Path
    # Each with the absolute path of its file.
    rows: tuple[tuple[Path, RecordEntry], ...]

    def with_listings(self, listings: Mapping[Path, Listing]) -> bytes:
        entries = []
        for file, row in self.rows:
            if file not in listings:
                entries.append(row)
            elif listing := listings[file]:
                entries.append(new_entry(row.path, *listing))
        return encode_record(entries)


def is_record(path: str) -> bool:
    return path.endswith(f"{DIST_INFO}/{RECORD}")


def read_installed(path: Path, content: Span) -> InstalledRecord:
    """`path` is absolute."""
    site = path.parent.parent
    return InstalledRecord(path, tuple((Path(os.path.normpath(site / row.path)), row) for row in read_record(content)))


def records_above(path: Path) -> Iterable[Path]:
    """Those that may list the files of a part of an environment, such as site-packages/torch."""
    return (record for parent in path.parents for record in sorted(parent.glob(f"*{DIST_INFO}/{RECORD}")))
