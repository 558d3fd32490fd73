"""`prune --in-place`. Whenever it stops, every file is whole and every RECORD is true."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.output import FINISHED
from splitter.base.scratch import remove_tree, scratch_space
from splitter.base.session import Session
from splitter.base.signals import uninterrupted
from splitter.base.span import Span
from splitter.config.settings import Config
from splitter.features.check.subjects import Subject, read_subjects
from splitter.features.prune.environment import STAGED_PREFIX, Environment, read_environment
from splitter.features.prune.run import Pruned, Pruning, content_size, prune_subject, write_pruned
from splitter.features.prune.swap import Swap, locked
from splitter.formats.disk import read_file
from splitter.formats.inputs import is_package
from splitter.formats.registry import DIRECTORY
from splitter.formats.wheel.installed import UNKNOWN, InstalledRecord, Listing
from splitter.formats.wheel.record import digest_of
from splitter.gpu.lists import GpuList
from splitter.package import Package
from splitter.scan.data_files import by_name
from splitter.store.split_set import SplitSet
from splitter.tree import new_file


def prune_in_place(source: Path, listed: GpuList, config: Config, session: Session) -> Pruned:
    source.stat()
    if source.is_dir() and is_package(source):
        raise BadInputError(str(source), "a package's tree is not pruned in place", "write a new one with -o")
    if is_package(source):
        return _prune_package(source, listed, config, session)
    # A link to a library beside it is only another name. Any other may lead into a cache.
    is_own = source.is_dir() or source.resolve().parent == source.parent.resolve()
    place = source.resolve() if is_own else source.parent.resolve() / source.name
    root, only = (place, None) if source.is_dir() else (place.parent, place.name)
    with locked(root):
        environment = read_environment(root, only, session.warnings)
        for path in environment.litter:
            remove_tree(path)
        with _swapping(source, root, session) as swap:
            subject = _unsplit_part(source, environment, config, session)
            pruning = prune_subject(subject, listed, config, session)
            tree = environment.tree
            replaced = tuple(path for path, member in tree.members.items() if member.inode in pruning.contents)
            sizes = content_size(tree), content_size(pruning.applied_to(tree))
            _stage(environment, subject, pruning, swap, session)
    _remove_emptied_directories(root, pruning.removed)
    return Pruned(source, *sizes, tuple(sorted(pruning.removed)), tuple(session.warnings), replaced)


@contextmanager
def _swapping(source: Path, directory: Path, session: Session) -> Iterator[Swap]:
    """Scratch space is on the same file system, so that new files are not copied again."""
    if not os.access(directory, os.W_OK, effective_ids=True):
        raise BadInputError(str(directory), "it is not writable, so nothing in it is replaced")
    with scratch_space(directory, STAGED_PREFIX) as scratch, session.using(scratch), ExitStack() as cleanup:
        swap = Swap(session, cleanup)
        try:
            yield swap
            with uninterrupted():
                swap.carry_out()
                FINISHED.get([]).append(source)
        finally:
            with uninterrupted():
                cleanup.close()


def _prune_package(source: Path, listed: GpuList, config: Config, session: Session) -> Pruned:
    place = source.resolve()
    with _swapping(source, place.parent, session) as swap:
        old, new = read_file(place), session.scratch.new_path()
        pruned = write_pruned(source, new, place, listed, config, session)
        swap.replace(place, Span.of_scratch(new), old)
        _require_unchanged(old.content)
    return pruned


def _unsplit_part(source: Path, environment: Environment, config: Config, session: Session) -> Subject:
    package = Package(DIRECTORY.name, replace(environment.tree, origin=str(source)), root=environment.root)
    (subject,) = read_subjects(SplitSet([package]), config, session.scratch, [])
    unsplit = [file for file in subject.files if not file.inventory.is_split_output]
    # With nothing else, that is an error.
    if unsplit or subject.data:
        session.warnings += (f"{file.path} is split, and stays as it is" for file in subject.files if file.split)
        subject.files = unsplit
    return subject


def _stage(environment: Environment, subject: Subject, pruning: Pruning, swap: Swap, session: Session) -> None:
    """First each RECORD stops vouching for the files that change. Last it vouches for the new ones."""
    root, members = environment.root, environment.tree.members
    listings = _listings(environment, subject, pruning, session)
    records = [record for record in environment.records if any(file in listings for file, _ in record.rows)]
    for record in records:
        _stage_record(record, dict.fromkeys(listings, UNKNOWN), swap)
    waiting: dict[str, Path] = {}
    for path, member in members.items():
        if path in pruning.removed:
            swap.remove(root / path)
        elif member.inode in waiting:
            swap.link(root / path, waiting[member.inode])
        elif member.inode in pruning.contents:
            waiting[member.inode] = swap.replace(root / path, pruning.contents[member.inode], member)
    for record in records:
        _stage_record(record, listings, swap)
    for path in pruning.contents:
        _require_unchanged(members[path].content)


def _listings(environment: Environment, subject: Subject, pruning: Pruning, session: Session) -> dict[Path, Listing]:
    """What the records are to say of the files that change now, and of those that a killed run left open."""
    root, members = environment.root, environment.tree.members
    code = {members[file.path].inode for file in subject.files if not file.holder}
    listings: dict[Path, Listing] = {}
    to_hash: dict[Path, Span] = {}
    for file, row in (pair for record in environment.records for pair in record.rows):
        path = str(file).removeprefix(os.path.join(root, ""))
        member = members.get(path)
        if path in pruning.removed:
            listings[file] = None
        elif member and member.inode in pruning.contents:
            to_hash[file] = pruning.contents[member.inode]
        elif row.hash_ or path.endswith(".pyc"):
            continue
        elif member and member.content and member.inode in code:
            to_hash[file] = member.content
        elif not os.path.lexists(file) and by_name(path, subject.settings.data, holds_code=True):
            listings[file] = None
    digests = session.workers.map("Hashing", digest_of, to_hash.values(), lambda content: content.size)
    return listings | {file: (digest, to_hash[file].size) for file, digest in zip(to_hash, digests, strict=True)}


def _stage_record(record: InstalledRecord, listings: Mapping[Path, Listing], swap: Swap) -> None:
    content = Span.of_bytes(record.with_listings(listings))
    # In an image it may be a link that leads nowhere from here.
    like = read_file(record.path) if record.path.exists() else new_file("", content, int(record.path.lstat().st_mtime))
    swap.replace(record.path, content, like)


def _require_unchanged(content: Span | None) -> None:
    """Every read checks that."""
    assert content
    content.head(1)


def _remove_emptied_directories(root: Path, removed: set[str]) -> None:
    """No RECORD leads an installer to them any longer."""
    for directory in sorted({parent for path in removed for parent in Path(path).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (root / directory).rmdir()
