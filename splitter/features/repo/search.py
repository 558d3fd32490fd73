"""Which packages to open. Only a package's files can show GPU code, but its entry shows where none is likely."""

import re
from collections import defaultdict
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
    candidates: Mapping[SourceKey, Sequence[AptCandidate]]
    # In reach, but with no sign of GPU code, so that nothing is known of them.
    not_opened: Sequence[str]
    # Why each named package cannot be found.
    unknown: Mapping[str, str]
    # Why each of these is not opened, though it may have GPU code.
    ruled_out: Mapping[AptCandidate, str]


def search(catalog: Catalog, names: Sequence[str], everything: bool) -> Search:
    answers = {name: catalog.answering_to(name) for name in names}
    named = [found[0] for found in answers.values() if len(found) == 1]
    reach = list(catalog.available.values()) if everything else catalog.closure(named)
    open_all = everything and sum(candidate.download_size for candidate in reach) <= _SMALL_ARCHIVE

    candidates, not_opened, ruled_out = defaultdict(list), [], {}
    on_runtime = {
        candidate.source for candidate in catalog.available.values() if _RUNTIME.search(candidate.line("Depends"))
    }
    for candidate in sorted(reach, key=lambda candidate: (candidate.source, candidate.name)):
        if not (candidate in named or open_all or candidate.source in on_runtime or _speaks_of_gpus(candidate)):
            not_opened.append(candidate.name)
        elif reason := _reason_to_leave(candidate, candidate in named):
            ruled_out[candidate] = reason
        else:
            candidates[candidate.source].append(candidate)
    unknown = {name: _why_unknown(found) for name, found in answers.items() if len(found) != 1}
    return Search(candidates, sorted(not_opened), unknown, ruled_out)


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


def _why_unknown(providers: Sequence[AptCandidate]) -> str:
    if providers:
        return f"it is a virtual package; name one of {', '.join(candidate.name for candidate in providers)}"
    return "the sources have no such package"
