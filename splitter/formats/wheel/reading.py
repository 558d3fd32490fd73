"""Unpacking a wheel, and holding every file against its RECORD."""

import zipfile
from dataclasses import replace
from pathlib import Path

from installer.records import RecordEntry

from splitter.base import limits, zips
from splitter.base.scratch import Scratch
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.formats.wheel import zip_file
from splitter.formats.wheel.label import DATA_FIELD, labelled, stem, wheel_fields
from splitter.formats.wheel.names import LABEL_PATH, METADATA, RECORD, SIGNATURES, WHEEL
from splitter.formats.wheel.record import STRONG_HASHES, Digest, read_record
from splitter.package import Package
from splitter.tree import FileTree, Member, Packing, new_directory, new_file, safe_path

# A small wheel of empty tables may well have any ratio, and can do no harm.
_HARMLESS_SIZE = 64 * limits.MIB


class _Wheel:
    def __init__(self, path: Path) -> None:
        self._path, self.archive = path, Span.of_file(path)
        self.files: dict[str, zipfile.ZipInfo] = {}
        self.directories: list[str] = []
        entries = zips.entries(self.archive)
        if (size := sum(entry.file_size for entry in entries)) > _HARMLESS_SIZE:
            limits.WHEEL_RATIO.check(size // self.archive.size, self.archive.name)
        for entry in entries:
            name = safe_path(entry.orig_filename, self.archive.name)
            if entry.orig_filename.endswith("/"):
                self.directories.append(name)
            elif not name or self.files.setdefault(name, entry) is not entry:
                raise self.archive.error(f"the path {name} is there twice" if name else "a file has no name")
        tops = {name.partition("/")[0] for name in (*self.files, *self.directories)}
        own = sorted(top for top in tops if LABEL_PATH.fullmatch(f"{top}/{WHEEL}"))
        if len(own) != 1:
            raise self.archive.error(f"a wheel has one .dist-info directory, and this has {' '.join(own) or 'none'}")
        self.dist_info = own[0]

    def small_file(self, name: str) -> Member:
        """One in .dist-info, under its own name."""
        entry = self.files.get(f"{self.dist_info}/{name}")
        if not entry:
            raise self.archive.error(f"it has no {self.dist_info}/{name}")
        packed = zips.packed_bytes(self.archive, entry)
        limits.METADATA_SIZE.check(entry.file_size, packed.name)
        content = Span.of_bytes(b"".join(zips.plain_chunks(packed, entry)), packed.name)
        return new_file(name, content, zip_file.time_of(entry), zip_file.mode_of(entry))

    def label(self) -> Package:
        tree = FileTree(self.archive.name)
        tree.add(new_directory(self.dist_info, zip_file.EARLIEST))
        return labelled(tree, {name: self.small_file(name) for name in (METADATA, WHEEL)}, self._path.name)

    def rows(self, record: Span) -> dict[str, RecordEntry]:
        """For every file but RECORD itself and its signatures."""
        rows = {safe_path(row.path, record.name): row for row in read_record(record) if not row.path.endswith("/")}
        unlisted = {f"{self.dist_info}/{name}" for name in (RECORD, *SIGNATURES)}
        for path in sorted((rows.keys() | self.files.keys()) - unlisted):
            if fault := _fault(rows.get(path), self.files.get(path)):
                raise self.archive.error(f"wrong RECORD: {path} {fault}")
        return {path: rows[path] for path in self.files if path not in unlisted}

    def unpack(self, path: str, row: RecordEntry, scratch: Scratch) -> Member:
        assert row.hash_
        entry, digest = self.files[path], Digest(row.hash_.name)
        packed = zips.packed_bytes(self.archive, entry)
        content = scratch.store(digest.watch(zips.plain_chunks(packed, entry)), packed.name)
        if digest.text != f"{row.hash_.name}={row.hash_.value.rstrip('=')}":
            raise self.archive.error(f"wrong RECORD: {path} does not have the hash that is listed")
        member = new_file(path, content, zip_file.time_of(entry), zip_file.mode_of(entry))
        return replace(member, packing=Packing(content, packed, entry.compress_type, entry.CRC, digest.text))


def _fault(row: RecordEntry | None, entry: zipfile.ZipInfo | None) -> str | None:
    if not row or not entry:
        return "is listed, and is not in the wheel" if row else "is not listed"
    if not row.hash_ or row.hash_.name not in STRONG_HASHES:
        return "has no hash of sha256's strength"
    return None if row.size in (None, entry.file_size) else f"has {entry.file_size} bytes, not {row.size}"


def read_label(path: Path) -> Package:
    return _Wheel(path).label()


def read_wheel(path: Path, session: Session) -> Package:
    wheel = _Wheel(path)
    label, scratch = wheel.label(), session.scratch
    present = [RECORD, *(name for name in SIGNATURES if f"{wheel.dist_info}/{name}" in wheel.files)]
    metadata_files = {**label.metadata_files, **{name: wheel.small_file(name) for name in present}}
    record = metadata_files[RECORD].content
    assert record
    rows = wheel.rows(record)
    # The largest first, so that they are unpacked side by side.
    by_size = sorted(rows, key=lambda name: -wheel.files[name].file_size)
    with session.workers.ahead(lambda name: wheel.unpack(name, rows[name], scratch), by_size) as unpacked:
        members = sorted(unpacked, key=lambda member: member.path)

    tree, own_data = label.tree, f"{stem(label.name, label.version)}.data/"
    shared_data = wheel_fields(label).get(DATA_FIELD) if label.membership else None
    for member in members:
        directory, _, name = member.path.partition("/")
        if shared_data and member.path.startswith(own_data):
            tree.add(replace(member, path=safe_path(f"{shared_data}/{name}", tree.origin)))
        elif directory != wheel.dist_info or name not in metadata_files:
            tree.add(member)
    for directory in (each for each in wheel.directories if each not in tree.members):
        tree.add(new_directory(directory, zip_file.EARLIEST))
    return replace(label, metadata_files=metadata_files, download_size=wheel.archive.size, archive=wheel.archive)
