"""Finding out how a library's bundles were compressed, so that `join` can do the same."""

from collections.abc import Collection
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
    """The plan with a way to compress each bundle again. Raises UnsplittableError if `join` could not.

    A bundle that begins as the compiler's default would make it is left to `is_usual`, unless `prove_all`.
    """
    containers = plan.survey.containers
    candidates = [] if prove_all else containers
    usual = session.workers.map("Trying compression settings", _begins_as_usual, candidates)
    unproved = frozenset(number for number, begins_so in enumerate(usual) if begins_so)
    others = [each for number, each in enumerate(containers) if number not in unproved]
    recipes = _searched(others, list(map(recompress.default_recipe, ccob.CODECS)), plan.survey, session)
    recipes |= {containers[number].span: recompress.default_recipe("zstd") for number in unproved}
    return replace(plan, recipes=[recipes.get(container.span) for container in containers], unproved=unproved)


def is_usual(container: Container, plain: Span) -> bool:
    """Whether the compiler's default gives all of a bundle that begins as if it would."""
    assert container.compression
    payload = container.span.after(container.compression.header_size)
    return recompress.reproduces(plain, recompress.default_recipe("zstd"), payload, is_likely=True)


def corrected_recipes(plan: LibraryPlan, unusual: Collection[int], session: Session) -> list[Recipe | None]:
    """The plan's, but for the bundles that were not usual after all. Other settings and versions can begin alike."""
    containers = plan.survey.containers
    try:
        found = _searched([containers[number] for number in sorted(unusual)], [], plan.survey, session)
    except UnsplittableError as error:
        # The plan stands, so the file cannot stay whole any more.
        cause = sentence(Reason.CANNOT_RECOMPRESS, {})
        raise plan.survey.elf.span.error(cause, "leave the file whole with --exclude") from error
    if failed := sum(not recipe for recipe in found.values()):
        session.warnings.append(cannot_reproduce(plan.path, failed))
    return [found.get(container.span, recipe) for container, recipe in zip(containers, plan.recipes, strict=True)]


def _searched(
    containers: list[Container], likely: list[Recipe], survey: Survey, session: Session
) -> dict[Span, Recipe | None]:
    """One build has one setting: what a search finds is tried on the rest, and a search that failed is not repeated."""
    workers = session.workers
    bundles = [_Bundle(each, each.compression, session.scratch) for each in containers if each.compression]
    recipes: dict[Span, Recipe | None] = {bundle.container.span: None for bundle in bundles}
    while bundles:
        if likely:
            found = _recipes_among(likely, bundles, workers)
            recipes |= {bundle.container.span: recipe for bundle, recipe in zip(bundles, found, strict=True)}
            bundles = [bundle for bundle in bundles if not recipes[bundle.container.span]]
        likely = [recipe for bundle in bundles[:1] if (recipe := bundle.search())]
        if not likely:
            break
    if not all(workers.map("Trying compression settings", lambda bundle: bundle.fits_again(survey), bundles)):
        raise UnsplittableError(Reason.CANNOT_RECOMPRESS)
    return recipes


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
