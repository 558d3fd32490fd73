"""Between a FileTree and a directory."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.files import concatenate
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.tree import FileTree, Member, MemberType, Owner, in_archive_order, safe_path

_TYPES = {
    stat.S_IFREG: MemberType.FILE,
    stat.S_IFDIR: MemberType.DIRECTORY,
    stat.S_IFLNK: MemberType.SYMLINK,
    stat.S_IFIFO: MemberType.FIFO,
    stat.S_IFCHR: MemberType.CHARACTER_DEVICE,
    stat.S_IFBLK: MemberType.BLOCK_DEVICE,
}
_FILE_TYPE_BITS = {member_type: bits for bits, member_type in _TYPES.items()}


def read_directory(root: Path, without: str | None = None) -> FileTree:
    """`without` is a name at the top to pass over. The files' contents are not read."""
    tree = FileTree(str(root))
    top = root.stat()
    first_names: dict[tuple[int, int], str] = {}
    pending = [""]
    while pending:
        path = safe_path(pending.pop(), str(root))
        status = (root / path).lstat() if path else top
        member_type = _TYPES.get(stat.S_IFMT(status.st_mode))
        if not member_type:
            raise BadInputError(str(root / path), "a package cannot hold a socket")
        content, link = None, ""
        if member_type is MemberType.DIRECTORY:
            names = (name for name in os.listdir(root / path) if path or name != without)
            pending += sorted((os.path.join(path, name) for name in names), key=os.fsencode, reverse=True)
        elif member_type is MemberType.SYMLINK:
            link = os.readlink(root / path)
        elif member_type is MemberType.FILE:
            content = Span(root / path, 0, status.st_size, str(root / path))
            first = first_names.setdefault((status.st_dev, status.st_ino), path)
            link = "" if first == path else first
        # The top directory's mode says nothing about /, and is often mktemp's 0700.
        mode = stat.S_IMODE(status.st_mode) if path else 0o755
        device = (os.major(status.st_rdev), os.minor(status.st_rdev))
        tree.add(
            Member(path, member_type, mode, max(int(status.st_mtime), 0), _owner(status, top), content, link, device)
        )
    return tree


def _owner(status: os.stat_result, top: os.stat_result) -> Owner:
    """Whoever built the tree stands for root. Other owners keep their numbers; names would be this machine's."""
    uid = 0 if status.st_uid == top.st_uid else status.st_uid
    gid = 0 if status.st_gid == top.st_gid else status.st_gid
    return Owner(uid, gid, "" if uid else "root", "" if gid else "root")


def write_directories(trees: Sequence[tuple[FileTree, Path]], session: Session) -> None:
    """Scratch files are moved into place, so the trees cannot be read afterwards."""
    placed = [(member, root) for tree, root in trees for member in in_archive_order(tree.members.values())]
    copies: list[tuple[Span, Path]] = []
    moves: dict[Path, Path] = {}
    for member, root in placed:
        if member.type is MemberType.DIRECTORY:
            (root / member.path).mkdir(exist_ok=not member.path)
        elif member.content and not member.link:
            own = session.scratch.file_of(member.content)
            if own and own not in moves:
                moves[own] = root / member.path
            else:
                copies.append((member.content, root / member.path))
    session.workers.map(
        "Writing files", lambda copy: concatenate(copy[1], [copy[0]]), copies, lambda copy: copy[0].size
    )
    for source, destination in moves.items():
        source.rename(destination)
    for member, root in placed:
        _create_link_or_node(member, root)
    # Children first: a directory may be read-only, and filling it changes its time.
    for member, root in reversed(placed):
        _set_metadata(member, root / member.path)


def _create_link_or_node(member: Member, root: Path) -> None:
    path = root / member.path
    if member.type is MemberType.SYMLINK:
        path.symlink_to(member.link)
    elif member.link:
        path.hardlink_to(root / member.link)
    elif member.type not in (MemberType.FILE, MemberType.DIRECTORY):
        os.mknod(path, _FILE_TYPE_BITS[member.type] | 0o600, os.makedev(*member.device))


def _set_metadata(member: Member, path: Path) -> None:
    if os.geteuid() == 0 and (member.owner.uid or member.owner.gid):
        os.chown(path, member.owner.uid, member.owner.gid, follow_symlinks=False)
    if member.type is not MemberType.SYMLINK:
        path.chmod(member.mode)
    os.utime(path, (member.mtime, member.mtime), follow_symlinks=False)
