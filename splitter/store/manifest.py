"""The manifest: what a package held before it was split, and where each part went. See docs/formats.md."""

import base64
import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from typing import Any

from splitter.base.document import DocumentFormat
from splitter.base.span import Span
from splitter.store.layout import Layout, layout_of
from splitter.store.linked_data import LinkedData
from splitter.tree import FileTree, Member, MemberType, Owner, safe_path

MANIFEST = DocumentFormat("manifest", b"ASPLMANI", 2)
# `join` makes a directory of the name.
PACKAGE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9+._-]{0,150}")
_NO_CONTENT = Span.of_bytes(b"")


@dataclass(frozen=True)
class FamilyRow:
    name: str
    package: str
    gpus: list[str]
    # The packs and data files in the family's package.
    paths: list[str]


@dataclass(frozen=True)
class Manifest:
    name: str
    # Its files are empty here.
    original: FileTree
    metadata_files: Mapping[str, Member]
    # Of each file as it was shipped, by the first of its names.
    checksums: Mapping[str, str]
    # The files that were hollowed, and the pack directory of each.
    pack_directories: Mapping[str, str]
    families: list[FamilyRow]
    # The GPUs of each data file, whether it moved or not.
    data_files: Mapping[str, list[str]]
    # The original's, in bytes.
    installed_size: int
    download_size: int | None
    # Made from several builds, so there is no original to give back.
    merged: bool
    # Directories whose contents are not listed, because the build could still change them.
    unrecorded: tuple[str, ...]
    linked_data: LinkedData
    # None where the manifest's own path implies it.
    layout: Layout | None = None

    @property
    def file_paths(self) -> list[str]:
        """Those of all its parts' files and links."""
        own = [path for path, member in self.original.members.items() if member.type is not MemberType.DIRECTORY]
        return [*own, *self.linked_data.values(), *(path for row in self.families for path in row.paths)]

    def encode(self) -> bytes:
        control_files = [
            {**_encode_member(member), "content": base64.b64encode(member.content.read()).decode()}
            for _, member in sorted(self.metadata_files.items())
            if member.content
        ]
        fields = {
            "name": self.name,
            "members": [_encode_member(member) for member in self.original.members.values()],
            "control_files": control_files,
            "checksums": dict(sorted(self.checksums.items())),
            "pack_directories": self.pack_directories,
            "families": [vars(family) for family in self.families],
            "data_files": self.data_files,
            "installed_size": self.installed_size,
            "merged": self.merged,
            "unrecorded": self.unrecorded,
            "download_size": self.download_size,
            **({"layout": vars(self.layout)} if self.layout else {}),
        }
        if self.linked_data:
            return b"".join(MANIFEST.encode({**fields, "linked_data": self.linked_data}, version=2))
        return b"".join(MANIFEST.encode(fields))


def read_manifest(span: Span) -> Manifest:
    """Raises if it is damaged or of an unknown version, or if a path in it could lead outside."""
    with MANIFEST.reading(span) as (fields, tail):
        tail.read(1)  # Reaching the end is what checks the stream's checksum.
        original = FileTree(span.name)
        metadata_files = {}
        if not PACKAGE_NAME.fullmatch(fields["name"]):
            raise span.error(f"'{fields['name']}' is not a valid package name")
        for row in fields["members"]:
            member = _decode_member(row, span.name)
            first = original.members.get(member.inode, member)
            if member.content and (first.inode != first.path or member.inode not in fields["checksums"]):
                raise ValueError(f"no checksum for {member.path}")
            original.add(member)
        for row in fields["control_files"]:
            member = _decode_member(row, span.name)
            if not member.content or member.link or not member.path:
                raise ValueError(f"bad control file {member.path}")
            metadata_files[member.path] = replace(member, content=Span.of_bytes(base64.b64decode(row["content"])))
        return Manifest(
            fields["name"],
            original,
            metadata_files,
            dict(fields["checksums"]),
            dict(fields["pack_directories"]),
            [FamilyRow(**row) for row in fields["families"]],
            dict(fields["data_files"]),
            int(fields["installed_size"]),
            fields["download_size"] and int(fields["download_size"]),
            bool(fields["merged"]),
            tuple(map(str, fields.get("unrecorded", ()))),
            {path: safe_path(stored, span.name) for path, stored in fields.get("linked_data", {}).items()},
            layout_of(fields["layout"]) if "layout" in fields else None,
        )


def _encode_member(member: Member) -> dict[str, Any]:
    return {
        "path": member.path,
        "type": member.type.name.lower(),
        "mode": member.mode,
        "mtime": member.mtime,
        "owner": astuple(member.owner),
        "link": member.link,
        "device": member.device,
    }


def _decode_member(row: Any, origin: str) -> Member:
    member_type = MemberType[row["type"].upper()]
    uid, gid, user, group = row["owner"]
    major, minor = row["device"]
    is_file = member_type is MemberType.FILE
    return Member(
        safe_path(row["path"], origin),
        member_type,
        int(row["mode"]) & 0o7777,
        int(row["mtime"]),
        Owner(int(uid), int(gid), str(user), str(group)),
        _NO_CONTENT if is_file else None,
        safe_path(row["link"], origin) if is_file else str(row["link"]) if member_type is MemberType.SYMLINK else "",
        (int(major), int(minor)),
    )
