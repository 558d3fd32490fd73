"""Writing .deb files, with no need for root or dpkg."""

import os
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from splitter.base import archive
from splitter.base.checksum import md5_of
from splitter.base.choices import Compression
from splitter.base.errors import BadInputError
from splitter.base.files import write_file
from splitter.base.session import Session
from splitter.base.span import Span, total_size, windows_of
from splitter.base.text import as_bytes
from splitter.formats.deb.control import format_control
from splitter.formats.deb.metadata import conffiles, fields_of, finished
from splitter.formats.payloads import compress_payloads
from splitter.package import Package
from splitter.tree import FileTree, Member, in_archive_order, new_directory, new_file

_LARGEST_MEMBER = 9_999_999_999
_DEFAULT_COMPRESSION = Compression.XZ
_SUFFIXES = {Compression.XZ: ".xz", Compression.ZSTD: ".zst", Compression.NONE: ""}

Tar = list[Span]


def write_debs(packages: Mapping[Path, Package], session: Session) -> None:
    for tree in (package.tree for package in packages.values()):
        for member in (member for member in tree.members.values() if member.capabilities):
            raise BadInputError(
                tree.origin,
                f"a .deb cannot hold the capabilities of {member.path}",
                "remove them with `setcap -r` and set them in a postinst script, or use --format tree",
            )
    contents = list({content for package in packages.values() for _, content in package.tree.files()})
    sums = session.workers.map("Computing md5sums", md5_of, contents, lambda span: span.size)
    md5 = dict(zip(contents, sums, strict=True))
    tars: list[tuple[Tar, Compression]] = []
    for package in map(finished, packages.values()):
        compression = package.compression or _DEFAULT_COMPRESSION
        control = [
            new_directory("", package.tree.newest_time),
            *package.metadata_files.values(),
            _md5sums(package, md5),
        ]
        tars += [(_tar(control), compression), (_tar(package.tree.members.values()), compression)]
    compressed = iter(compress_payloads(tars, session.scratch, session.workers))
    for path, package in packages.items():
        suffix = _SUFFIXES[package.compression or _DEFAULT_COMPRESSION]
        parts = {
            "debian-binary": [Span.of_bytes(b"2.0\n")],
            f"control.tar{suffix}": next(compressed),
            f"data.tar{suffix}": next(compressed),
        }
        write_file(path, _archive(package, parts))


def write_relabelled(package: Package, deb: Span, path: Path, session: Session) -> None:
    """Writes `deb` with the package's fields. Its files keep their compressed bytes, so its md5sums still hold."""
    compression = package.compression or _DEFAULT_COMPRESSION
    control = FileTree(package.origin)
    for name, member in package.metadata_files.items():
        text = Span.of_bytes(as_bytes(format_control(fields_of(package)))) if name == "control" else member.content
        control.add(replace(member, content=text))
    (tar,) = compress_payloads([(_tar(control.members.values()), compression)], session.scratch, session.workers)
    data = {name: [content] for name, content in archive.members(deb) if name.startswith("data.tar")}
    if not data:
        raise deb.error("truncated or damaged package: it has no data.tar")
    parts = {"debian-binary": [Span.of_bytes(b"2.0\n")], f"control.tar{_SUFFIXES[compression]}": tar, **data}
    write_file(path, _archive(replace(package, tree=control), parts))


def _md5sums(package: Package, md5: dict[Span, str]) -> Member:
    # dpkg keeps the sums of conffiles itself.
    tree, unlisted = package.tree, conffiles(package)
    sums = {member.path: md5[content] for member, content in tree.files()}
    paths = (member.path for member in in_archive_order(tree.members.values()) if member.content)
    lines = [f"{sums[tree.members[path].inode]}  {path}\n" for path in paths if path not in unlisted]
    return new_file("md5sums", os.fsencode("".join(lines)), tree.newest_time)


def _tar(members: Iterable[Member]) -> Tar:
    spans = []
    for member in in_archive_order(members):
        info = tarfile.TarInfo(f"./{member.path}")
        info.type, info.mode, info.mtime, info.linkname = member.type.value, member.mode, member.mtime, member.link
        owner = member.owner
        info.uid, info.gid, info.uname, info.gname = owner.uid, owner.gid, owner.user, owner.group
        info.devmajor, info.devminor = member.device
        content = None if member.link else member.content
        if member.content and member.link:
            info.type, info.linkname = tarfile.LNKTYPE, f"./{member.link}"
        info.size = content.size if content else 0
        spans.append(Span.of_bytes(info.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")))
        spans += [content, Span.of_bytes(bytes(-info.size % tarfile.BLOCKSIZE))] if content else []
    end = 2 * tarfile.BLOCKSIZE
    return [*spans, Span.of_bytes(bytes(end + -(total_size(spans) + end) % tarfile.RECORDSIZE))]


def _archive(package: Package, parts: dict[str, list[Span]]) -> Iterator[bytes]:
    mtime = max(member.mtime for member in in_archive_order(package.tree.members.values()))
    yield archive.MAGIC
    for name, spans in parts.items():
        size = total_size(spans)
        if size > _LARGEST_MEMBER:
            raise BadInputError(package.name, f"{name} is too large for a .deb", "compress it, or use --by target")
        yield archive.member_header(name, size, mtime)
        yield from windows_of(spans)
        yield b"\n" * (size % 2)
