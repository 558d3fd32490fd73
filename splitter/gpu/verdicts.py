"""Whether a GPU runs a container, and what would make it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from splitter.base.choices import Profile, Verdict
from splitter.gpu import tables
from splitter.gpu.devices import AmdGpu, Gpu, NvidiaGpu
from splitter.gpu.picks import Fit, candidates, match
from splitter.gpu.targets import Target

_STOCK = {
    Fit.NATIVE: Verdict.NATIVE,
    Fit.COMPATIBLE: Verdict.COMPATIBLE,
    Fit.JIT: Verdict.JIT,
    Fit.UNCERTAIN: Verdict.UNCERTAIN,
}
# It has the fallback, and predates generic targets and SPIR-V.
_DEBIAN_5_7 = {Fit.NATIVE: Verdict.NATIVE, Fit.DEBIAN_FALLBACK: Verdict.COMPATIBLE}


def usual_modes(gpu: Gpu) -> list[Gpu]:
    """xnack is off unless the user turns it on. Whether sramecc is on depends on the board."""
    if isinstance(gpu, AmdGpu) and "xnack" not in dict(gpu.features):
        gpu = replace(gpu, features=(*gpu.features, ("xnack", False)))
    return list(gpu.modes())


@cache
def judge(targets: frozenset[Target], gpu: Gpu, profile: Profile = Profile.STOCK, compressed: bool = False) -> Verdict:
    """The verdict on a container with those targets. It is uncertain if only some usual modes are covered."""
    patched = profile is Profile.DEBIAN_5_7 and isinstance(gpu, AmdGpu)
    if patched and compressed:
        return Verdict.NOT_COVERED
    meaning = _DEBIAN_5_7 if patched else _STOCK
    per_mode = []
    for mode in usual_modes(gpu):
        found = (match(target, mode) for target in targets)
        verdicts = [meaning[each.fit] for each in found if each and each.fit in meaning]
        per_mode.append(min(verdicts, key=lambda verdict: verdict.badness, default=Verdict.NOT_COVERED))
    if Verdict.NOT_COVERED in per_mode and len(set(per_mode)) > 1:
        return Verdict.UNCERTAIN
    return max(per_mode, key=lambda verdict: verdict.badness)


@cache
def loadable(targets: frozenset[Target], gpu: Gpu, profile: Profile = Profile.STOCK) -> frozenset[Target]:
    """Those of one container's targets that the GPU may end up with in its usual modes."""
    meaning = _DEBIAN_5_7 if profile is Profile.DEBIAN_5_7 and isinstance(gpu, AmdGpu) else _STOCK
    picks: set[Target] = set()
    for mode in usual_modes(gpu):
        usable = frozenset(t for t in targets if (found := match(t, mode)) and found.fit in meaning)
        picks |= candidates(usable, mode)
    return frozenset(picks)


def build_flag(gpu: Gpu) -> str:
    if isinstance(gpu, NvidiaGpu):
        return f"-gencode arch=compute_{gpu.capability},code=sm_{gpu.capability}"
    return f"--offload-arch={gpu.name}"


def workarounds(gpu: Gpu, node: str | None = None) -> Iterator[tuple[Gpu, str]]:
    """Settings that make the GPU pose as another. They are hints, and never a pass.

    With the GPU's node in the kernel's topology, an override is one that leaves the other GPUs alone.
    """
    if not isinstance(gpu, AmdGpu):
        return
    if "xnack" in tables.AMD_FEATURES.get(gpu.processor, ()) and "xnack" not in dict(gpu.features):
        yield replace(gpu, features=(*gpu.features, ("xnack", True))), "HSA_XNACK=1 would select the xnack+ code"
    if other := tables.OVERRIDES.get(gpu.processor):
        version = f"{other[3:-2]}.{int(other[-2], 16)}.{int(other[-1], 16)}"
        doubt = " (unverified)" if gpu.processor in tables.UNVERIFIED_OVERRIDES else ""
        variable = f"HSA_OVERRIDE_GFX_VERSION_{node}" if node else "HSA_OVERRIDE_GFX_VERSION"
        yield AmdGpu(other), f"{variable}={version} would run the {other} code{doubt}"
