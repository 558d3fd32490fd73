"""Unpacking a wheel. As for an installer, the zip file's checksums vouch for its files, and RECORD does not."""

import itertools
import zipfile
from dataclasses import replace
from pathlib import Path

from splitter.base import limits, zips
from splitter.base.scratch import Scratch
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.base.workers import runs_of
from splitter.formats.protocol import LabelError
from splitter.formats.wheel import zip_file
from splitter.formats.wheel.label import DATA_FIELD, labelled, stem, wheel_fields
from splitter.formats.wheel.names import LABEL_PATH, METADATA, RECORD, SIGNATURES, WHEEL
from splitter.package import Package
from splitter.tree import FileTree, Member, Packing, new_directory, new_file, safe_path

# A small wheel of empty tables may well have any ratio, and can do no harm.
_HARMLESS_SIZE = 64 * limits.MIB
# Making and removing a file takes longer than unpacking a small one, so this much of those stays in memory.
_SMALL_FILE, _IN_MEMORY = 16 * limits.KIB, 32 * limits.MIB


class WheelFile:
    """A wheel of which only the directory and the label have been read."""

    def __init__(self, path: Path) -> None:
        self.path, self.archive = path, Span.of_file(path)
        # Of two entries with one name, installers keep the last.
        self.files: dict[str, zipfile.ZipInfo] = {}
        self.directories: dict[str, zipfile.ZipInfo] = {}
        entries = zips.entries(self.archive)
        if (size := sum(entry.file_size for entry in entries)) > _HARMLESS_SIZE:
            limits.WHEEL_RATIO.check(size // self.archive.size, self.archive.name)
        for entry in entries:
            name = safe_path(entry.orig_filename, self.archive.name)
            if entry.orig_filename.endswith("/"):
                self.directories[name] = entry
            elif name:
                self.files[name] = entry
            else:
                raise self.archive.error("a file has no name")
        tops = {name.partition("/")[0] for name in (*self.files, *self.directories)}
        own = sorted(top for top in tops if LABEL_PATH.fullmatch(f"{top}/{WHEEL}"))
        if len(own) != 1:
            cause = f"a wheel has one .dist-info directory, and this has {' '.join(own) or 'none'}"
            raise LabelError(self.archive.name, cause)
        self.dist_info = own[0]
        tree = FileTree(self.archive.name)
        tree.add(new_directory(self.dist_info, zip_file.EARLIEST))
        self.label = labelled(tree, {name: self.small_file(name) for name in (METADATA, WHEEL)}, path.name)

    def small_file(self, name: str) -> Member:
        """One in .dist-info, under its own name."""
        entry = self.files.get(f"{self.dist_info}/{name}")
        if not entry:
            raise LabelError(self.archive.name, f"it has no {self.dist_info}/{name}")
        packed = zips.packed_bytes(self.archive, entry)
        limits.METADATA_SIZE.check(entry.file_size, packed.name)
        content = Span.of_bytes(b"".join(zips.plain_chunks(packed, entry)), packed.name)
        return new_file(name, content, zip_file.time_of(entry), zip_file.mode_of(entry))

    def contents(self) -> dict[str, str]:
        """The name of each file but the label and RECORD, by the path that it has in the original."""
        shared_data = wheel_fields(self.label).get(DATA_FIELD) if self.label.membership else None
        own_data = f"{stem(self.label.name, self.label.version)}.data/"
        metadata = {f"{self.dist_info}/{name}" for name in (METADATA, WHEEL, RECORD, *SIGNATURES)}

        def original(name: str) -> str:
            is_moved = shared_data and name.startswith(own_data)
            return safe_path(f"{shared_data}/{name.removeprefix(own_data)}", self.archive.name) if is_moved else name

        return {original(name): name for name in self.files if name not in metadata}

    def unpack(self, name: str, path: str, scratch: Scratch | None) -> Member:
        """Without scratch space, into memory."""
        entry = self.files[name]
        packed = zips.packed_bytes(self.archive, entry)
        chunks = zips.plain_chunks(packed, entry)
        content = scratch.store(chunks, packed.name) if scratch else Span.of_bytes(b"".join(chunks), packed.name)
        member = new_file(path, content, zip_file.time_of(entry), zip_file.mode_of(entry))
        return replace(member, packing=Packing(content, packed, entry.compress_type, entry.CRC))


def read_wheel(path: Path, session: Session) -> Package:
    wheel, scratch = WheelFile(path), session.scratch
    present = (name for name in (RECORD, *SIGNATURES) if f"{wheel.dist_info}/{name}" in wheel.files)
    metadata_files = {**wheel.label.metadata_files, **{name: wheel.small_file(name) for name in present}}
    paths = {name: path for path, name in wheel.contents().items()}
    sizes = {name: wheel.files[name].file_size for name in paths}
    by_size = sorted(paths, key=sizes.__getitem__)
    totals = zip(by_size, itertools.accumulate(map(sizes.__getitem__, by_size)), strict=True)
    small = {name for name, total in totals if total <= _IN_MEMORY and sizes[name] <= _SMALL_FILE}

    def unpack(run: list[str]) -> list[Member]:
        return [wheel.unpack(name, paths[name], None if name in small else scratch) for name in run]

    # The largest first, so that they are unpacked side by side.
    with session.workers.ahead(unpack, runs_of(reversed(by_size), sizes.__getitem__)) as unpacked:
        members = sorted((member for run in unpacked for member in run), key=lambda member: member.path)

    tree = wheel.label.tree
    for member in members:
        tree.add(member)
    for directory in (each for each in wheel.directories if each not in tree.members):
        tree.add(new_directory(directory, zip_file.EARLIEST))
    return replace(wheel.label, metadata_files=metadata_files, download_size=wheel.archive.size, archive=wheel.archive)
