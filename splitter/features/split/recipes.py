"""Finding out how a library's bundles were compressed, so that `join` can do the same."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

from splitter.base.reasons import Reason, UnsplittableError
from splitter.base.scratch import Scratch
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.containers import ccob, recompress
from splitter.containers.model import BundleCompression, Container
from splitter.containers.recompress import Recipe
from splitter.elf.survey import Survey
from splitter.features.split.library import LibraryPlan
from splitter.store.record import room_for


def with_recipes(plan: LibraryPlan, session: Session) -> LibraryPlan:
    """Raises UnsplittableError if `join` could not put a compressed bundle back."""
    bundles = [_Bundle(c, c.compression, session.scratch) for c in plan.survey.containers if c.compression]
    workers = session.workers
    recipes: dict[Span, Recipe | None] = {}
    likely = list(map(recompress.default_recipe, ccob.CODECS))
    # One build has one setting: what a search finds is tried on the rest, and a search that failed is not repeated.
    while bundles and likely:
        found = workers.map("Trying compression settings", partial(_Bundle.recipe_among, choices=likely), bundles)
        recipes |= {bundle.container.span: recipe for bundle, recipe in zip(bundles, found, strict=True)}
        bundles = [bundle for bundle in bundles if not recipes[bundle.container.span]]
        likely = [recipe for bundle in bundles[:1] if (recipe := bundle.search())]
    if not all(workers.map("Trying compression settings", lambda bundle: bundle.fits_again(plan.survey), bundles)):
        raise UnsplittableError(Reason.CANNOT_RECOMPRESS)
    return replace(plan, recipes=[recipes.get(container.span) for container in plan.survey.containers])


@dataclass(frozen=True)
class _Bundle:
    container: Container
    compression: BundleCompression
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
