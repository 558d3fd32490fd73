"""The plan for one library or program: what leaves it, and under which names."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from splitter.base.reasons import Reason, UnsplittableError
from splitter.base.span import Span
from splitter.containers.model import Container
from splitter.containers.recompress import Recipe
from splitter.elf.blobs import Blob
from splitter.elf.descriptor import Descriptor, shape_of
from splitter.elf.editor import Editor
from splitter.elf.hollow import hollow
from splitter.elf.host import Host
from splitter.elf.reader import Segment
from splitter.elf.survey import Survey, survey
from splitter.gpu.targets import Target
from splitter.package import Package
from splitter.store.layout import OWN_DIRECTORY, Layout
from splitter.tree import MemberType

# Leaves room for the identity within the 255 bytes of a file name.
_LONGEST_NAME = 60
_SPECIAL_IN_RUN_PATH = str.maketrans(":$", "__")


@dataclass(frozen=True)
class LibraryPlan:
    """A host file that can be hollowed."""

    path: str
    survey: Survey
    layout: Layout
    # For each container: how to compress it to the same bytes again, if it is compressed and that is known.
    recipes: list[Recipe | None]
    hollowed_size: int
    # The containers with the code of all builds, if there are several.
    merged: list[Container] | None = None
    # Of the blobs that stay because nearly every GPU needs them.
    common_targets: frozenset[Target] = frozenset()
    # The containers whose recipe fits their first block, and is tried on the rest when the packs are written.
    unproved: frozenset[int] = frozenset()
    # The directories of its names, if it finds its loader by a run path and they are several.
    origins: tuple[str, ...] = ()
    # Its package's version, if an installer may leave another version's packs in place. Their paths must then differ.
    release: str = ""

    @property
    def containers(self) -> list[Container]:
        return self.merged or self.survey.containers

    def descriptor(self, identity: bytes) -> Descriptor:
        return _describe(self, identity)

    def hollowed(self, identity: bytes) -> tuple[Editor, list[Segment]]:
        """One shard's GPU section may be tiny, though there is much to save."""
        return hollow(self.survey, self.descriptor(identity), self.layout.has_own_loaders, may_grow=bool(self.merged))

    @property
    def descriptor_version(self) -> int:
        return self.descriptor(bytes(16)).version

    @property
    def irreproducible(self) -> list[Span]:
        """The bundles that `join` would compress to other bytes."""
        if self.merged:
            return []
        return [c.span for c, recipe in zip(self.containers, self.recipes, strict=True) if c.compression and not recipe]


def plan_library(
    path: str,
    host: Host,
    layout: Layout,
    merged: list[Container] | None,
    blobs: Sequence[Blob],
    origins: Collection[str],
) -> LibraryPlan:
    """Decides how one file is hollowed. Raises UnsplittableError if it must stay whole."""
    found = survey(host, blobs)
    if not layout.reaches_loader(path):
        raise UnsplittableError(Reason.NO_WAY_TO_LOADER)
    if not any(container.code for container in merged or found.containers):
        raise UnsplittableError(Reason.EMPTY_CONTAINERS)
    # The identity does not change the layout, so a trial without it meets every obstacle.
    plan = LibraryPlan(path, found, layout, [None] * len(found.containers), 0, merged)
    if layout.has_own_loaders and len(origins) > 1:
        plan = replace(plan, origins=tuple(sorted(origins)))
    trial, _ = plan.hollowed(bytes(16))
    return replace(plan, hollowed_size=sum(stretch.size for stretch in trial.stretches()))


def origins_in(package: Package) -> dict[str, set[str]]:
    """For each file, the directories of its hard links and of the symlinks that lead to it."""
    tree, origins = package.tree, defaultdict(set)
    for path, member in tree.members.items():
        end = tree.resolve(path) if member.type is MemberType.SYMLINK else member
        if not end and package.root:
            real = os.path.relpath(os.path.realpath(package.root / path), os.path.realpath(package.root))
            end = tree.members.get(real)
        if end and end.content:
            origins[end.inode].add(posixpath.dirname(path))
    return origins


def _describe(plan: LibraryPlan, identity: bytes) -> Descriptor:
    """What tells the loader where the library's packs are."""
    path, found, layout = plan.path, plan.survey, plan.layout
    name = f"{posixpath.basename(path)[:_LONGEST_NAME]}-{identity.hex()[:8]}"
    if layout.has_own_loaders:
        name = name.translate(_SPECIAL_IN_RUN_PATH)
    directory = layout.pack_directory(found.machine, path, name)
    # $ORIGIN is the directory of the name that was opened. With several, each gets a link to the packs. A longer run
    # path would serve too, but seen from the other directories its entries could lead outside the tree.
    from_origin = posixpath.relpath(f"/{directory}", posixpath.dirname(f"/{path}"))
    start = min((section.sh_addr for section in found.wrapper_sections), default=0)
    return Descriptor(
        identity,
        start,
        max((section.end_address for section in found.wrapper_sections), default=0) - start,
        tuple(zip(found.wrapped, map(shape_of, plan.containers), strict=False)),
        name,
        f"{OWN_DIRECTORY}/{name}" if plan.origins else from_origin,
        f"/{directory}",
        (found.table.address, found.table.count) if found.table else (0, 0),
        tuple((blob.address, blob.span.size) for blob in found.blobs),
    )
