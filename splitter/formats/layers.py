"""Tar archives that are laid over each other: the tree that they make, and how each must change when that does.

No name from an archive reaches the file system. Links are followed within the tree, as if it were the root.
"""

import copy
import posixpath
import tarfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace

from splitter.base import limits, tar
from splitter.base.errors import BadInputError
from splitter.base.span import Span, align_up
from splitter.tree import FIXED_TIME, MOST_LINKS, FileTree, Member, MemberType, Owner, new_directory

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_TYPES = {each.value: each for each in MemberType}
END = bytes(2 * tarfile.BLOCKSIZE)


@dataclass(eq=False)
class TarEntry:
    """One header of one layer."""

    layer: int
    info: tarfile.TarInfo
    # Where it lands, with the links in its directories followed.
    path: str = ""
    # For a file or a hard link: the entry that has the bytes. For a hard link also the entry that it names.
    file: "TarEntry | None" = None
    target: "TarEntry | None" = None
    # A lower layer has something at its path, which would show if it were left out.
    covers: bool = False


@dataclass(eq=False)
class _Node:
    entry: TarEntry | None
    # The last layer that has put something at it or below it.
    layer: int
    children: dict[str, "_Node"] | None = None


@dataclass
class LayerEdit:
    """What changes in one layer. Any other entry keeps its bytes."""

    # New bytes. A hard link that gets some becomes a file.
    contents: dict[TarEntry, Span] = field(default_factory=dict)
    dropped: set[TarEntry] = field(default_factory=set)
    # Hard links whose first name goes, with the entry that they name instead.
    relinked: dict[TarEntry, TarEntry] = field(default_factory=dict)


