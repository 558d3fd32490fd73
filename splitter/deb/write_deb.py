"""Writing .deb files, with no need for root or dpkg."""

import os
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import zstandard

from splitter.base import archive
from splitter.base.checksum import md5_of
from splitter.base.choices import Compression
from splitter.base.errors import BadInputError
from splitter.base.files import write_file
from splitter.base.output import Scratch
from splitter.base.span import Span, total_size, windows_of
from splitter.base.workers import Workers
from splitter.deb import xz
from splitter.deb.package import Member, MemberType, Package, in_archive_order, new_file

_LARGEST_MEMBER = 9_999_999_999
Tar = list[Span]


_SUFFIXES = {Compression.XZ: ".xz", Compression.ZSTD: ".zst", Compression.NONE: ""}


def file_name(package: Package) -> str:
    return f"{package.name}_{package.version.split(':', 1)[-1]}_{package.fields['Architecture']}.deb"


def write_debs(
    packages: Sequence[tuple[Package, Compression]], directory: Path, scratch: Scratch, workers: Workers
) -> None:
    """Writes them all at once, so that small packages fill the threads that large ones leave idle."""
    contents = {content for package, _ in packages for _, content in package.files()}
    md5 = dict(workers.map("Computing md5sums", lambda span: (span, md5_of(span)), contents, lambda span: span.size))
    tars: list[tuple[Tar, Compression]] = []
    for package, compression in packages:
        root = Member("", MemberType.DIRECTORY, 0o755, package.newest_time)
        control_files = {**package.control_files, "md5sums": _md5sums(package, md5)}
        tars += [(_tar([root, *control_files.values()]), compression), (_tar(package.members.values()), compression)]
    compressed = iter(_compress(tars, scratch, workers))
    for package, compression in packages:
        suffix = _SUFFIXES[compression]
        parts = {
            "debian-binary": [Span.of_bytes(b"2.0\n")],
            f"control.tar{suffix}": next(compressed),
            f"data.tar{suffix}": next(compressed),
        }
        write_file(directory / file_name(package), _archive(package, parts))
        package.download_size = (directory / file_name(package)).stat().st_size


def _md5sums(package: Package, md5: dict[Span, str]) -> Member:
    # dpkg keeps the sums of conffiles itself.
    conffiles = package.conffiles()
    sums = {member.path: md5[content] for member, content in package.files()}
    members = in_archive_order(package.members.values())
    inodes = {member.path: member.inode for member in package.members.values()}
    lines = [f"{sums[inodes[m.path]]}  {m.path}\n" for m in members if m.content and m.path not in conffiles]
    return new_file("md5sums", os.fsencode("".join(lines)), package.newest_time)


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


def _compress(tars: list[tuple[Tar, Compression]], scratch: Scratch, workers: Workers) -> list[Tar]:
    divided = [_blocks(tar) if compression is Compression.XZ else [] for tar, compression in tars]
    plain_blocks = [block for blocks in divided for block in blocks]
    done = iter(workers.map("Compressing", lambda block: xz.compress_block(block, scratch), plain_blocks, total_size))
    results = []
    for (tar, compression), blocks in zip(tars, divided, strict=True):
        if compression is Compression.ZSTD:
            results.append([scratch.store(_zstd(tar, workers))])
        else:
            results.append(xz.stream([next(done) for _ in blocks]) if blocks else tar)
    return results


def _blocks(tar: Tar) -> list[Tar]:
    """Divides a tar into equal blocks of at most xz.BLOCK_SIZE."""
    count = -(-total_size(tar) // xz.BLOCK_SIZE)
    room = block_size = -(-total_size(tar) // count)
    blocks: list[Tar] = [[]]
    for span in tar:
        while span.size > room:
            blocks[-1].append(span.part(0, room))
            blocks.append([])
            span, room = span.after(room), block_size
        blocks[-1].append(span)
        room -= span.size
    return blocks


def _zstd(tar: Tar, workers: Workers) -> Iterator[bytes]:
    # 128 MiB is the longest window that dpkg accepts. zstd gives the same bytes for any number of threads above 0.
    parameters = zstandard.ZstdCompressionParameters(
        compression_level=9, window_log=27, enable_ldm=True, write_checksum=1, threads=workers.jobs
    )
    total, done = total_size(tar), 0
    encoder = zstandard.ZstdCompressor(compression_params=parameters).compressobj(total)
    for window in windows_of(tar):
        workers.progress("Compressing", done, total)
        done += len(window)
        yield encoder.compress(window)
    yield encoder.flush()


def _archive(package: Package, parts: dict[str, list[Span]]) -> Iterator[bytes]:
    mtime = max(member.mtime for member in in_archive_order(package.members.values()))
    yield archive.MAGIC
    for name, spans in parts.items():
        size = total_size(spans)
        if size > _LARGEST_MEMBER:
            raise BadInputError(package.name, f"{name} is too large for a .deb", "compress it, or use --by target")
        yield archive.member_header(name, size, mtime)
        yield from windows_of(spans)
        yield b"\n" * (size % 2)
