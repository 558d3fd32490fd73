"""Between a FileTree and a directory."""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.files import concatenate
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.tree import (
    FILE_TYPES,
    SET_ID,
    TYPE_BITS,
    FileTree,
    Member,
    MemberType,
    Owner,
    in_archive_order,
    safe_path,
)

_CAPABILITIES = "security.capability"


def read_directory(
    root: Path, without: Callable[[str], bool] = lambda path: False, only: str | None = None
) -> FileTree:
    """All below `root`, or `only` one file in it, but for the paths that `without` accepts. No content is read."""
    tree = FileTree(str(root))
    top = root.stat()
    first_names: dict[tuple[int, int], str] = {}
    pending = [""]
    while pending:
        path = safe_path(pending.pop(), str(root))
        status = (root / path).lstat() if path else top
        member = _member(root / path, path, status, top)
        if member.type is MemberType.DIRECTORY:
            children = (os.path.join(path, name) for name in ([only] if only else os.listdir(root / path)))
            pending += sorted((child for child in children if not without(child)), key=os.fsencode, reverse=True)
        elif member.content and (first := first_names.setdefault((status.st_dev, status.st_ino), path)) != path:
            member = replace(member, link=first)
        # The top directory's mode says nothing about /, and is often mktemp's 0700.
        tree.add(member if path else replace(member, mode=0o755))
    return tree


def read_file(file: Path) -> Member:
    """A file that is in no tree. It keeps its own owner if it is set-ID."""
    status = file.stat()
    member = _member(file, file.name, status, status)
    return replace(member, owner=_numbered(status.st_uid, status.st_gid)) if member.mode & SET_ID else member


def _member(file: Path, path: str, status: os.stat_result, top: os.stat_result) -> Member:
    member_type = FILE_TYPES.get(stat.S_IFMT(status.st_mode))
    if not member_type:
        raise BadInputError(str(file), "a package cannot hold a socket")
    is_file = member_type is MemberType.FILE
    return Member(
        path,
        member_type,
        stat.S_IMODE(status.st_mode),
        max(int(status.st_mtime), 0),
        _owner(status, top),
        Span.of_file(file, status=status) if is_file else None,
        os.readlink(file) if member_type is MemberType.SYMLINK else "",
        (os.major(status.st_rdev), os.minor(status.st_rdev)),
        (status.st_uid, status.st_gid),
        _capabilities(file) if is_file and status.st_mode & 0o111 else b"",
    )


def _owner(status: os.stat_result, top: os.stat_result) -> Owner:
    """Whoever built the tree stands for root, as in a rootless build. Another user's set-ID file never does."""
    if stat.S_ISREG(status.st_mode) and status.st_mode & SET_ID and top.st_uid != os.geteuid():
        return _numbered(status.st_uid, status.st_gid)
    uid = 0 if status.st_uid == top.st_uid else status.st_uid
    gid = 0 if status.st_gid == top.st_gid else status.st_gid
    return _numbered(uid, gid)


def _numbered(uid: int, gid: int) -> Owner:
    """Other names than root's would be this machine's."""
    return Owner(uid, gid, "" if uid else "root", "" if gid else "root")


def _capabilities(file: Path) -> bytes:
    try:
        return os.getxattr(file, _CAPABILITIES)
    except OSError as error:
        if error.errno not in (errno.ENODATA, errno.ENOTSUP):
            raise
        return b""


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
    origins = {root: tree.origin for tree, root in trees}
    for member, root in reversed(placed):
        set_metadata(member, root / member.path, origins[root])


def _create_link_or_node(member: Member, root: Path) -> None:
    path = root / member.path
    if member.type is MemberType.SYMLINK:
        path.symlink_to(member.link)
    elif member.link:
        path.hardlink_to(root / member.link)
    elif member.type not in (MemberType.FILE, MemberType.DIRECTORY):
        os.mknod(path, TYPE_BITS[member.type] | 0o600, os.makedev(*member.device))


def set_metadata(member: Member, path: Path, origin: str) -> None:
    """Sets a file's attributes. The owner comes first, because that change clears set-ID bits and capabilities."""

    def loss(what: str) -> BadInputError:
        return BadInputError(origin, f"cannot keep {what} of {member.path}", "run as root, or under fakeroot")

    if not _set_owner(member, path):
        raise loss("the owner")
    if member.type is not MemberType.SYMLINK:
        path.chmod(member.mode)
    # The kernel drops the set-group-ID bit in silence for a user who is not in that group.
    if member.is_privileged and path.stat().st_mode & SET_ID != member.mode & SET_ID:
        raise loss("the set-ID bits")
    if member.capabilities:
        try:
            os.setxattr(path, _CAPABILITIES, member.capabilities)
        except OSError as error:
            raise loss("the capabilities") from error
    os.utime(path, (member.mtime, member.mtime), follow_symlinks=False)


def _set_owner(member: Member, path: Path) -> bool:
    """False if that is a loss. It is none where the user takes the place of the tree's owner, or of root."""
    uid, gid = member.owner.uid, member.owner.gid
    if not member.owner_on_disk and not uid and not gid:
        return True
    wanted = member.owner_on_disk or (uid, gid)
    try:
        os.chown(path, *wanted, follow_symlinks=False)
    except OSError as error:
        # EINVAL is for a number that a user namespace lacks.
        if error.errno not in (errno.EPERM, errno.EINVAL):
            raise
        status = path.lstat()
        bits = member.mode if member.is_privileged else 0
        user_matters, group_matters = uid or bits & stat.S_ISUID, gid or bits & stat.S_ISGID
        return (status.st_uid == wanted[0] or not user_matters) and (status.st_gid == wanted[1] or not group_matters)
    return True


def move_into(source: Path, destination: Path) -> None:
    """The destination keeps the files that it has already."""
    if source.is_dir() and not source.is_symlink() and destination.is_dir():
        for child in source.iterdir():
            move_into(child, destination / child.name)
    else:
        shutil.move(source, destination)
