"""What a GPU might pick from a container: docs/families.md, stated a second time.

It is the judge of gpu/picks.py, with which it shares only the tables.
"""

from collections import defaultdict
from functools import cache

from splitter.gpu import tables
from splitter.gpu.devices import AmdGpu, Gpu
from splitter.gpu.targets import SPIRV, AmdTarget, NvidiaTarget, Target


@cache
def possible_picks(targets: frozenset[Target], gpu: Gpu) -> frozenset[Target]:
    """Each target that some runtime would hand the GPU, under some setting."""
    unread = frozenset(target for target in targets if not target.is_readable and target.vendor is gpu.vendor)
    if isinstance(gpu, AmdGpu):
        amd = [target for target in targets if isinstance(target, AmdTarget)]
        return unread.union(target for mode in gpu.modes() for target in _amd_picks(amd, mode))
    nvidia = [target for target in targets if isinstance(target, NvidiaTarget)]
    return unread.union(_nvidia_picks(nvidia, gpu.capability))


def is_served(targets: frozenset[Target], gpu: Gpu) -> bool:
    """Whether a stock runtime may find anything for the GPU. Debian's fallback on a sibling's code does not count."""
    return any(not _is_fallback(target, gpu) for target in possible_picks(targets, gpu))


def _is_fallback(target: Target, gpu: Gpu) -> bool:
    return isinstance(target, AmdTarget) and (target.processor, gpu.tag) in tables.DEBIAN_FALLBACKS


def _amd_picks(targets: list[AmdTarget], mode: AmdGpu) -> list[AmdTarget]:
    """Runtimes differ on native against generic code, so all that fits counts. The rest is for want of that."""
    gpu, settings = mode.processor, dict(mode.features)
    agreeing = [target for target in targets if all(settings.get(name) == on for name, on in target.features)]
    members = [target for target in agreeing if gpu in tables.GENERIC_MEMBERS.get(target.processor, ())]
    native = [target for target in agreeing if target.processor == gpu]
    compiled = [*native, *members, *(target for target in agreeing if _name_suggests(target, gpu))]
    if native or (members and gpu not in tables.UNCERTAIN_MEMBERS):
        return compiled
    spirv = [target for target in targets if target.processor == SPIRV]
    return [*compiled, *(spirv or (target for target in agreeing if _is_fallback(target, mode)))]


def _name_suggests(target: AmdTarget, gpu: str) -> bool:
    """A variant of the GPU, such as gfx1250-strict; or a generic target where the tables lack it, or the GPU."""
    if not target.generic:
        return target.processor.startswith(f"{gpu}-")
    in_tables = target.processor in tables.GENERIC_MEMBERS and gpu in tables.AMD_FEATURES
    return not in_tables and gpu.startswith(target.processor.removesuffix("-generic").replace("-", ""))


def _nvidia_picks(targets: list[NvidiaTarget], gpu: int) -> list[NvidiaTarget]:
    """The driver goes through cubins and then the rest, each from the nearest capability, until one surely runs."""
    turns = defaultdict(list)
    for target in targets:
        if _surely_runs(target, gpu) or _perhaps_runs(target, gpu):
            turns[target.form != "sm", abs(gpu - target.capability)].append(target)
    picks: list[NvidiaTarget] = []
    for _, rivals in sorted(turns.items()):
        # If the driver can use code of some sort at all, it has already met a better one of that sort.
        met = {_sort_of(earlier, gpu) for earlier in picks}
        picks += [target for target in rivals if _sort_of(target, gpu) not in met]
        if any(target.form in ("sm", "compute") and _surely_runs(target, gpu) for target in rivals):
            break
    return picks


def _sort_of(target: NvidiaTarget, gpu: int) -> tuple[str, str, bool]:
    return target.form, target.suffix, target.capability > gpu


def _surely_runs(target: NvidiaTarget, gpu: int) -> bool:
    if target.capability == gpu:
        return True
    if target.form != "sm" and not target.suffix:
        return target.capability < gpu
    return _is_earlier_sibling(target, gpu) and gpu not in tables.INTEGRATED and not _is_twin(target, gpu)


def _perhaps_runs(target: NvidiaTarget, gpu: int) -> bool:
    """Whether Jetson takes desktop code, and a GPU the code for its other number, depends on the CUDA version."""
    return _is_twin(target, gpu) or _is_earlier_sibling(target, gpu)


def _is_earlier_sibling(target: NvidiaTarget, gpu: int) -> bool:
    for_one_gpu = target.suffix == "a" or target.capability in tables.INTEGRATED
    return gpu // 10 * 10 <= target.capability < gpu and not for_one_gpu


def _is_twin(target: NvidiaTarget, gpu: int) -> bool:
    return {target.capability, gpu} in tables.RENAMED
