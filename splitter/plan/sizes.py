"""Package sizes, their budgets, and the room left below the linker's 2 GiB."""

import fnmatch
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from splitter.base.limits import GIB
from splitter.base.output import Scratch
from splitter.base.text import human_size
from splitter.deb.control import Fields
from splitter.deb.package import Package
from splitter.gpu.devices import Gpu
from splitter.plan.package import plan_package
from splitter.plan.settings import Budget, Settings
from splitter.scan.split_package import Finding
from splitter.scan.subjects import CodeFile, Subject

COMMON = "common"
# What a 32-bit relative relocation can span.
_REACH = 2 * GIB


@dataclass(frozen=True)
class Size:
    package: str
    # A family's name, COMMON, or None for the package as a whole before the split.
    family: str | None
    installed: int
    download: int | None = None
    gpus: tuple[Gpu, ...] = ()
    # The package does not exist yet.
    estimated: bool = False


def sizes_of(subject: Subject, settings: Settings, scratch: Scratch) -> list[Size]:
    """The whole package first, then what it is or would be split into."""

    def actual(package: Package, family: str | None, gpus: Sequence[Gpu] = ()) -> Size:
        return Size(
            package.name or subject.name, family, 1024 * package.installed_kib(), package.download_size, tuple(gpus)
        )

    if split := subject.split:
        rows = [Size(subject.name, None, split.manifest.installed_size, split.manifest.original.download_size)]
        rows += [actual(split.common, COMMON)] * (split.common.name == split.name)
        given = split.family_packages
        return rows + [actual(given[name], name, gpus) for name, gpus in split.claims().items() if name in given]
    whole = actual(subject.package, None)
    if any(file.split or file.inventory.pack for file in subject.files):
        return [whole]
    plan = plan_package(replace(subject.package, fields=Fields()), settings, scratch, find_recipes=False)

    def estimate(name: str, family: str, installed: int, gpus: Sequence[Gpu] = ()) -> Size:
        download = whole.download and whole.download * installed // whole.installed
        return Size(name, family, installed, download, tuple(gpus), estimated=True)

    families = [estimate(f"{subject.name}-{f.name}", f.name, plan.family_size(f), f.gpus) for f in plan.families]
    return [whole, estimate(subject.name, COMMON, plan.common_size()), *families] if families else [whole]


def size_key(size: Size) -> str:
    """How a baseline names a size."""
    return {None: f"{size.package} (whole)", COMMON: size.package}.get(size.family, size.package)


def budget_findings(
    sizes: Sequence[Size], budgets: Sequence[Budget], baseline: Mapping[str, int], used: set[Budget]
) -> Iterator[Finding]:
    """A package's own name means the package as it was given: whole, or the common one if it is split."""
    is_split = any(size.family and not size.estimated for size in sizes)
    for size in sizes:
        if size.family is None and is_split:
            continue
        names = [size.family or "", *([] if size.family == COMMON and not is_split else [size.package])]
        for budget in budgets:
            if not any(name and fnmatch.fnmatchcase(name.lower(), budget.pattern) for name in names):
                continue
            used.add(budget)
            before = baseline.get(size_key(size))
            limit = budget.size if budget.growth is None else before and int(before * (1 + budget.growth / 100))
            if limit is not None and size.installed > limit:
                what = f"{'would install' if size.estimated else 'installs'} {human_size(size.installed)}"
                since = f" ({budget.growth:g}% over the baseline)" if budget.growth is not None else ""
                yield Finding("budget", size.package, f"it {what}, over its budget of {human_size(limit)}{since}")


@dataclass(frozen=True)
class Headroom:
    path: str
    # Both None if the GPU section is linked last, where nothing has to reach across it.
    free: int | None
    spare_targets: int | None


def headroom_of(file: CodeFile) -> Headroom | None:
    host = file.inventory.host
    if not host or not host.elf.is_linked or not host.gpu_sections or not host.elf.loads:
        return None
    first = min(gpu.section.sh_addr for gpu in host.gpu_sections)
    own = {gpu.section.name for gpu in host.gpu_sections} | {".dynstr", ".tbss"}
    others = [s for s in host.elf.sections if s.loaded and s.sh_size and s.name not in own]
    if not any(section.sh_addr > first for section in others):
        return Headroom(file.path, None, None)
    free = max(0, _REACH - (max(s.end_address for s in others) - min(load.p_vaddr for load in host.elf.loads)))
    # Packs can overlap, so each target counts once in each container.
    per_target: Counter[str] = Counter()
    for unit in file.units:
        per_target.update({entry.target.id: part.stored_size(entry) for part in unit.parts for entry in part.code})
    return Headroom(file.path, free, free // max(1, *per_target.values())) if per_target else None
