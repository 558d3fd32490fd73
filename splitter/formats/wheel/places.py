"""For each GPU, a directory to point --find-links at."""

import html
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from splitter.base.checksum import file_digest
from splitter.base.files import write_file
from splitter.base.session import Session
from splitter.formats.wheel import names
from splitter.formats.wheel.label import requirements
from splitter.formats.wheel.planning import metapackage
from splitter.formats.wheel.reading import read_label
from splitter.formats.wheel.writing import write_wheel
from splitter.gpu.devices import Gpu, parse_gpus
from splitter.gpu.families import Family
from splitter.package import Package

# Markers are judged for a usual Linux, and not for this machine, so that the output is the same everywhere.
_LINUX = {
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_release": "6.1",
    "platform_version": "1",
    "platform_python_implementation": "CPython",
    "implementation_name": "cpython",
    "implementation_version": "3.12.0",
    "python_version": "3.12",
    "python_full_version": "3.12.0",
}


class _Stack:
    """The wheels that a run has written."""

    def __init__(self, wheels: Sequence[Package]) -> None:
        self._by_key = {(wheel.name, wheel.version, wheel.architecture): wheel for wheel in wheels}
        self._requirements: dict[str, list[Requirement]] = defaultdict(list)
        self._families: dict[Package, list[Family]] = defaultdict(list)
        for wheel in wheels:
            if not wheel.membership:
                self._requirements[wheel.name] += requirements(wheel)
            elif wheel.membership.family:
                family = Family(wheel.membership.family, parse_gpus([wheel.membership.gpus]))
                self._families[self._by_key[wheel.membership.common, wheel.version, wheel.architecture]].append(family)
        self._below = {common: self._split_below(common) for common in self._families}

    @property
    def gpus(self) -> list[Gpu]:
        return names.processors(gpu.name for own in self._families.values() for each in own for gpu in each.gpus)

    def metapackages(self, only: Gpu | None) -> list[Package]:
        return [metapackage(common, own, only, self._below[common]) for common, own in self._families.items()]

    def _split_below(self, common: Package) -> dict[str, list[Family]]:
        """The split projects that it needs, also through wheels that were only passed on."""
        machine = "aarch64" if "aarch64" in common.architecture else "x86_64"
        seen, pending = set(), [(common.name, "")]
        while pending:
            project, extra = step = pending.pop()
            if step not in seen:
                seen.add(step)
                for each in self._requirements[project]:
                    if _applies(each, {**_LINUX, "platform_machine": machine, "extra": extra}):
                        pending += ((canonicalize_name(each.name), wanted) for wanted in ("", *each.extras))
        needed = {project for project, _ in seen} - {common.name}
        return {other.name: own for other, own in self._families.items() if other.name in needed}


def _applies(requirement: Requirement, environment: dict[str, str]) -> bool:
    # A comparison that has no meaning holds for no installer.
    with suppress(ValueError):
        return not requirement.marker or requirement.marker.evaluate(environment)
    return False


def write_places(paths: Sequence[Path], directory: Path, session: Session) -> None:
    """Each has a link to every wheel, so that extras work there, and metapackages of its own."""
    stack = _Stack([read_label(path) for path in sorted(paths)])
    metapackages = {_file_name(package): package for package in stack.metapackages(None)}
    shared = [path for path in paths if path.name not in metapackages]
    found = session.workers.map("Hashing", lambda path: file_digest(path, "sha256"), shared, lambda p: p.stat().st_size)
    digests = {path.name: digest for path, digest in zip(shared, found, strict=True)}
    for name in metapackages:
        (directory / name).unlink()
    _complete(directory, list(metapackages.values()), digests, session)
    for gpu in stack.gpus:
        place = directory / names.place_of(gpu)
        place.mkdir()
        for name in digests:
            (place / name).symlink_to(f"../{name}")
        _complete(place, stack.metapackages(gpu), digests, session)


def _file_name(package: Package) -> str:
    assert package.identity
    return package.identity.file_name


def _complete(directory: Path, metapackages: Sequence[Package], shared: Mapping[str, str], session: Session) -> None:
    """With a page, because a static host lists no directory."""
    digests = dict(shared)
    for package in metapackages:
        path = directory / _file_name(package)
        write_wheel(package, path, session)
        digests[path.name] = file_digest(path, "sha256")
    links = (
        f'<a href="{quote(name)}#sha256={digests[name]}">{html.escape(name)}</a><br>\n' for name in sorted(digests)
    )
    page = f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>Wheels</title>\n{"".join(links)}'
    write_file(directory / names.PAGE, [page.encode(errors="replace")])
