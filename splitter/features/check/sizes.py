"""Package sizes, their budgets, and the room left below the linker's 2 GiB."""

import fnmatch
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from splitter.base.findings import Finding, FindingKind
from splitter.base.limits import GIB
from splitter.base.text import human_size
from splitter.config.settings import Budget
from splitter.coverage.subjects import CodeFile, Subject
from splitter.features.split.division import divide_roughly
from splitter.formats.protocol import Packaging
from splitter.formats.registry import format_of
from splitter.gpu.devices import Gpu
from splitter.package import Package

COMMON = "common"
# What a 32-bit relative relocation can span.
_REACH = 2 * GIB


@dataclass(frozen=True)
class Size:
    package: str
    architecture: str
    # A family's name, COMMON, or None for the package as a whole before the split.
    family: str | None
    installed: int
    download: int | None = None
    gpus: tuple[Gpu, ...] = ()
    # The package does not exist yet.
    estimated: bool = False


def sizes_of(subject: Subject) -> tuple[Size, ...]:
    """The whole package first, then what it is or would be split into."""
    architecture = subject.split.architecture if subject.split else subject.package.architecture

    def actual(package: Package, family: str | None, gpus: Sequence[Gpu] = ()) -> Size:
        installed = format_of(package).installed_size(package)
        return Size(package.name or subject.name, architecture, family, installed, package.download_size, tuple(gpus))

    if split := subject.split:
        rows = [Size(subject.name, architecture, None, split.manifest.installed_size, split.manifest.download_size)]
        if split.is_packaged:
            rows.append(actual(split.common, COMMON))
        given = split.family_packages
        return (*rows, *(actual(given[name], name, gpus) for name, gpus in split.claims.items() if name in given))
    whole = actual(subject.package, None)
    if any(file.inventory.is_split_output for file in subject.files) or not isinstance(
        format_of(subject.package), Packaging
    ):
        return (whole,)
    division = divide_roughly(subject.package, subject.settings)
    if not division.families:
        return (whole,)

    def estimate(name: str, family: str, installed: int, gpus: Sequence[Gpu] = ()) -> Size:
        download = whole.download and whole.download * installed // whole.installed
        return Size(name, architecture, family, installed, download, tuple(gpus), estimated=True)

    families = (
        estimate(f"{subject.name}-{f.name}", f.name, division.family_size(f), f.gpus) for f in division.families
    )
    return (whole, estimate(subject.name, COMMON, division.common_size()), *families)


def by_baseline_key(sizes: Sequence[Size]) -> dict[str, int]:
    """A name has its architecture only where it is there for several."""
    architectures = defaultdict(set)
    for size in sizes:
        architectures[size.package].add(size.architecture)
    return {_baseline_key(size, len(architectures[size.package]) > 1): size.installed for size in sizes}


def _baseline_key(size: Size, with_architecture: bool) -> str:
    name = f"{size.package}:{size.architecture}" if with_architecture else size.package
    return name if size.family else f"{name} (whole)"


def budget_findings(
    sizes: Sequence[Size], budgets: Sequence[Budget], baseline: Mapping[str, int], used: set[Budget]
) -> Iterator[Finding]:
    """A package's own name means the package as it was given: whole, or the common one if it is split.

    Each budget that matches is added to `used`.
    """
    is_split = any(size.family and not size.estimated for size in sizes)
    for size in sizes:
        if size.family is None and is_split:
            continue
        names = [size.family or "", *([] if size.family == COMMON and not is_split else [size.package])]
        for budget in budgets:
            if not any(name and fnmatch.fnmatchcase(name.lower(), budget.pattern) for name in names):
                continue
            used.add(budget)
            before = baseline.get(_baseline_key(size, True), baseline.get(_baseline_key(size, False)))
            limit = budget.size if budget.growth is None else before and int(before * (1 + budget.growth / 100))
            if limit is not None and size.installed > limit:
                what = f"{'would install' if size.estimated else 'installs'} {human_size(size.installed)}"
                since = f" ({budget.growth:g}% over the baseline)" if budget.growth is not None else ""
                yield Finding(
                    FindingKind.BUDGET, size.package, f"it {what}, over its budget of {human_size(limit)}{since}"
                )


@dataclass(frozen=True)
class Headroom:
    """How much more GPU code a host file can take before the linker fails."""

    path: str
    # Both None if the GPU section is linked last, where nothing has to reach across it.
    free: int | None
    spare_targets: int | None


def headroom_of(file: CodeFile) -> Headroom | None:
    """How much more GPU code fits before the linker fails. None unless it is a linked file with a GPU section."""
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
