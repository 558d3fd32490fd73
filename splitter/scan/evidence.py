"""Which GPUs a file or a blob belongs to, and on what ground. Nothing is moved, blanked or deleted without one."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

from splitter.base.reasons import Reason
from splitter.config.data_rules import DataRule, directory_of_series, gpu_in
from splitter.containers.model import Container, Format
from splitter.elf.blobs import Blob, unreferenced_blobs
from splitter.elf.host import Host
from splitter.gpu.devices import FUTURE_NVIDIA, KNOWN_GPUS, Gpu, gpus_named_by, in_order, parse_gpus
from splitter.gpu.picks import fits
from splitter.gpu.targets import Target, parse_target
from splitter.scan.inventory import CodeFileKind, Inventory
from splitter.tree import Member, paths_under

# Stands for a rule where no other applies.
LOOSE_CODE = DataRule("code object", (), code_only=True)
KPACK = DataRule("kpack", (), is_built_in=True)
_CODE_NAME = re.compile(r"\.(?:co|hsaco|cubin|fatbin|ptx)(?:\.(?:gz|xz|bz2|zst))?$")


class Ground(StrEnum):
    """Why a file counts as some GPUs' own. The values are part of the JSON."""

    # It is GPU code for known targets, from its first byte to its last.
    CONTENT = "content"
    # A known library opens that very name in that very directory.
    KNOWN_NAME = "known-name"
    CONFIGURATION = "configuration"
    # Its path only mentions a GPU, which proves nothing.
    NONE = "none"


@dataclass(frozen=True)
class DataFile:
    """Whose a file is."""

    rule: DataRule
    ground: Ground
    gpus: tuple[Gpu, ...]
    # What its name or content calls those GPUs: gfx1100, gfx11xx, gfx11-generic.
    label: str
    # Where it lies together with the other GPUs' files of its kind.
    directory: str
    # Other GPUs that may need it: they can run its code, or their library opens that name.
    borrowers: tuple[Gpu, ...] = ()
    # What a rule has made of its name, if its content says otherwise.
    misnamed_as: str = ""

    def serves(self, gpu: Gpu) -> bool:
        return any(gpu.tag == own.tag for own in (*self.gpus, *self.borrowers))


def evidence_for(path: str, code: Inventory | None, rules: Sequence[DataRule], root: str = "") -> DataFile | None:
    """Whose the file at `path` is, given what it holds. None if it is every GPU's, or if nothing suggests any.

    A result without a ground is only a suspicion. `root` is where the tree lies on this machine, because the
    directory that a library looks in may start above it.
    """
    targets, word = proven_targets(code), gpu_in(path)
    suspected, directory = LOOSE_CODE, directory_of_series(path) if word or targets else ""
    if targets and code and code.carrier is CodeFileKind.KPACK:
        is_shared = any(rule.shared and _match(rule.in_place, path) for rule in rules)
        return None if is_shared else _by_content(KPACK, directory, targets)
    for rule in (rule for rule in rules if word or not rule.needs_gpu):
        found = _match(rule.in_place, path, root if rule.directories or (rule.shared and rule.is_built_in) else "")
        if found and (targets or not rule.code_only):
            return None if rule.shared else _by_rule(rule, *found, targets)
        # The right name in the wrong place, or on the wrong content.
        if suspected is LOOSE_CODE and (found := found or (_match(rule.anywhere, path) if rule.directories else None)):
            suspected, directory = rule, found[1]
    if targets:
        return _by_content(suspected, directory, targets)
    gpus = _gpus_called(word or "")
    return DataFile(suspected, Ground.NONE, gpus, word or "", directory) if gpus else None


def evidence_for_directory(path: str, rules: Sequence[DataRule], root: str = "") -> DataFile | None:
    """Whose a symlink to a directory is, such as gfx1201 to gfx1200, where a library looks for one."""
    for rule in (rule for rule in rules if not rule.code_only and not rule.shared):
        if found := _match(rule.gpu_directories, path, root if rule.directories else ""):
            return _by_rule(rule, *found, frozenset())
    return None


def proven_targets(code: Inventory | None) -> frozenset[Target]:
    """Those of a file that is nothing but GPU code, all of it for GPUs that the tables know. Empty for any other."""
    if not code or not code.carrier.is_loose_code or code.unknown_bytes:
        return frozenset()
    targets = frozenset[Target]().union(*(container.targets for container in code.containers))
    is_proven = all(container.is_exact for container in code.containers) and all(map(_is_known, targets))
    return targets if is_proven else frozenset()


