"""Which packages to open. Only a package's files can show GPU code, but its entry shows where none is likely."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from splitter.base.limits import GIB
from splitter.features.repo.catalog import Catalog, Offer, SourceKey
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
    candidates: Mapping[SourceKey, Sequence[Offer]]
    # In reach, but with no sign of GPU code, so that nothing is known of them.
    not_opened: Sequence[str]
    # Why each named package cannot be found.
    unknown: Mapping[str, str]
    # Why each of these is not opened, though it may have GPU code.
    ruled_out: Mapping[Offer, str]


def search(catalog: Catalog, names: Sequence[str], everything: bool) -> Search:
    answers = {name: catalog.answering_to(name) for name in names}
    named = [offers[0] for offers in answers.values() if len(offers) == 1]
    reach = list(catalog.offers.values()) if everything else catalog.closure(named)
    open_all = everything and sum(offer.download_size for offer in reach) <= _SMALL_ARCHIVE

    candidates, not_opened, ruled_out = defaultdict(list), [], {}
    on_runtime = {offer.source for offer in catalog.offers.values() if _RUNTIME.search(offer.line("Depends"))}
    for offer in sorted(reach, key=lambda offer: (offer.source, offer.name)):
        if not (offer in named or open_all or offer.source in on_runtime or _speaks_of_gpus(offer)):
            not_opened.append(offer.name)
        elif reason := _reason_to_leave(offer, offer in named):
            ruled_out[offer] = reason
        else:
            candidates[offer.source].append(offer)
    unknown = {name: _why_unknown(offers) for name, offers in answers.items() if len(offers) != 1}
    return Search(candidates, sorted(not_opened), unknown, ruled_out)


def _speaks_of_gpus(offer: Offer) -> bool:
    return "\nx-rocm-" in offer.text.lower() or any(_GPU_WORD.search(offer.line(field)) for field in _TELLING_FIELDS)


def _reason_to_leave(offer: Offer, is_named: bool) -> str | None:
    if offer.name in (LOADER_PACKAGE, SELECT_PACKAGE):
        return "the repository has its own"
    if PACKAGE_FIELD in offer.fields or needs_families(offer.fields):
        return "it is already split"
    if not is_named and offer.source[0].startswith(_DRIVER_SOURCES):
        return "it is part of a driver"
    if not is_named and is_debug_package(offer):
        return "it holds debug files"
    return None


def is_debug_package(offer: Offer) -> bool:
    return offer.name.endswith(("-dbgsym", "-dbg"))


def _why_unknown(providers: Sequence[Offer]) -> str:
    if providers:
        return f"it is a virtual package; name one of {', '.join(offer.name for offer in providers)}"
    return "the sources have no such package"
