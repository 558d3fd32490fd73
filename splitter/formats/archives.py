"""Tar files, zip files and conda packages, opened so that they can be written again with some files changed."""

import os
import stat
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path

from splitter.base import limits, tar, zips
from splitter.base.compress import compressed
from splitter.base.files import write_file
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.base.stream import codec_of
from splitter.formats.layers import LayerStack
from splitter.formats.registry import DIRECTORY
from splitter.formats.wheel import zip_file
from splitter.package import Package
from splitter.scan.packed import plain_stream
from splitter.tree import FileTree, Member, MemberType, new_directory, new_file, safe_path


class OpenArchive(ABC):
    """It is good while the session's present scratch space is."""

    def __init__(self, span: Span, tree: FileTree) -> None:
        self.package = Package(DIRECTORY.name, tree, download_size=span.size, is_system=True)

    @abstractmethod
    def write(self, path: Path, contents: Mapping[str, Span], removed: Collection[str], session: Session) -> None:
        """Writes it with those files changed and those gone. All else keeps its order and its attributes."""


def open_archive(path: Path, session: Session) -> OpenArchive | None:
    """None if it is no tar, zip or conda package."""
    if not path.is_file():
        return None
    span = Span.of_file(path)
    if span.head(len(zips.MAGIC)) == zips.MAGIC:
        entries = zips.entries(span)
        parts = [entry for entry in entries if entry.filename.endswith(".tar.zst")]
        is_conda = sorted(entry.filename.partition("-")[0] for entry in entries) == ["info", "metadata.json", "pkg"]
        return _Conda(span, entries, parts, session) if is_conda and len(parts) == 2 else _Zip(span, entries, session)
    return _Tar(span, session) if tar.is_tar(plain_stream(span).read(512)) else None


def _plain_tar(span: Span, session: Session) -> Span:
    if not codec_of(span.head(8)):
        return span
    plain = session.scratch.store(plain_stream(span).up_to(limits.IMAGE_SIZE.most + 1), span.name)
    limits.IMAGE_SIZE.check(plain.size, span.name)
    return plain


def _unzipped(archive: Span, entry: zipfile.ZipInfo, session: Session) -> Span:
    packed = zips.packed_bytes(archive, entry)
    return session.scratch.store(zips.plain_chunks(packed, entry), packed.name)


class _Tar(OpenArchive):
    def __init__(self, span: Span, session: Session) -> None:
        self._codec, self._stack = codec_of(span.head(8)), LayerStack(span.name, is_image=False)
        self._stack.add(_plain_tar(span, session))
        super().__init__(span, self._stack.tree())

    def write(self, path: Path, contents: Mapping[str, Span], removed: Collection[str], session: Session) -> None:
        plain = self._stack.edited(0, self._stack.edits(contents, removed)[0], self._stack.plain[0])
        write_file(path, compressed(plain, self._codec, session.workers))


def _write_zip(
    path: Path, span: Span, entries: list[zipfile.ZipInfo], new: Mapping[zipfile.ZipInfo, Span], session: Session
) -> None:
    with zip_file.writing(path, session.workers, zips.comment_of(span)) as writer:
        for entry in entries:
            own = zips.for_writing(entry)
            writer.rewrite(own, new[entry]) if entry in new else writer.keep(own, zips.packed_bytes(span, entry))


class _Conda(OpenArchive):
    """A zip file with one tar for the package's files and one for its metadata."""

    def __init__(
        self, span: Span, entries: list[zipfile.ZipInfo], parts: list[zipfile.ZipInfo], session: Session
    ) -> None:
        self._span, self._entries, self._parts = span, entries, parts
        self._stack = LayerStack(span.name, is_image=False)
        for part in parts:
            self._stack.add(_plain_tar(_unzipped(span, part, session), session))
        super().__init__(span, self._stack.tree())

    def write(self, path: Path, contents: Mapping[str, Span], removed: Collection[str], session: Session) -> None:
        stack, new = self._stack, {}
        for number, edit in stack.edits(contents, removed).items():
            plain = stack.edited(number, edit, stack.plain[number])
            new[self._parts[number]] = session.scratch.store(compressed(plain, "zstd", session.workers))
        _write_zip(path, self._span, self._entries, new, session)


class _Zip(OpenArchive):
    def __init__(self, span: Span, entries: list[zipfile.ZipInfo], session: Session) -> None:
        self._span, self._paths = (
            span,
            {entry: safe_path(os.fsdecode(zips.name_bytes(entry)), span.name) for entry in entries},
        )
        tree = FileTree(span.name)
        for member in session.workers.map(
            "Reading", lambda e: self._member(e, session), entries, lambda e: e.file_size
        ):
            tree.add(member)
        super().__init__(span, tree)

    def _member(self, entry: zipfile.ZipInfo, session: Session) -> Member:
        path, mtime = self._paths[entry], zip_file.time_of(entry)
        if entry.is_dir():
            return new_directory(path, mtime)
        content = _unzipped(self._span, entry, session)
        if stat.S_ISLNK(entry.external_attr >> 16):
            return Member(
                path, MemberType.SYMLINK, 0o777, mtime, link=os.fsdecode(content.head(limits.PATH_LENGTH.most))
            )
        return new_file(path, content, mtime, zip_file.mode_of(entry))

    def write(self, path: Path, contents: Mapping[str, Span], removed: Collection[str], session: Session) -> None:
        kept = [entry for entry, own in self._paths.items() if own not in removed]
        new = {entry: contents[own] for entry, own in self._paths.items() if own in contents}
        _write_zip(path, self._span, kept, new, session)