class LayerStack:
    """With `is_image`, whiteouts count, and a layer need not have its end marker."""

    def __init__(self, origin: str, is_image: bool) -> None:
        self._origin, self._is_image = origin, is_image
        self._top = _Node(None, -1, {})
        self.plain: list[Span] = []
        self.entries: list[list[TarEntry]] = []

    def add(self, plain: Span) -> None:
        """Lays a tar over those before it."""
        number, entries = len(self.plain), list[TarEntry]()
        self.plain.append(plain)
        self.entries.append(entries)
        for info in tar.headers(plain, needs_end=not self._is_image):
            limits.MEMBERS.check(len(entries), plain.name)
            limits.PATH_LENGTH.check(len(info.name), plain.name)
            entries.append(entry := TarEntry(number, info))
            self._apply(entry)

    def _apply(self, entry: TarEntry) -> None:
        info, number = entry.info, entry.layer
        above, name = posixpath.split(posixpath.normpath(f"/{info.name}"))
        is_whiteout = self._is_image and name.startswith(_WHITEOUT)
        found = self._directory(above, None if is_whiteout else number)
        if not found or not name:
            return
        directory, children = found
        if is_whiteout:
            _remove_lower(children, list(children) if name == _OPAQUE else [name.removeprefix(_WHITEOUT)], number)
            return
        entry.path, old = posixpath.join(directory, name), children.get(name)
        if info.islnk():
            entry.target = self._entry_at(info.linkname)
            if not entry.target or entry.target.info.isdir():
                raise self.plain[number].error(f"{info.name} is a hard link to {info.linkname}, which is not there")
            entry.file = entry.target.file or entry.target
        elif info.isreg():
            entry.file = entry
        if old:
            entry.covers = not old.entry or old.children is not None or old.entry.layer < number or old.entry.covers
        kept = old.children if old and old.children is not None else {}
        children[name] = _Node(entry, number, kept if info.isdir() else None)

    def _directory(self, path: str, making: int | None) -> tuple[str, dict[str, _Node]] | None:
        """The real path of a directory, and what it holds. The layer `making` makes the ones that are missing."""
        pending, trail, hops = path.split("/")[::-1], [("", self._top)], 0
        while pending:
            name, children = pending.pop(), trail[-1][1].children
            assert children is not None
            if name in ("", ".", ".."):
                del trail[max(len(trail) - (name == ".."), 1) :]
                continue
            if name not in children and making is not None:
                children[name] = _Node(None, making, {})
            node = children.get(name)
            if node and node.children is not None:
                trail.append((name, node))
            elif node and node.entry and (link := (node.entry.file or node.entry).info).issym() and hops < MOST_LINKS:
                hops += 1
                pending += link.linkname.split("/")[::-1]
                del trail[1 if link.linkname.startswith("/") else len(trail) :]
            elif making is None:
                return None
            else:
                raise self.plain[making].error(f"it has a file below {path}, which is not a directory")
        limits.DIRECTORY_DEPTH.check(len(trail), self._origin)
        for _, node in trail:
            node.layer = node.layer if making is None else making
        assert trail[-1][1].children is not None
        return "/".join(name for name, _ in trail[1:]), trail[-1][1].children

    def _entry_at(self, path: str) -> TarEntry | None:
        above, name = posixpath.split(posixpath.normpath(f"/{path}"))
        found = self._directory(above, None)
        return found[1][name].entry if found and name in found[1] else None

    def visible(self) -> dict[str, TarEntry | None]:
        """By path, each directory before what it holds. A directory that is only implied has no entry."""
        found: dict[str, TarEntry | None] = {}
        pending = [("", self._top)]
        while pending:
            path, node = pending.pop()
            found[path] = node.entry
            pending += sorted(
                ((posixpath.join(path, n), c) for n, c in (node.children or {}).items()),
                reverse=True,
                key=lambda pair: pair[0],
            )
        return found

    def tree(self) -> FileTree:
        """What a container would see."""
        tree, first_names = FileTree(self._origin), dict[TarEntry, str]()
        for path, entry in self.visible().items():
            if not entry:
                tree.members[path] = new_directory(path, FIXED_TIME)
            elif (member := self.member(entry.file or entry, path)).content and entry.file:
                first = first_names.setdefault(entry.file, path)
                tree.members[path] = member if first == path else replace(member, link=first)
            else:
                tree.members[path] = member
        return tree

    def member(self, entry: TarEntry, path: str) -> Member:
        info = entry.info
        if info.issparse():
            raise self.plain[entry.layer].unread(
                f"{info.name} is stored as a sparse file, which archsplit does not read"
            )
        content = self.plain[entry.layer].part(info.offset_data, info.size, info.name) if info.isreg() else None
        return Member(
            path,
            MemberType.FILE if content else _TYPES.get(info.type, MemberType.FIFO),
            info.mode & 0o7777,
            int(info.mtime),
            Owner(info.uid, info.gid, info.uname, info.gname),
            content and content.named(f"{self._origin}: {path}"),
            info.linkname if info.issym() else "",
            (info.devmajor, info.devminor),
            capabilities=info.pax_headers.get("SCHILY.xattr.security.capability", "").encode(errors="surrogateescape"),
        )

    def hidden_files(self) -> list[TarEntry]:
        """Those that are downloaded, and that no container sees under any name."""
        seen = {entry.file for entry in self.visible().values() if entry}
        return [entry for own in self.entries for entry in own if entry.file is entry and entry not in seen]

    def edits(self, contents: Mapping[str, Span], removed: Collection[str]) -> dict[int, LayerEdit]:
        """What must change in each layer, so that files of the tree have those contents and those paths are gone."""
        visible, edits = self.visible(), defaultdict[int, LayerEdit](LayerEdit)
        for path, content in contents.items():
            if (entry := visible[path]) and entry.file:
                edits[entry.file.layer].contents[entry.file] = content
        gone = {entry for path in removed if (entry := visible[path])}
        kept_files = {entry.file for entry in visible.values() if entry and entry not in gone}
        for own in self.entries:
            first_names: dict[TarEntry, TarEntry] = {}
            for entry in own:
                if entry.path in removed and (last := visible[entry.path]) and last.layer == entry.layer:
                    gone.add(entry)
                    edits[entry.layer].dropped.add(entry)
                elif entry.file and entry.target in gone:
                    self._relink(entry, entry.file, entry.file in kept_files, first_names, edits)
                    if visible.get(entry.path) is entry:
                        first_names.setdefault(entry.file, entry)
        return dict(edits)

    def _relink(
        self,
        link: TarEntry,
        file: TarEntry,
        is_kept: bool,
        first_names: Mapping[TarEntry, TarEntry],
        edits: Mapping[int, LayerEdit],
    ) -> None:
        """For a hard link whose target goes."""
        if file in first_names:
            edits[link.layer].relinked[link] = first_names[file]
        else:
            content = edits[file.layer].contents.get(file) if file.layer in edits else None
            own = content or self.member(file, link.path).content
            edits[link.layer].contents[link] = own if own and is_kept else Span.of_bytes(b"")

    def edited(self, number: int, edit: LayerEdit, plain: Span) -> Iterator[bytes]:
        """The layer's tar after the edit. `plain` has its old bytes."""
        entries, whited_out = self.entries[number], set[str]()
        ends = [entry.info.offset for entry in entries[1:]]
        ends += (each.info.offset_data + (each.info.size if each.info.isreg() else 0) for each in entries[-1:])
        # A global header may come before the first entry.
        yield from plain.part(0, entries[0].info.offset if entries else 0).windows()
        for entry, end in zip(entries, ends, strict=True):
            if entry in edit.dropped:
                if entry.covers and self._is_image and entry.path not in whited_out:
                    whited_out.add(entry.path)
                    directory, name = posixpath.split(entry.path)
                    yield from encoded(tarfile.TarInfo(posixpath.join(directory, _WHITEOUT + name)), None)
            elif entry in edit.contents:
                yield from encoded(renamed((entry.file or entry).info, entry.info.name), edit.contents[entry])
            elif entry in edit.relinked:
                yield from encoded(renamed(entry.info, entry.info.name, edit.relinked[entry].info.name), None)
            else:
                yield from plain.part(entry.info.offset, end - entry.info.offset).windows()
                yield bytes(-end % tarfile.BLOCKSIZE)
        # Another archive may follow the end marker, as `tar --ignore-zeros` reads it.
        yield from [END] if self._is_image else plain.after(align_up(ends[-1], tarfile.BLOCKSIZE)).windows()


