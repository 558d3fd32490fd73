"""The plan for one library or program: what leaves it, and under which names."""

import posixpath
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

from splitter.base.errors import UnsplittableError
from splitter.base.output import Scratch
from splitter.base.span import Span
from splitter.base.workers import Workers
from splitter.containers import ccob, recompress
from splitter.containers.model import Compression, Container
from splitter.containers.recompress import Recipe
from splitter.elf.descriptor import Descriptor, shape_of
from splitter.elf.hollow import hollow
from splitter.elf.host import Host
from splitter.elf.survey import Survey, survey
from splitter.packs.record import room_for

# Leaves room for the identity within the 255 bytes of a file name.
_LONGEST_NAME = 60


@dataclass(frozen=True)
class LibraryPlan:
    path: str
    survey: Survey
    # For each container: how to compress it to the same bytes again, if it is compressed and that is known.
    recipes: list[Recipe | None]
    hollowed_size: int
    # The containers with the code of all builds, if there are several.
    merged: list[Container] | None = None

    @property
    def containers(self) -> list[Container]:
        return self.merged or list(self.survey.containers.values())

    @property
    def irreproducible(self) -> int:
        if self.merged:
            return 0
        return sum(bool(c.compression and not recipe) for c, recipe in zip(self.containers, self.recipes, strict=True))


def plan_library(path: str, host: Host, merged: list[Container] | None = None) -> LibraryPlan:
    """Raises UnsplittableError if the file must stay whole."""
    found = survey(host)
    if not any(container.code for container in merged or found.containers.values()):
        raise UnsplittableError("its containers are empty")
    # The identity does not change the layout, so a trial without it meets every obstacle.
    trial, _ = hollow(found, describe(path, found, bytes(16)))
    unknown: list[Recipe | None] = [None] * len(found.containers)
    return LibraryPlan(path, found, unknown, sum(piece.size for piece in trial.pieces()), merged)


def describe(path: str, found: Survey, identity: bytes) -> Descriptor:
    name = f"{posixpath.basename(path)[:_LONGEST_NAME]}-{identity.hex()[:8]}"
    installed = f"/usr/lib/{found.machine.triplet}/archsplit/{name}"
    return Descriptor(
        identity,
        found.wrappers.sh_addr,
        found.wrappers.sh_size,
        tuple((address, shape_of(container)) for address, container in found.containers.items()),
        name,
        posixpath.relpath(installed, posixpath.dirname(f"/{path}")),
        installed,
    )


def with_recipes(plan: LibraryPlan, scratch: Scratch, workers: Workers) -> LibraryPlan:
    """Raises UnsplittableError if `join` could not put a compressed bundle back."""
    bundles = [_Bundle(c, c.compression, scratch) for c in plan.survey.containers.values() if c.compression]
    recipes: dict[Span, Recipe | None] = {}
    likely = list(map(recompress.default_recipe, ccob.CODECS))
    # One build has one setting: what a search finds is tried on the rest, and a search that failed is not repeated.
    while bundles and likely:
        found = workers.map("Trying compression settings", partial(_Bundle.recipe_among, choices=likely), bundles)
        recipes |= {bundle.container.span: recipe for bundle, recipe in zip(bundles, found, strict=True)}
        bundles = [bundle for bundle in bundles if not recipes[bundle.container.span]]
        likely = [recipe for bundle in bundles[:1] if (recipe := bundle.search())]
    if not all(workers.map("Trying compression settings", lambda bundle: bundle.fits_again(plan.survey), bundles)):
        raise UnsplittableError("a compressed bundle cannot be compressed to fit again, so join would fail")
    return replace(plan, recipes=[recipes.get(container.span) for container in plan.survey.containers.values()])


@dataclass(frozen=True)
class _Bundle:
    container: Container
    compression: Compression
    scratch: Scratch

    def _plain(self) -> AbstractContextManager[Span]:
        span = self.container.span
        return self.scratch.holding(ccob.plain_chunks(span, self.compression), span.name)

    def recipe_among(self, choices: list[Recipe]) -> Recipe | None:
        payload = self.container.span.after(self.compression.header_size)
        with self._plain() as plain:
            own = (recipe for recipe in choices if recipe.codec == self.compression.codec)
            return next((recipe for recipe in own if recompress.reproduces(plain, recipe, payload)), None)

    def search(self) -> Recipe | None:
        return self.recipe_among(recompress.all_recipes(self.compression.codec, self.compression.plain_size))

    def fits_again(self, found: Survey) -> bool:
        room = room_for(found, self.container) - self.compression.header_size
        with self._plain() as plain:
            return recompress.fitting(plain, self.compression.codec, room) is not None
