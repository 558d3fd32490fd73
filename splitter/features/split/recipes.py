"""Finding out how a library's bundles were compressed, so that `join` can do the same."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from splitter.base.reasons import Reason, UnsplittableError
from splitter.base.scratch import Scratch
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.base.stream import Stream
from splitter.base.text import plural
from splitter.base.workers import Workers
from splitter.containers import ccob, recompress
from splitter.containers.model import BundleCompression, Container
from splitter.containers.recompress import Recipe
from splitter.elf.survey import Survey
from splitter.features.split.library import LibraryPlan
from splitter.report.reasons import sentence
from splitter.store.record import room_for


def with_recipes(plan: LibraryPlan, session: Session, prove_all: bool) -> LibraryPlan:
    """Raises UnsplittableError if `join` could not put a compressed bundle back.

    A bundle that begins as the compiler's default would make it is left to `proved_recipe`, unless `prove_all`.
    """
    workers, containers = session.workers, plan.survey.containers
    candidates = [] if prove_all else containers
    usual = workers.map("Trying compression settings", _begins_as_usual, candidates)
    unproved = frozenset(number for number, is_usual in enumerate(usual) if is_usual)
    recipes: dict[Span, Recipe | None] = {containers[n].span: recompress.default_recipe("zstd") for n in unproved}
    bundles = [
        _Bundle(c, c.compression, session.scratch) for c in containers if c.compression and c.span not in recipes
    ]
    likely = list(map(recompress.default_recipe, ccob.CODECS))
    # One build has one setting: what a search finds is tried on the rest, and a search that failed is not repeated.
    while bundles and likely:
        found = _recipes_among(likely, bundles, workers)
        recipes |= {bundle.container.span: recipe for bundle, recipe in zip(bundles, found, strict=True)}
        bundles = [bundle for bundle in bundles if not recipes[bundle.container.span]]
        likely = [recipe for bundle in bundles[:1] if (recipe := bundle.search())]
    if not all(workers.map("Trying compression settings", lambda bundle: bundle.fits_again(plan.survey), bundles)):
        raise UnsplittableError(Reason.CANNOT_RECOMPRESS)
    return replace(plan, recipes=[recipes.get(container.span) for container in containers], unproved=unproved)


def _recipes_among(choices: list[Recipe], bundles: list["_Bundle"], workers: Workers) -> list[Recipe | None]:
    return workers.map_divisible(
        "Trying compression settings", lambda bundle, _: bundle.recipe_among(choices), bundles, _Bundle.plain_size
    )


def _begins_as_usual(container: Container) -> bool:
    compression = container.compression
    if not compression or compression.codec != "zstd":
        return False
    plain = Stream(ccob.plain_chunks(container.span, compression), container.span.name)
    return recompress.begins_by_default(plain, compression.plain_size, container.span.after(compression.header_size))


def proved_recipe(plan: LibraryPlan, number: int, plain: Span) -> Recipe | None:
    """For one of `plan.unproved`. None if another version of zstd made it, which begins alike."""
    container, recipe = plan.containers[number], plan.recipes[number]
    assert container.compression and recipe
    header_size = container.compression.header_size
    if recompress.reproduces(plain, recipe, container.span.after(header_size), is_likely=True):
        return recipe
    # The plan stands, so the file cannot stay whole any more. But the highest level has to lose against the default.
    if recompress.fitting(plain, recipe.codec, room_for(plan.survey, container) - header_size) is None:
        raise container.span.error(sentence(Reason.CANNOT_RECOMPRESS, {}), "leave the file whole with --exclude")
    return None


def cannot_reproduce(path: str, count: int) -> str:
    """The warning."""
    return (
        f"{path}: the compression of {plural(count, 'bundle')} cannot be reproduced; "
        "join will restore the same code objects, but not the same compressed bytes"
    )


@dataclass(frozen=True)
class _Bundle:
    container: Container
    compression: BundleCompression
    scratch: Scratch

    def _plain(self) -> AbstractContextManager[Span]:
        span = self.container.span
        return self.scratch.holding(ccob.plain_chunks(span, self.compression), span.name)

    def plain_size(self) -> int:
        return self.compression.plain_size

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
