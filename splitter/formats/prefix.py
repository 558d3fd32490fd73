"""Directories such as lib/, bin/ and share/, with no metadata: Nix's store paths, and whatever has a prefix."""

import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from splitter.base.choices import Role
from splitter.base.errors import BadInputError
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.formats import bare
from splitter.formats.disk import read_directory, write_directories
from splitter.formats.protocol import Naming, PackagePlan, Packaging, SplitSpec
from splitter.package import ANY_ARCHITECTURE, Identity, Membership, Package
from splitter.store.layout import IMAGE, PREFIX
from splitter.store.manifest import PACKAGE_NAME, read_manifest
from splitter.tree import FileTree


class PrefixFormat(Packaging):
    """Where `split` has put them, the directories' names say what they are. Anywhere else their files do."""

    name = default_output = "prefix"
    layout = PREFIX

    def recognises(self, path: Path) -> bool:
        return bool(_common_beside(path))

    def read(self, path: Path, session: Session) -> Package:
        return replace(self.read_label(path, session), tree=read_directory(path))

    def read_label(self, path: Path, session: Session) -> Package:
        common, membership = _common_beside(path), None
        assert common
        if common != path:
            family, rows = path.name.removeprefix(f"{common.name}-"), []
            # Damage to the manifest is for those who read the common directory to report.
            with suppress(BadInputError):
                rows = read_manifest(Span.of_file(_manifest_in(common))).families
            gpus = (gpu for row in rows if row.name == family for gpu in row.gpus)
            membership = Membership(common.name, family, " ".join(gpus))
        return Package(self.name, FileTree(str(path)), identity_of(path.name, common.name), membership)

    def adopt(self, package: Package, naming: Naming, templates: Path | None) -> Package:
        path, elf = bare.named_after(package)
        if package.bare and not elf:
            identity = replace(identity_of(plain_name(path), plain_name(path)), file_name=path)
            return replace(package, identity=identity, adopted=True)
        stem = posixpath.basename(path).partition(".so")[0] or posixpath.basename(posixpath.abspath(package.origin))
        name = naming.name or plain_name(stem)
        if not PACKAGE_NAME.fullmatch(name):
            raise BadInputError(package.origin, f"'{name}' is not a valid name", "use letters, digits and + . _ -")
        placed = bare.placed(package, elf, self.layout) if package.bare else package
        return replace(placed, identity=identity_of(name, name), adopted=True, bare=False)

    def plan(self, source: Sequence[SplitSpec], templates: Path | None) -> list[list[PackagePlan]]:
        return [_plans(spec) for spec in source]

    def file_name(self, identity: Identity, ambiguous: bool) -> str:
        return identity.file_name or identity.name

    def write(self, packages: Mapping[Path, Package], session: Session) -> None:
        """A lone file that nothing was split from is written as a file again."""
        places = {path: session.scratch.new_path() if each.bare else path for path, each in packages.items()}
        write_directories([(packages[path].tree, place) for path, place in places.items()], session)
        for path in (path for path, each in packages.items() if each.bare):
            (places[path] / path.name).rename(path)

    def metapackage(self, common: Package) -> str:
        return ""

    def installer(self, common: Package) -> str:
        return "prefix"


def _plans(spec: SplitSpec) -> list[PackagePlan]:
    original = spec.package
    common = Package(original.format, FileTree(original.origin), original.identity, bare=original.bare)
    plans = [PackagePlan(Role.COMMON, common)]
    for family in spec.families:
        identity = identity_of(f"{original.name}-{family.name}", original.name)
        membership = Membership(original.name, family.name, " ".join(gpu.name for gpu in family.gpus))
        plans.append(
            PackagePlan(Role.FAMILY, Package(original.format, FileTree(original.origin), identity, membership), family)
        )
    return plans


def identity_of(name: str, common: str) -> Identity:
    return Identity(name, "0", ANY_ARCHITECTURE, (common, "0"))


def plain_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9+._-]+", "-", text).strip("+._-")[:60] or "gpu-data"


def _manifest_in(common: Path) -> Path:
    return common / PREFIX.manifest_path(common.name)


def _common_beside(path: Path) -> Path | None:
    """The directory itself, or the one whose name with a family's is its own."""
    words = path.name.split("-") if PACKAGE_NAME.fullmatch(path.name) and path.is_dir() else []
    candidates = (path.with_name("-".join(words[:count])) for count in range(len(words), 0, -1))
    return next((each for each in candidates if os.path.isfile(_manifest_in(each))), None)


class ImageFormat(PrefixFormat):
    """The files of an image that concern GPUs. Its parts become layers, and are never directories."""

    name = default_output = "image"
    layout = IMAGE

    def recognises(self, path: Path) -> bool:
        return False
