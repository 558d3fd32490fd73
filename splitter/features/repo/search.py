"""Which packages to open. Only a package's files can show GPU code, but its entry shows where none is likely."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from splitter.base.limits import GIB
from splitter.features.repo.catalog import AptCandidate, Catalog, SourceKey
from splitter.features.system.select_program import SELECT_PACKAGE
from splitter.formats.deb.control import PACKAGE_FIELD
from splitter.formats.deb.relations import LOADER_PACKAGE, needs_families

_RUNTIME = re.compile(r"\b(?:libamdhip64|libhsa-runtime64|libcudart|libcuda1|cuda-cudart|hip-runtime)")
_GPU_WORD = re.compile(
    r"(?<![a-z])(?:lib)?(?:cuda|rocm|nvidia|amdgpu|gfx[0-9]|sm_?[0-9]{2}|(?:hip|(?:gp)?gpus?)(?![a-z])"
    r"|(?:cu|roc|hip)(?:blas|dnn|fft|rand|solver|sparse|tensor)|[nr]ccl|miopen)",
    re.IGNORECASE,
)
_TELLING_FIELDS = ("Package", "Source", "Description")
# They must match the kernel's module to the letter, and they hold no code that could move.
_DRIVER_SOURCES = ("nvidia-graphics-drivers", "nvidia-open-gpu-kernel-modules")
# With --all, sources that add up to no more than this are opened whole.
_SMALL_ARCHIVE = GIB


@dataclass(frozen=True)
class Search:
    # Each group is of one source, and has a name only once.
    groups: Sequence[Sequence[AptCandidate]]
    # In reach, but with no sign of GPU code, so that nothing is known of them.
    not_opened: Sequence[str]
    # Why each named package cannot be found.
    unknown: Mapping[str, str]
    # Why each of these is not opened, though it may have GPU code.
    ruled_out: Mapping[AptCandidate, str]


def search(catalog: Catalog, names: Sequence[str], everything: bool) -> Search:
    """`names` may be spelled NAME/SUITE."""
    answers = {name: _answering_to(name, catalog) for name in names}
    roots: dict[str, list[AptCandidate]] = defaultdict(list)
    for name, found in answers.items():
        roots[name.partition("/")[2]] += found if len(found) == 1 else []
    named = {candidate for own in roots.values() for candidate in own}
    reach = set(catalog.available.values() if everything else ())
    for suite, own in roots.items():
        reach.update(catalog.closure(own, catalog.with_needs_from(suite, own) if suite else {}))
    open_all = everything and sum(candidate.download_size for candidate in reach) <= _SMALL_ARCHIVE

    to_open, not_opened, ruled_out = set(), set(), {}
    on_runtime = {
        entry.source
        for versions in catalog.versions.values()
        for entry in versions.values()
        if _RUNTIME.search(entry.line("Depends"))
    }
    for candidate in reach:
        if not (candidate in named or open_all or candidate.source in on_runtime or _speaks_of_gpus(candidate)):
            not_opened.add(candidate.name)
        elif reason := _reason_to_leave(candidate, candidate in named):
            ruled_out[candidate] = reason
        else:
            to_open.update([candidate, *catalog.taken_instead(candidate)])
    unknown = {name: _why_unknown(name, found, catalog) for name, found in answers.items() if len(found) != 1}
    return Search(_grouped(to_open), sorted(not_opened), unknown, ruled_out)


def _answering_to(word: str, catalog: Catalog) -> list[AptCandidate]:
    name, _, suite = word.partition("/")
    return list(filter(None, [catalog.in_suite(name, suite)])) if suite else catalog.answering_to(name)


def _grouped(candidates: set[AptCandidate]) -> list[list[AptCandidate]]:
    """Two suites can have different builds of one source, and each build is split apart."""
    groups: dict[tuple[SourceKey, int], list[AptCandidate]] = defaultdict(list)
    seen = Counter[tuple[SourceKey, str]]()
    for candidate in sorted(candidates, key=lambda each: (each.source, each.name, each.version)):
        groups[candidate.source, seen[candidate.source, candidate.name]].append(candidate)
        seen[candidate.source, candidate.name] += 1
    return list(groups.values())


def _speaks_of_gpus(candidate: AptCandidate) -> bool:
    return "\nx-rocm-" in candidate.text.lower() or any(
        _GPU_WORD.search(candidate.line(field)) for field in _TELLING_FIELDS
    )


def _reason_to_leave(candidate: AptCandidate, is_named: bool) -> str | None:
    if candidate.name in (LOADER_PACKAGE, SELECT_PACKAGE):
        return "the repository has its own"
    if PACKAGE_FIELD in candidate.fields or needs_families(candidate.fields):
        return "it is already split"
    if not is_named and candidate.source[0].startswith(_DRIVER_SOURCES):
        return "it is part of a driver"
    if not is_named and is_debug_package(candidate):
        return "it holds debug files"
    return None


def is_debug_package(candidate: AptCandidate) -> bool:
    return candidate.name.endswith(("-dbgsym", "-dbg"))


def _why_unknown(word: str, providers: Sequence[AptCandidate], catalog: Catalog) -> str:
    if providers:
        return f"it is a virtual package; name one of {', '.join(candidate.name for candidate in providers)}"
    suite = word.partition("/")[2]
    if suite and not any(release.answers_to(suite) for release in catalog.releases.values()):
        return f"the sources have no suite called {suite}"
    return f"{suite} has no such package" if suite else "the sources have no such package"
