"""The split packages that are installed."""

import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from debian.deb822 import Deb822
from debian.debian_support import Version

from splitter.base.limits import KIB
from splitter.base.span import Span
from splitter.base.text import read_text
from splitter.config.load import read_config
from splitter.elf.machines import BY_DEBIAN_NAME, MACHINES
from splitter.formats.deb.control import FAMILY_FIELD, GPUS_FIELD, PACKAGE_FIELD
from splitter.formats.deb.dependencies import parse_relations, relations_on
from splitter.formats.deb.relations import needs_families
from splitter.formats.protocol import Packaging
from splitter.formats.registry import FORMATS
from splitter.gpu.devices import Gpu, parse_gpus
from splitter.package import ANY_ARCHITECTURE
from splitter.scan.evidence import evidence_for
from splitter.store.layout import MULTIARCH
from splitter.store.manifest import Manifest, read_manifest

_STATUS = "var/lib/dpkg/status"
# The loader's advice goes by this file. See loader/hint.c.
SELECTION_FILE = "usr/share/archsplit/selection"


@dataclass(frozen=True)
class InstalledFamily:
    name: str
    package: str
    gpus: list[Gpu]
    # In bytes; None if the family is not installed.
    size: int | None


@dataclass(frozen=True)
class InstalledLibrary:
    # With `:ARCH` for a foreign architecture, as are its families' packages.
    package: str
    version: str
    families: list[InstalledFamily]
    # A newer, unsplit version that a family's Breaks keeps back.
    kept_back: str | None
    # It works on every GPU, because its only per-GPU files are optional.
    is_optional: bool = False
    is_from_apt: bool = True

    @property
    def served(self) -> set[Gpu]:
        """The GPUs that some family has code for, installed or not."""
        return {gpu for family in self.families for gpu in family.gpus}

    def lacks_code_for(self, gpu: Gpu) -> bool:
        """Whether it has code for the GPU's vendor, and none for the GPU."""
        served = self.served
        return not self.is_optional and gpu not in served and type(gpu) in map(type, served)


def installed_selection(root: Path | None) -> list[str] | None:
    """The labels of the installed selector. None if there is none."""
    path = (root or Path("/")) / SELECTION_FILE
    return read_text(Span.of_file(path)).partition("\n")[2].split() if path.is_file() else None


def installed_libraries(root: Path | None = None) -> list[InstalledLibrary]:
    """The common packages, by the status file under `root`."""
    top = root or Path("/")
    installed = _installed_packages(top / _STATUS)
    native = next((_architecture(package) for package in installed if package["Package"] == "dpkg"), None)
    families = defaultdict(list)
    for package in installed:
        if FAMILY_FIELD in package:
            families[package.get(PACKAGE_FIELD), _architecture(package)].append(package)
    libraries = []
    for package in installed:
        name, architecture = package["Package"], _architecture(package)
        manifest = top / MULTIARCH.manifest_path(name, BY_DEBIAN_NAME.get(architecture))
        if manifest.is_file() or needs_families(package):
            qualifier = f":{architecture}" if native and architecture not in (native, ANY_ARCHITECTURE) else ""
            libraries.append(_library(package, families[name, architecture], manifest, qualifier, top))
    return [*libraries, *_of_other_formats(top)]


def _of_other_formats(top: Path) -> Iterator[InstalledLibrary]:
    """Those that share a loader, as Debian's do. Their files say what is installed."""
    layouts = {each.layout for each in FORMATS if isinstance(each, Packaging) and not each.layout.has_own_loaders}
    machines = (None, *MACHINES.values())
    patterns = {layout.manifest_path("*", machine) for layout in layouts - {MULTIARCH} for machine in machines}
    for file in sorted(file for pattern in patterns for file in top.glob(pattern)):
        manifest, families = read_manifest(Span.of_file(file)), []
        for row in manifest.families:
            files = [top / manifest.linked_data.get(path, path) for path in row.paths]
            size = sum(each.stat().st_size for each in files) if all(map(Path.is_file, files)) else None
            families.append(InstalledFamily(row.name, row.package, parse_gpus(row.gpus), size))
        if manifest.layout:
            yield InstalledLibrary(manifest.name, "", families, None, _is_optional(manifest), is_from_apt=False)


def _installed_packages(status: Path) -> list[Deb822]:
    if not status.is_file():
        return []
    with status.open(encoding="utf-8", errors="replace") as file:
        paragraphs = Deb822.iter_paragraphs(file, use_apt_pkg=False)
        return [p for p in paragraphs if p.get("Status", "").endswith(" installed") and "Package" in p]


def _architecture(package: Mapping[str, str]) -> str:
    return package.get("Architecture", ANY_ARCHITECTURE)


def _library(
    common: Deb822, installed: Sequence[Deb822], manifest: Path, qualifier: str, top: Path
) -> InstalledLibrary:
    name, version = common["Package"], common.get("Version", "0")
    stored = read_manifest(Span.of_file(manifest)) if manifest.is_file() else None
    rows = stored.families if stored else []
    families = {
        row.name: InstalledFamily(row.name, row.package + qualifier, parse_gpus(row.gpus), None) for row in rows
    }
    for package in installed:
        family, kib = package[FAMILY_FIELD], package.get("Installed-Size", "0")
        gpus, size = parse_gpus([package.get(GPUS_FIELD, "")]), KIB * int(kib) if kib.isdecimal() else 0
        families[family] = InstalledFamily(family, package["Package"] + qualifier, gpus, size)

    blocks = [r for package in installed for r in relations_on(name, parse_relations(package, "Breaks", "Conflicts"))]
    # apt-cache is slow, so it is asked only if a relation can apply to a later version at all.
    may_block = any(relation.operator in (">>", ">=", ">") for relation in blocks)
    newer = _newer_unsplit(top, name + qualifier, version) if may_block else None
    kept_back = newer if newer and any(relation.admits(newer) for relation in blocks) else None
    return InstalledLibrary(
        name + qualifier, version, list(families.values()), kept_back, bool(stored and _is_optional(stored))
    )


def _is_optional(manifest: Manifest) -> bool:
    if manifest.pack_directories:
        return False
    rules = read_config(None).for_package(manifest.name).data
    return all((file := evidence_for(path, None, rules)) and file.rule.optional for path in manifest.data_files)


def _newer_unsplit(top: Path, name: str, version: str) -> str | None:
    if not shutil.which("apt-cache"):
        return None
    elsewhere = [
        f"-oDir={top.absolute()}",
        f"-oDir::State::status={top.absolute() / _STATUS}",
        "-oDir::Cache::pkgcache=",
        "-oDir::Cache::srcpkgcache=",
    ]
    command = ["apt-cache", *(elsewhere if top != Path("/") else ()), "show", "--no-all-versions", name]
    candidate = Deb822(subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout)
    newer = "Version" in candidate and Version(candidate["Version"]) > Version(version)
    return str(candidate["Version"]) if newer and not needs_families(candidate) else None
