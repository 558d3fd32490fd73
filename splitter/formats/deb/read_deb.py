"""Reading a .deb. File contents go to scratch space, because the archive can only be read once through."""

import tarfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from splitter.base import archive, limits, tar, xz
from splitter.base.errors import BadInputError
from splitter.base.session import Session
from splitter.base.span import WINDOW, Span
from splitter.base.stream import Stream, decompress
from splitter.formats.deb.metadata import CONTROL_DIRECTORY
from splitter.tree import FileTree, Member, MemberType, Owner, safe_path

_CODECS = {"": None, ".xz": "xz", ".zst": "zstd", ".gz": "gzip", ".bz2": "bzip2", ".lzma": "lzma"}
_LATEST_TIME = (1 << 33) - 1


def is_deb(span: Span) -> bool:
    return span.head(len(archive.MAGIC) + 13) == archive.MAGIC + b"debian-binary"


def read_control_tar(deb: Span, session: Session) -> FileTree:
    return _read_tar(deb, "control.tar", limits.METADATA_SIZE, session)


def read_data_tar(deb: Span, session: Session) -> FileTree:
    return _read_tar(deb, "data.tar", limits.PACKAGE_SIZE, session)


@contextmanager
def _tar_stream(deb: Span, stem: str, session: Session) -> Iterator[Stream]:
    parts = dict(archive.members(deb))
    if parts.get("debian-binary", deb).head(2) != b"2.":
        raise deb.unread("unknown .deb format version")
    suffix = next((suffix for suffix in _CODECS if stem + suffix in parts), None)
    if suffix is None:
        raise deb.error(f"truncated or damaged package: it has no {stem} in a known compression")
    part, codec = parts[stem + suffix], _CODECS[suffix]
    if codec == "xz":
        with closing(xz.plain_chunks(part, session.scratch, session.workers)) as chunks:
            yield Stream(chunks, part.name)
    else:
        yield Stream(decompress(part, codec) if codec else part.windows(), part.name)


def _headers(stream: Stream) -> Iterator[tarfile.TarInfo]:
    yield from (info for info, _ in tar.members(stream))
    # Reading on also makes the codec check its checksum.
    if any(any(chunk) for chunk in stream.up_to(WINDOW)):
        raise BadInputError(stream.name, "truncated or damaged tar archive")
    if stream.read(1):
        raise BadInputError(stream.name, "damaged tar archive: data follows its end")


def _read_tar(deb: Span, stem: str, limit: limits.Limit, session: Session) -> FileTree:
    tree, total = FileTree(deb.name), 0
    with _tar_stream(deb, stem, session) as stream:
        for info in _headers(stream):
            path = safe_path(info.name, deb.name)
            if path.partition("/")[0] == CONTROL_DIRECTORY:
                raise deb.error(f"a package cannot hold the path {info.name}")
            member = _hard_link(info, path, tree) if info.islnk() else _member(info, path, deb.name)
            if info.isreg():
                total += info.size
                limit.check(total, deb.name)
                content = session.scratch.store(stream.take(info.size, path), f"{deb.name}: {path}")
                member = replace(member, content=content)
            tree.add(member)
    return tree


def _hard_link(info: tarfile.TarInfo, path: str, tree: FileTree) -> Member:
    target = tree.members.get(safe_path(info.linkname, tree.origin))
    if not target or not target.content:
        raise BadInputError(tree.origin, f"{path} is a hard link to {info.linkname}, which is not a file")
    return replace(target, path=path, link=target.inode)


def _member(info: tarfile.TarInfo, path: str, origin: str) -> Member:
    kind = tarfile.REGTYPE if info.isreg() else info.type
    numbers = (info.uid, info.gid, info.devmajor, info.devminor)
    supported = kind in {member_type.value for member_type in MemberType} and not info.issparse()
    sound = info.size >= 0 and all(0 <= number < 1 << 31 for number in numbers) and (path or info.isdir())
    if not supported or not sound or (info.issym() and (not info.linkname or "\0" in info.linkname)):
        raise BadInputError(origin, f"the member {info.name} is of a kind that packages cannot hold")
    return Member(
        path,
        MemberType(kind),
        info.mode & 0o7777,
        int(max(0, min(_LATEST_TIME, info.mtime))),
        Owner(info.uid, info.gid, info.uname, info.gname),
        link=info.linkname if info.issym() else "",
        device=(info.devmajor, info.devminor),
    )
