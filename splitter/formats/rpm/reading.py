"""Reading an .rpm file. File contents go to scratch space, because the payload can only be read once through."""

import hashlib
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from splitter.base import limits, xz
from splitter.base.checksum import watched
from splitter.base.session import Session
from splitter.base.span import Span, align_up
from splitter.base.stream import Stream, codec_of, decompress
from splitter.formats.rpm import cpio
from splitter.formats.rpm.dependencies import DependencyKind, dependencies_of
from splitter.formats.rpm.file_list import FileAttributes, FileRow, digest_algorithm, file_rows
from splitter.formats.rpm.header import RpmHeader, header_at, parse_header
from splitter.formats.rpm.label import labelled
from splitter.formats.rpm.names import MAGIC
from splitter.formats.rpm.tags import SignatureTag, Tag
from splitter.package import Package
from splitter.tree import FILE_TYPES, FileTree, Member, MemberType, Owner, safe_path

_LEAD_SIZE = 96
# The key in a package's `metadata` that says what was signed: the package, or its files as well.
SIGNED = "signed"
_SIGNATURES = (SignatureTag.DSA, SignatureTag.RSA, SignatureTag.OPENPGP, SignatureTag.PGP, SignatureTag.GPG)
_FILE_SIGNATURES = (SignatureTag.FILE_SIGNATURES, SignatureTag.VERITY_SIGNATURES)


class RpmFile:
    """A package of which only the two headers have been read."""

    def __init__(self, span: Span) -> None:
        if span.head(len(MAGIC)) != MAGIC:
            raise span.error("it is not an RPM package", "its download may have failed")
        self._span, first = span, header_at(span, _LEAD_SIZE)
        self._main = header_at(span, align_up(first.end - span.offset, 8))
        self._signature, stored = parse_header(first.read(), span.name), self._main.read()
        for tag in (SignatureTag.SHA256, SignatureTag.SHA1):
            if self._signature.string(tag) not in (
                "",
                hashlib.new(tag.name, stored, usedforsecurity=False).hexdigest(),
            ):
                raise span.error("damaged RPM: its header does not match its digest")
        self.header = parse_header(stored, span.name)
        self._payload = span.after(self._main.end - span.offset)

    def label(self) -> Package:
        has_signed_files = any(tag in self._signature for tag in _FILE_SIGNATURES) or Tag.FILE_SIGNATURES in self.header
        is_signed = any(tag in self._signature for tag in _SIGNATURES)
        signed = "signature and those of its files" if has_signed_files else "signature" * is_signed
        return replace(labelled(FileTree(self._span.name), self.header), metadata={SIGNED: signed} if signed else {})

    def read(self, session: Session) -> Package:
        package, rows = self.label(), file_rows(self.header)
        limits.PACKAGE_SIZE.check(sum({row.inode: row.size for row in rows if row.inode}.values()), self._span.name)
        self._require_whole()
        contents, first_names = self._unpack(rows, session), dict[object, str]()
        for row in (row for row in rows if not row.is_ghost):
            member = self._member(row)
            if row.inode:
                content, digest = contents.get(row.inode, (Span.of_bytes(b"", row.name), row.digest))
                if content.size != row.size or row.digest.lower() not in ("", digest.lower()):
                    raise self._span.error(f"damaged RPM: {row.name} does not match its size or digest")
                first = first_names.setdefault(row.inode, member.path)
                member = replace(member, content=content, link="" if first == member.path else first)
            package.tree.add(member)
        return replace(package, download_size=self._span.size, archive=self._span)

    def _require_whole(self) -> None:
        """Before anything is unpacked."""
        signed_size = self._signature.number(SignatureTag.LONG_SIZE) or self._signature.number(SignatureTag.SIZE) or 0
        lacking = (self.header.number(Tag.PAYLOAD_SIZE) or signed_size - self._main.size) - self._payload.size
        if lacking > 0:
            raise self._span.error(f"truncated RPM: its last {lacking:,} bytes are missing")
        if (kind := self.header.string(Tag.PAYLOAD_FORMAT)) not in ("", "cpio"):
            raise self._span.unread(f"its payload is in the format '{kind}'", "give the whole package, and no delta")
        if any(
            each.name == "rpmlib(PayloadAlignment)" for each in dependencies_of(self.header, DependencyKind.REQUIRES)
        ):
            raise self._span.unread("its payload is aligned, which archsplit does not read")

    @contextmanager
    def _stream(self, session: Session) -> Iterator[Stream]:
        payload = self._payload
        codec = "lzma" if self.header.string(Tag.PAYLOAD_COMPRESSOR) == "lzma" else codec_of(payload.head(8))
        if codec == "xz":
            with closing(xz.plain_chunks(payload, session.scratch, session.workers)) as chunks:
                yield Stream(chunks, payload.name)
        else:
            yield Stream(decompress(payload, codec) if codec else payload.windows(), payload.name)

    def _unpack(self, rows: Sequence[FileRow], session: Session) -> dict[object, tuple[Span, str]]:
        """Each file's bytes and their digest, by inode."""
        algorithm, contents = digest_algorithm(self.header), {}
        with self._stream(session) as stream:
            for row, chunks in cpio.contents_in(stream, rows):
                state = hashlib.new(algorithm, usedforsecurity=False)
                content = session.scratch.store(
                    watched(chunks, state.update), f"{self._span.name}: {row.name.lstrip('/')}"
                )
                contents[row.inode] = content, state.hexdigest()
        return contents

    def _member(self, row: FileRow) -> Member:
        path, type = safe_path(row.name.lstrip("/"), self._span.name), FILE_TYPES.get(stat.S_IFMT(row.mode))
        if not type or (type is MemberType.SYMLINK and not row.link) or not (path or type is MemberType.DIRECTORY):
            raise self._span.error(f"{row.name} is of a kind that packages cannot hold")
        return Member(
            path,
            type,
            stat.S_IMODE(row.mode),
            row.mtime,
            Owner(0, 0, row.user, row.group),
            link=row.link if type is MemberType.SYMLINK else "",
            device=divmod(row.device & 0xFFFF, 256),
            attributes=row.attributes,
        )


def attributes_of(member: Member) -> FileAttributes:
    return member.attributes if isinstance(member.attributes, FileAttributes) else FileAttributes()


def ghosts_in(header: RpmHeader) -> Sequence[FileRow]:
    """They are in no payload and so in no tree, and pass from header to header."""
    return [row for row in file_rows(header) if row.is_ghost]


def restored(tree: FileTree, header: RpmHeader) -> Package:
    """The package of a tree that has lost what only the header says."""
    own = {
        safe_path(row.name.lstrip("/"), tree.origin): row.attributes for row in file_rows(header) if not row.is_ghost
    }
    members = {
        path: replace(m, attributes=own.get(path), is_implied=path not in own) for path, m in tree.members.items()
    }
    return labelled(FileTree(tree.origin, members), header)
