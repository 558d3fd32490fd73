"""Which of a container's targets a GPU can run, and which it prefers. docs/families.md states the rules."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cache

from splitter.gpu import tables
from splitter.gpu.devices import AmdGpu, Gpu, NvidiaGpu
from splitter.gpu.targets import SPIRV, AmdTarget, NvidiaTarget, Target


class Fit(Enum):
    """How a GPU runs a target."""

    NATIVE = "native"
    COMPATIBLE = "compatible"
    JIT = "jit"
    UNCERTAIN = "uncertain"
    DEBIAN_FALLBACK = "debian-fallback"

    @property
    def certain(self) -> bool:
        return self in (Fit.NATIVE, Fit.COMPATIBLE, Fit.JIT)


@dataclass(frozen=True)
class Match:
    fit: Fit
    # Lower is preferred.
    rank: tuple[int, int]


@cache
def match(target: Target, mode: Gpu) -> Match | None:
    """How a GPU with all its features set runs a target, if it does."""
    if isinstance(target, AmdTarget) and isinstance(mode, AmdGpu):
        return _match_amd(target, mode)
    if isinstance(target, NvidiaTarget) and isinstance(mode, NvidiaGpu):
        return _match_nvidia(target, mode.capability)
    # What cannot be read may be needed even beside native code.
    return Match(Fit.UNCERTAIN, (0, 0)) if target.vendor is mode.vendor else None


@cache
def candidates(targets: frozenset[Target], gpu: Gpu) -> frozenset[Target]:
    """Every target that the GPU might pick from one container, under any setting and any runtime."""
    chosen: set[Target] = set()
    for mode in gpu.modes():
        matches = {target: found for target in targets if (found := match(target, mode))}
        last = min((found.rank for found in matches.values() if found.fit.certain), default=None)
        # A GPU that may or may not run some form of code would still take only the best of that form.
        best: dict[object, tuple[int, int]] = {}
        for target, found in sorted(matches.items(), key=lambda pair: pair[1].rank):
            if best.setdefault(_form(target, mode), found.rank) == found.rank and (last is None or found.rank <= last):
                chosen.add(target)
    return frozenset(chosen)


@cache
def runnable(targets: frozenset[Target], gpu: Gpu) -> frozenset[Target]:
    """Every target that the GPU could run at all, for code among which no runtime picks the best."""
    modes = gpu.modes()
    return frozenset(target for target in targets if any(match(target, mode) for mode in modes))


def ptx_for(targets: frozenset[Target], gpu: Gpu) -> frozenset[Target]:
    """What the GPU would pick if there were only the PTX, and the PTX on which later GPUs can fall back."""
    ptx = [target for target in targets if isinstance(target, NvidiaTarget) and target.form == "compute"]
    return candidates(frozenset(ptx), gpu) | candidates(frozenset(t for t in ptx if not t.suffix), gpu)


def lto_for(targets: frozenset[Target], gpu: Gpu) -> frozenset[Target]:
    """The LTO IR that a linker may pick for the GPU, even where there is a cubin."""
    return candidates(frozenset(t for t in targets if isinstance(t, NvidiaTarget) and t.form == "lto"), gpu)


def _form(target: Target, mode: Gpu) -> object:
    if isinstance(target, NvidiaTarget) and isinstance(mode, NvidiaGpu):
        return target.form, target.suffix, target.capability > mode.capability
    return target


def fits(targets: Iterable[Target], gpu: Gpu) -> set[Fit]:
    """The ways in which a stock runtime may run any of the targets on the GPU."""
    modes = gpu.modes()
    return {found.fit for target in targets for mode in modes if (found := match(target, mode))} - {Fit.DEBIAN_FALLBACK}


def _match_amd(target: AmdTarget, mode: AmdGpu) -> Match | None:
    if target.processor == SPIRV:
        return Match(Fit.JIT, (1, 0))
    if not set(target.features) <= set(mode.features):
        return None
    if target.processor == mode.processor:
        return Match(Fit.NATIVE, (0, 0))
    if target.processor.startswith(f"{mode.processor}-"):
        return Match(Fit.UNCERTAIN, (0, 0))
    if (target.processor, mode.processor) in tables.DEBIAN_FALLBACKS:
        return Match(Fit.DEBIAN_FALLBACK, (2, 0))
    # Generic code ranks with native: HIP 6.4 takes whichever comes first in a plain bundle.
    if mode.processor in tables.GENERIC_MEMBERS.get(target.processor, ()):
        return Match(Fit.UNCERTAIN if mode.processor in tables.UNCERTAIN_MEMBERS else Fit.COMPATIBLE, (0, 0))
    # Where the tables lack the target or the GPU, the names are the only evidence.
    unlisted = not target.known or mode.processor not in tables.AMD_FEATURES
    if target.generic and unlisted and mode.processor.startswith(target.processor[: -len("generic")].replace("-", "")):
        return Match(Fit.UNCERTAIN, (0, 0))
    return None


def _match_nvidia(target: NvidiaTarget, capability: int) -> Match | None:
    built, cubin = target.capability, target.form == "sm"
    rank = (0 if cubin else 1, abs(capability - built))
    certain = (Fit.NATIVE if built == capability else Fit.COMPATIBLE) if cubin else Fit.JIT
    if built == capability:
        fit = certain
    elif (not cubin and not target.suffix) and built < capability:
        fit = Fit.JIT
    elif {built, capability} in tables.RENAMED:
        fit = Fit.UNCERTAIN
    elif target.suffix == "a" or built // 10 != capability // 10 or built > capability or built in tables.INTEGRATED:
        return None
    else:
        fit = Fit.UNCERTAIN if capability in tables.INTEGRATED else certain
    # Only some drivers link LTO IR at load time, or compile Tile IR.
    return Match(fit if target.form in ("sm", "compute") else Fit.UNCERTAIN, rank)
