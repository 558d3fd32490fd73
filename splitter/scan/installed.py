"""The split packages that dpkg has installed."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from debian.deb822 import Deb822
from debian.debian_support import Version

from splitter.base.span import Span
from splitter.deb.control import FAMILY_FIELD, GPUS_FIELD, PACKAGE_FIELD
from splitter.deb.manifest import SUFFIX, read_manifest
from splitter.elf.machines import BY_DEBIAN_NAME
from splitter.gpu.devices import Gpu, parse_gpus

_STATUS = "var/lib/dpkg/status"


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
    metapackage: str
    version: str
    families: list[InstalledFamily]
    # A newer, unsplit version that a family's Breaks keeps back.
    kept_back: str | None


def installed_libraries(root: Path | None = None) -> list[InstalledLibrary]:
    top = root or Path("/")
    status = top / _STATUS
    if not status.is_file():
        return []
    with status.open(encoding="utf-8", errors="replace") as file:
        paragraphs = Deb822.iter_paragraphs(file, use_apt_pkg=False)
        installed = [p for p in paragraphs if p.get("Status", "").endswith(" installed") and "Package" in p]
    native = next((p.get("Architecture") for p in installed if p["Package"] == "dpkg"), None)
    libraries = []
    for common in installed:
        name, architecture = common["Package"], common.get("Architecture", "all")
        if f"{name}-gpu" not in common.get("Depends", ""):
            continue
        qualifier = f":{architecture}" if native and architecture not in (native, "all") else ""
        own = [p for p in installed if p.get(PACKAGE_FIELD) == name and p.get("Architecture") == architecture]
        families = {row.name: row for row in _listed_families(top, name, architecture, qualifier)}
        for family in (p for p in own if FAMILY_FIELD in p):
            size = family.get("Installed-Size", "0")
            gpus, kib = parse_gpus([family.get(GPUS_FIELD, "")]), int(size) if size.isdecimal() else 0
            families[family[FAMILY_FIELD]] = InstalledFamily(
                family[FAMILY_FIELD], family["Package"] + qualifier, gpus, 1024 * kib
            )
        version = common.get("Version", "0")
        blocked = any(f"{name} (>>" in family.get("Breaks", "") for family in own)
        kept_back = _newer_unsplit(top, name, qualifier, version) if blocked else None
        libraries.append(
            InstalledLibrary(name + qualifier, f"{name}-all{qualifier}", version, list(families.values()), kept_back)
        )
    return libraries


def _listed_families(top: Path, name: str, architecture: str, qualifier: str) -> list[InstalledFamily]:
    machine = BY_DEBIAN_NAME.get(architecture)
    path = top / (f"usr/lib/{machine.triplet}" if machine else "usr/share") / "archsplit" / f"{name}{SUFFIX}"
    rows = read_manifest(Span.of_file(path)).families if path.is_file() else []
    return [InstalledFamily(row.name, row.package + qualifier, parse_gpus(row.gpus), None) for row in rows]


def _newer_unsplit(top: Path, name: str, qualifier: str, version: str) -> str | None:
    if not shutil.which("apt-cache"):
        return None
    elsewhere = [
        f"-oDir={top.absolute()}",
        f"-oDir::State::status={top.absolute() / _STATUS}",
        "-oDir::Cache::pkgcache=",
        "-oDir::Cache::srcpkgcache=",
    ]
    command = ["apt-cache", *(elsewhere if top != Path("/") else ()), "show", "--no-all-versions", name + qualifier]
    candidate = Deb822(subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout)
    newer = "Version" in candidate and Version(candidate["Version"]) > Version(version)
    return str(candidate["Version"]) if newer and f"{name}-gpu" not in candidate.get("Depends", "") else None
