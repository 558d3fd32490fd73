"""Writing .rpm files, with no need for root or rpm. All that a header says of its files is made anew."""

import stat
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from splitter.base.checksum import hex_digest
from splitter.base.choices import Compression
from splitter.base.errors import BadInputError
from splitter.base.files import concatenate
from splitter.base.session import Session
from splitter.base.span import Span, total_size
from splitter.base.text import as_bytes
from splitter.formats.payloads import Payload, compress_payloads
from splitter.formats.rpm import cpio, label
from splitter.formats.rpm.dependencies import Dependency, DependencyKind, dependencies_of, feature, replacing
from splitter.formats.rpm.file_list import LARGEST_SHORT, FileRow, digest_algorithm, file_tags, in_header_order
from splitter.formats.rpm.header import RpmHeader, TagValue, ValueType, of_binary, of_numbers, of_string, of_strings
from splitter.formats.rpm.names import MAGIC
from splitter.formats.rpm.reading import attributes_of, ghosts_in
from splitter.formats.rpm.tags import DERIVED_TAGS, SHA256, SignatureTag, Tag
from splitter.package import Package
from splitter.store.layout import is_own
from splitter.tree import TYPE_BITS, Member, MemberType, in_archive_order

_LEAD = struct.Struct(">4sBBHH66sHH16x")
# rpmsign puts a signature there without copying the payload.
_RESERVED_SIZE = 4128
# Each with its level, which rpm only records, and what rpm needs in order to read it.
_CODECS = {
    Compression.XZ: ("6", feature("PayloadIsXz", "5.2-1")),
    Compression.ZSTD: ("9", feature("PayloadIsZstd", "5.4.18-1")),
}
# The tags of the compressed and of the plain payload's digest. All but the first are only in rpm 6's format.
_PAYLOAD_DIGESTS = {
    "sha256": (Tag.PAYLOAD_SHA256, Tag.PAYLOAD_SHA256_ALT),
    "sha512": (Tag.PAYLOAD_SHA512, Tag.PAYLOAD_SHA512_ALT),
    "sha3_256": (Tag.PAYLOAD_SHA3_256, Tag.PAYLOAD_SHA3_256_ALT),
}


@dataclass(frozen=True)
class _Draft:
    """A package whose payload is not yet compressed."""

    header: RpmHeader
    archive: Payload
    compression: Compression


def write_rpms(packages: Mapping[Path, Package], session: Session) -> None:
    drafts = [_draft(package, session) for package in packages.values()]
    payloads = compress_payloads(
        [(each.archive, each.compression) for each in drafts], session.scratch, session.workers
    )

    def write(job: tuple[Path, _Draft, Payload]) -> None:
        path, draft, payload = job
        header = draft.header.updated(_payload_tags(draft, payload))
        stored = header.encode(Tag.IMMUTABLE)
        start = _lead(header) + _signature(header, stored, payload, total_size(draft.archive))
        concatenate(path, [Span.of_bytes(start + bytes(-len(start) % 8) + stored), *payload])

    jobs = zip(packages, drafts, payloads, strict=True)
    session.workers.map("Writing packages", write, jobs, lambda job: total_size(job[1].archive))


def _is_version_6(header: RpmHeader) -> bool:
    return (header.number(Tag.RPM_FORMAT) or 0) >= 6


def _draft(package: Package, session: Session) -> _Draft:
    model = label.header_of(package)
    if package.architecture == label.SOURCE_ARCHITECTURE:
        raise BadInputError(package.origin, "a source package is not rewritten", "give the packages that it builds")
    algorithm, members = digest_algorithm(model), _owned(package)
    contents: dict[object, Span] = {member.inode: member.content for member in members if member.content}
    found = session.workers.map(
        "Hashing", lambda file: hex_digest(algorithm, [file]), contents.values(), lambda f: f.size
    )
    digests = dict(zip(contents, found, strict=True))
    rows = {row.name: row for row in (*ghosts_in(model), *(_row(member, digests) for member in members))}
    ordered = in_header_order(rows.values())

    is_large = _is_version_6(model) or any(row.size >= LARGEST_SHORT for row in ordered)
    compression = package.compression or _compression_of(model)
    header = model.without(DERIVED_TAGS - {Tag.FILE_DIGEST_ALGO})
    header = replacing(header, DependencyKind.REQUIRES, _requirements(header, compression, is_large))
    size = total_size(contents.values()) + sum(row.size for row in ordered if stat.S_ISLNK(row.mode))
    is_long = _is_version_6(model) or size >= LARGEST_SHORT
    tag, type = (Tag.LONG_SIZE, ValueType.INT64) if is_long else (Tag.SIZE, ValueType.INT32)
    header = header.updated({**file_tags(ordered, header, is_large), tag: of_numbers([size], type)})
    return _Draft(header, cpio.archive_of(ordered, contents, is_large), compression)


def _owned(package: Package) -> list[Member]:
    """A package owns archsplit's directories, so that they go with it, and no others that it did not own before."""
    return in_archive_order(m for m in package.tree.members.values() if not m.is_implied or is_own(m.path))