def _remove_lower(children: dict[str, _Node], names: Sequence[str], layer: int) -> None:
    """A whiteout leaves what its own layer has put there."""
    for name in (name for name in names if name in children):
        node = children[name]
        if node.layer != layer:
            del children[name]
        elif node.children:
            _remove_lower(node.children, list(node.children), layer)


def renamed(info: tarfile.TarInfo, name: str, link: str | None = None) -> tarfile.TarInfo:
    """A copy with its owner, mode, times and extended attributes."""
    new = copy.copy(info)
    new.name, new.linkname = name, info.linkname if link is None else link
    new.pax_headers = {key: value for key, value in info.pax_headers.items() if key not in ("path", "linkpath", "size")}
    return new


def encoded(info: tarfile.TarInfo, content: Span | None) -> Iterator[bytes]:
    info.size = content.size if content else 0
    try:
        yield info.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")
    except ValueError as error:
        raise BadInputError(info.name, f"its tar header cannot be written: {error}") from error
    yield from content.windows() if content else ()
    yield bytes(align_up(info.size, tarfile.BLOCKSIZE) - info.size)


def new_tar(members: Sequence[Member], models: Mapping[str, TarEntry | None]) -> Iterator[bytes]:
    """A tar of those members. One whose path is among `models` keeps that entry's attributes."""
    for member in members:
        if model := models.get(member.path):
            info = renamed((model.file or model).info, member.path)
        else:
            info = tarfile.TarInfo(member.path)
            info.type, info.mode, info.mtime, info.linkname = member.type.value, member.mode, member.mtime, member.link
            info.uid, info.gid, info.uname, info.gname = astuple(member.owner)
        if member.content and member.link:
            info.type, info.linkname = tarfile.LNKTYPE, member.link
        yield from encoded(info, None if member.link else member.content)
    yield END
