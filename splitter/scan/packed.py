"""Wheels, zip and tar files, PyInstaller's programs and compressed files, opened for reading only."""

import itertools
import os
import posixpath
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import IO

from splitter.base import archive, limits, tar, zips
from splitter.base.errors import BadInputError
from splitter.base.scratch import Scratch
from splitter.base.span import WINDOW, Span, SpanFile
from splitter.base.stream import CODECS, Stream, codec_of, decompress
from splitter.containers import find, kpack, loose
from splitter.scan import foreign, pyinstaller
from splitter.tree import FIXED_TIME, FileTree, Member, MemberType, new_file

_DEB = archive.MAGIC + b"debian-binary"
# archsplit's own formats share the last.
_WORTH_READING = (*find.MAGICS, *foreign.MAGICS, *CODECS, archive.MAGIC, zips.MAGIC, kpack.MAGIC, b"ASPL")
_HEAD_SIZE, _KEPT_OF_OTHERS = 8192, 64


# A name, and the file's bytes or else the member that says where it leads.
_Item = tuple[str, IO[bytes] | Stream | Member]


def is_packed(span: Span) -> bool:
    """A compressed file counts only if what it starts with could be or hold GPU code."""
    head = span.head(tarfile.BLOCKSIZE)
    if head.startswith(_DEB) or is_zip(span, head) or tar.is_tar(head) or pyinstaller.archive_in(span):
        return True
    if codec_of(head):
        with suppress(BadInputError):
            return _may_hold_code(plain_stream(span).read(_HEAD_SIZE))
        return ".tar" in posixpath.basename(span.name) or span.name.endswith(".tgz")
    return False


def is_one_file(span: Span) -> bool:
    """Whether a packed file is a single compressed file, and no archive."""
    return bool(codec_of(span.head(8))) and not tar.is_tar(plain_stream(span).read(tarfile.BLOCKSIZE))


def unpack(span: Span, scratch: Scratch, only_code: bool = False) -> FileTree:
    """Unpacks it into scratch space. With `only_code`, a file that cannot hold GPU code keeps only its start."""
    tree, total = FileTree(span.name), 0

    def counted(file: IO[bytes] | Stream) -> Iterator[bytes]:
        nonlocal total
        while chunk := file.read(WINDOW):
            total += len(chunk)
            limits.PACKAGE_SIZE.check(total, span.name)
            yield chunk

    try:
        for name, content in _items(span):
            path = _inner_path(name)
            if isinstance(content, Member):
                member = _link(replace(content, path=path), tree)
            elif _may_hold_code(head := content.read(_HEAD_SIZE)) or not only_code:
                stored = scratch.store(itertools.chain([head], counted(content)), f"{span.name}: {path}")
                member = new_file(path, stored, FIXED_TIME)
            else:
                member = new_file(path, Span.of_bytes(head[:_KEPT_OF_OTHERS], f"{span.name}: {path}"), FIXED_TIME)
            # The last of one name is what unpacking would leave.
            tree.members.pop(path, None)
            tree.add(member)
    except (tarfile.TarError, ValueError, OverflowError) as error:
        raise span.error(f"truncated or damaged archive: {error}") from error
    return tree


def _inner_path(name: str) -> str:
    """Nothing is written under it, so it need only be plain."""
    return posixpath.normpath(f"/{name}").lstrip("/") or "_"


def _link(member: Member, tree: FileTree) -> Member:
    if member.type is MemberType.SYMLINK:
        return member
    first = tree.members.get(_inner_path(member.link))
    if not first:
        raise ValueError(f"{member.path} is a hard link to nothing")
    return replace(first, path=member.path, link=first.inode) if first.content else replace(first, path=member.path)


def is_zip(span: Span, head: bytes) -> bool:
    """It may follow a script, as in Python's zipapp and pex, and in Java's executable jars."""
    return head.startswith(zips.MAGIC) or (head.startswith(b"#!") and zipfile.is_zipfile(SpanFile(span)))


def _may_hold_code(head: bytes) -> bool:
    return head.startswith(_WORTH_READING) or tar.is_tar(head) or bool(loose.read_loose(Span.of_bytes(head)))


def plain_stream(span: Span) -> Stream:
    """Its bytes, decompressed if they are compressed."""
    codec = codec_of(span.head(8))
    return Stream(decompress(span, codec) if codec else span.windows(), span.name)


def _items(span: Span) -> Iterator[_Item]:
    """Each file is to be read before the next is taken."""
    head = span.head(len(_DEB))
    if is_zip(span, head):
        yield from _zip_items(span)
    elif frozen := pyinstaller.archive_in(span):
        yield from pyinstaller.files_in(frozen)
    elif head == _DEB:
        yield from ((name, Stream(content.windows(), content.name)) for name, content in archive.members(span))
    elif tar.is_tar(plain_stream(span).read(tarfile.BLOCKSIZE)):
        yield from _tar_items(span)
    else:
        yield posixpath.splitext(posixpath.basename(span.name.rpartition(": ")[2]))[0], plain_stream(span)


def _zip_items(span: Span) -> Iterator[_Item]:
    for entry in (entry for entry in zips.entries(span) if not entry.filename.endswith("/")):
        packed = zips.packed_bytes(span, entry)
        file = Stream(zips.plain_chunks(packed, entry), packed.name)
        if stat.S_ISLNK(entry.external_attr >> 16):
            target = os.fsdecode(file.read(limits.PATH_LENGTH.most))
            yield entry.filename, Member("", MemberType.SYMLINK, 0o777, FIXED_TIME, link=target)
        else:
            yield entry.filename, file


def _tar_items(span: Span) -> Iterator[_Item]:
    for count, (info, file) in enumerate(tar.members(plain_stream(span))):
        limits.MEMBERS.check(count, span.name)
        limits.PACKAGE_SIZE.check(info.offset_data + info.size, span.name)
        if info.issym() or info.islnk():
            kind = MemberType.SYMLINK if info.issym() else MemberType.FILE
            yield info.name, Member("", kind, 0o777, FIXED_TIME, link=info.linkname)
        elif file:
            yield info.name, file