def why_not_data(code: Inventory) -> Reason:
    """Why a file of GPU code that is no library or program has no ground."""
    if code.carrier is CodeFileKind.ARCHIVE:
        return Reason.STATIC_ARCHIVE
    if code.unknown_bytes or not all(container.is_exact for container in code.containers):
        return Reason.OTHER_DATA
    return Reason.SHARED if proven_targets(code) else Reason.UNKNOWN_TARGET


def proven_blobs(host: Host) -> list[Blob]:
    """The blobs that may be moved or blanked: nothing but GPU code, which nothing but the host's own code reads."""
    return [blob for blob in unreferenced_blobs(host) if _is_proven(blob.container)]


def _is_proven(blob: Container) -> bool:
    """A container's own table gives the ends of each entry, and an entry that is not known is kept for its vendor."""
    is_bare = blob.format in (Format.LOOSE, Format.COMPRESSED_OBJECT)
    return blob.is_exact and (not is_bare or all(map(_is_known, blob.targets)))


def _is_known(target: Target) -> bool:
    return target.known and bool(gpus_named_by(target))


def _match(patterns: Iterable[re.Pattern[str]], path: str, root: str = "") -> tuple[str, str] | None:
    """By the first that matches: what `{gpu}` stands for, if it has one, and the directory above that."""
    whole = posixpath.join(root, path)
    found = next(filter(None, (pattern.fullmatch(whole) for pattern in patterns)), None)
    if not found or "gpu" not in found.groupdict():
        return ("", directory_of_series(path)) if found else None
    return found["gpu"].lower(), posixpath.dirname(whole[len(whole) - len(path) : found.start("gpu")])


@cache
def _gpus_called(label: str) -> tuple[Gpu, ...]:
    is_unknown = label.endswith("-generic") and not parse_target(label).known
    return () if is_unknown else tuple(parse_gpus([label]))


def _by_rule(rule: DataRule, label: str, directory: str, targets: frozenset[Target]) -> DataFile | None:
    """Content outranks `{gpu}`, but GPUs that a rule lists are taken on trust."""
    gpus = rule.gpus or _gpus_called(label)
    named = DataFile(rule, Ground.KNOWN_NAME if rule.is_built_in else Ground.CONFIGURATION, gpus, label, directory)
    if not targets or rule.gpus:
        return named if gpus else None
    found = _by_content(rule, directory, targets)
    if rule.code_only or not gpus:
        return found
    # A library opens a file by its GPU's name, so code that runs on more GPUs changes nothing.
    if not spans_processors(targets) and set(gpus) <= set(found.gpus):
        return named
    return replace(found, borrowers=tuple(gpu for gpu in gpus if gpu not in found.gpus), misnamed_as=label)


def _by_content(rule: DataRule, directory: str, targets: frozenset[Target]) -> DataFile:
    """Nothing is known of how a program chooses among its code files, so it may take any that would run."""
    gpus, borrowers = _users_of(targets)
    label = min(target.id.partition(":")[0] for target in targets)
    return DataFile(rule, Ground.CONTENT, gpus, label, directory, borrowers)


@cache
def _users_of(targets: frozenset[Target]) -> tuple[tuple[Gpu, ...], tuple[Gpu, ...]]:
    """The GPUs that the code was built for, and the others that can run it."""
    own = tuple(in_order(gpu for target in targets for gpu in gpus_named_by(target)))
    return own, tuple(gpu for gpu in (*KNOWN_GPUS, FUTURE_NVIDIA) if gpu not in own and fits(targets, gpu))


def spans_processors(targets: Iterable[Target]) -> bool:
    """Whether they are more than the modes or the forms of one target, as those of a fat library are."""
    return len({tuple(gpus_named_by(target)) for target in targets}) > 1


def is_named_like_code(path: str) -> bool:
    """Whether it has an extension of GPU code. That is no evidence, but it says what `check` should expect."""
    return bool(_CODE_NAME.search(path))


def reached_through(link: Member, ordered: Sequence[str]) -> Iterator[str]:
    """What a symlink leads to, and those of the sorted data files below that which it offers to other GPUs.

    A link such as lib64, above the part of a path that names the GPU, gives a file no other user.
    """
    target = link.link_target
    yield target
    for path in paths_under(ordered, target):
        if _gpu_words(path) != _gpu_words(link.path + path.removeprefix(target)):
            yield path


def _gpu_words(path: str) -> list[str]:
    return list(filter(None, map(gpu_in, path.split("/"))))