def _row(member: Member, digests: Mapping[object, str]) -> FileRow:
    link = member.link if member.type is MemberType.SYMLINK else ""
    return FileRow(
        name=f"/{member.path}",
        mode=TYPE_BITS[member.type] | member.mode,
        size=member.content.size if member.content else len(as_bytes(link)),
        mtime=min(member.mtime, LARGEST_SHORT),
        device=member.device[0] << 8 | member.device[1],
        digest=digests[member.inode] if member.content else "",
        link=link,
        user=member.owner.user,
        group=member.owner.group,
        inode=member.inode if member.content else None,
        attributes=attributes_of(member),
    )


def _compression_of(model: RpmHeader) -> Compression:
    """The rpm of an older distribution cannot read zstd, and every one that knows rich dependencies reads xz."""
    return Compression.ZSTD if model.string(Tag.PAYLOAD_COMPRESSOR) == "zstd" else Compression.XZ


def _requirements(header: RpmHeader, compression: Compression, is_large: bool) -> Iterable[Dependency]:
    """The header's own, with what rpm needs in order to read the package as it is now."""
    kept = [each for each in dependencies_of(header, DependencyKind.REQUIRES) if "(PayloadIs" not in each.name]
    needed = [_CODECS[compression][1]] if compression in _CODECS else []
    needed += [feature("LargeFiles", "4.12.0-1")] * is_large
    if not _is_version_6(header):
        needed += [feature("CompressedFileNames", "3.0.4-1"), feature("PayloadFilesHavePrefix", "4.0-1")]
        needed += [feature("FileDigests", "4.6.0-1")] * (digest_algorithm(header) != "md5")
    if any(each.name.startswith("(") for kind in DependencyKind for each in dependencies_of(header, kind)):
        needed.append(feature("RichDependencies", "4.12.0-1"))
    names = {each.name for each in kept}
    return [*kept, *(each for each in needed if each.name not in names)]


def _payload_tags(draft: _Draft, payload: Payload) -> dict[int, TagValue]:
    level = _CODECS[draft.compression][0] if draft.compression in _CODECS else ""
    tags: dict[int, TagValue] = {Tag.PAYLOAD_FORMAT: of_string("cpio"), Tag.PAYLOAD_FLAGS: of_string(level)}
    tags |= {Tag.PAYLOAD_COMPRESSOR: of_string(draft.compression)} if level else {}
    forms = payload, draft.archive
    for tag, spans in zip(_PAYLOAD_DIGESTS["sha256"], forms, strict=True):
        tags[tag] = of_strings([hex_digest("sha256", spans)])
    if not _is_version_6(draft.header):
        return tags | {Tag.PAYLOAD_SHA256_ALGO: of_numbers([SHA256])}
    for algorithm, own in list(_PAYLOAD_DIGESTS.items())[1:]:
        tags |= {tag: of_string(hex_digest(algorithm, spans)) for tag, spans in zip(own, forms, strict=True)}
    sizes = zip((Tag.PAYLOAD_SIZE, Tag.PAYLOAD_SIZE_ALT), map(total_size, forms), strict=True)
    return tags | {tag: of_numbers([size], ValueType.INT64) for tag, size in sizes}


def _lead(header: RpmHeader) -> bytes:
    """Only file(1) still reads it."""
    name = as_bytes(f"{header.string(Tag.NAME)}-{label.evr(header)}")[:65]
    major, system = (4, 0) if _is_version_6(header) else (3, 1)
    return _LEAD.pack(MAGIC, major, 0, 0, system, name, system, 5)


def _signature(header: RpmHeader, stored: bytes, payload: Payload, plain_size: int) -> bytes:
    """It has digests and sizes, and room for a signature."""
    own, reserved = [Span.of_bytes(stored)], of_binary(bytes(_RESERVED_SIZE))
    tags: dict[int, TagValue] = {SignatureTag.SHA256: of_string(hex_digest("sha256", own))}
    if _is_version_6(header):
        tags |= {SignatureTag.SHA3_256: of_string(hex_digest("sha3_256", own)), SignatureTag.RESERVED: reserved}
        return RpmHeader(tags, header.origin).encode(SignatureTag.REGION)
    sizes = len(stored) + total_size(payload), plain_size
    if max(sizes) < LARGEST_SHORT:
        tags |= {SignatureTag.SIZE: of_numbers(sizes[:1]), SignatureTag.PAYLOAD_SIZE: of_numbers(sizes[1:])}
    else:
        tags[SignatureTag.LONG_SIZE] = of_numbers(sizes[:1], ValueType.INT64)
        tags[SignatureTag.LONG_ARCHIVE_SIZE] = of_numbers(sizes[1:], ValueType.INT64)
    tags[SignatureTag.SHA1] = of_string(hex_digest("sha1", own))
    tags[SignatureTag.MD5] = of_binary(bytes.fromhex(hex_digest("md5", [*own, *payload])))
    return RpmHeader({**tags, SignatureTag.RESERVED_SPACE: reserved}, header.origin).encode(SignatureTag.REGION)
