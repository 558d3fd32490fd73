"""Proving that the installers' lists in a pruned tree are true. It reads them without the code that rewrote them."""

import base64
import csv
import hashlib
import json
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from splitter.base import limits
from splitter.base.findings import Finding, FindingKind
from splitter.base.span import Span, SpanFile
from splitter.tree import FileTree


class _Row(NamedTuple):
    path: str
    algorithm: str = ""
    # In hexadecimal. Each is empty where the list leaves it open.
    digests: tuple[str, ...] = ()
    size: str = ""
    rest: object = None


# A list's rows, and all else that it says.
_Reader = Callable[[str], tuple[list[_Row], object]]


def _record(text: str) -> tuple[list[_Row], object]:
    rows = []
    for *names, digest, size in (row for line in text.split("\n") for row in csv.reader([line]) if len(row) > 2):
        algorithm, _, value = digest.partition("=")
        with suppress(ValueError):
            value = base64.urlsafe_b64decode(f"{value}===").hex()
        rows.append(_Row(",".join(names), algorithm, (value,), size))
    return rows, None


def _conda(text: str) -> tuple[list[_Row], object]:
    record = json.loads(text)
    rows = [_Row(path) for path in record.pop("files", None) or ()]
    for row in (record.get("paths_data") or {}).pop("paths", None) or ():
        digests = tuple(row.pop(key) for key in ("sha256", "sha256_in_prefix") if key in row)
        rows.append(_Row(row.pop("_path"), "sha256", digests, str(row.pop("size_in_bytes", "")), row))
    return rows, record


def _conda_package(text: str) -> tuple[list[_Row], object]:
    record = json.loads(text)
    return _conda(json.dumps({"paths_data": record}))


def _dpkg_files(text: str) -> tuple[list[_Row], object]:
    return [_Row(line) for line in text.split("\n") if line], None


def _dpkg_checksums(text: str) -> tuple[list[_Row], object]:
    return [_Row(line[34:], "md5", (line[:32],)) for line in text.split("\n") if line], None


# The first group is the directory that the paths start from.
_READERS: dict[re.Pattern[str], _Reader] = {
    re.compile(r"((?:.*/)?)[^/]*\.dist-info/RECORD"): _record,
    re.compile(r"((?:.*/)?)conda-meta/[^/]*\.json"): _conda,
    re.compile(r"()info/paths\.json"): _conda_package,
    re.compile(r"()info/files"): _dpkg_files,
    re.compile(r"((?:.*/)?)var/lib/dpkg/info/[^/]*\.list"): _dpkg_files,
    re.compile(r"((?:.*/)?)var/lib/dpkg/(?:info|status\.d)/[^/]*\.md5sums"): _dpkg_checksums,
}
_ENDINGS = ("RECORD", ".json", ".list", ".md5sums", "info/files")


def is_list(path: str) -> bool:
    return path.endswith(_ENDINGS) and any(pattern.fullmatch(path) for pattern in _READERS)


def list_findings(before: FileTree, after: FileTree, changed: Collection[str]) -> Iterator[Finding]:
    """Each list has the original's rows, less those of removed files, and with the truth on changed ones."""
    directory_of = cache(before.resolve)

    @cache
    def digest(content: Span, algorithm: str) -> str:
        return hashlib.file_digest(SpanFile(content), algorithm).hexdigest()

    for path in filter(is_list, before.members):
        old, new = before.members[path].content, path in after.members and after.members[path].content
        base, read = next((found[1], read) for each, read in _READERS.items() if (found := each.fullmatch(path)))
        if not old or not new:
            continue
        old_rows, old_rest = _rows(read, old)
        new_rows, new_rest = _rows(read, new) if path in changed else (old_rows, old_rest)
        diverted = _diversions(before, base, path) if read in (_dpkg_files, _dpkg_checksums) else {}
        remaining = iter(new_rows)
        fault = "it says other things than the original" if old_rest != new_rest else None
        for row in () if fault else old_rows:
            parent, name = posixpath.split(base + diverted.get(row.path.lstrip("/"), row.path.lstrip("/")))
            directory = directory_of(parent)
            member = directory and before.members.get(posixpath.join(directory.path, name))
            if member and member.path not in after.members:
                continue
            end = before.resolve(member.path) if member and member.link and not member.content else member
            if end and end.path in changed and end.path != path and (content := after.members[end.path].content):
                # A RECORD's row has a hash and a size afterwards, whatever it had before.
                row = _Row(row.path, "sha256", ("",), "0") if read is _record else row
                digests = tuple(digest(content, row.algorithm) for _ in row.digests)
                row = row._replace(digests=digests, size=row.size and str(content.size))
            if (there := next(remaining, None)) != row:
                fault = f"it is wrong about {row.path if not there or there.path == row.path else there.path}"
                break
        if fault := fault or next((f"it is wrong about {row.path}" for row in remaining), None):
            yield Finding(FindingKind.DAMAGE, new.name, fault)


def _rows(read: _Reader, content: Span) -> tuple[list[_Row], object]:
    """One that its installer could not read either has no rows, and must stay as it is."""
    limits.METADATA_SIZE.check(content.size, content.name)
    text = os.fsdecode(content.read()).removeprefix("\ufeff")
    try:
        return read(text)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, csv.Error):
        return [], text


def _diversions(tree: FileTree, base: str, path: str) -> dict[str, str]:
    """Where the files of the list's package lie that dpkg-divert has moved."""
    member, package = (
        tree.members.get(f"{base}var/lib/dpkg/diversions"),
        re.split(r":|\.\w+\Z", posixpath.basename(path))[0],
    )
    text = os.fsdecode(member.content.head(limits.METADATA_SIZE.most)) if member and member.content else ""
    return {old: new for old, new, owner in re.findall(r"/(.*)\n/(.*)\n(.*)\n", text) if owner != package}


def conffiles_in(root: FileTree) -> set[str]:
    """The paths that the dpkg of an installed system leaves to the user."""
    lists = (file for member, file in root.files() if re.fullmatch(r"var/lib/dpkg/info/.*\.conffiles", member.path))
    return {line.strip().lstrip("/") for file in lists for line in os.fsdecode(file.read()).split("\n")}
