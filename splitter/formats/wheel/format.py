"""The wheel. The packaging libraries take a tenth of a second to import, so the modules that use them come late."""

import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from splitter.base import zips
from splitter.base.errors import BadInputError
from splitter.base.findings import Finding
from splitter.base.limits import MIB
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.formats.protocol import PackagePlan, Packaging, Publisher, SizeLimit, SplitSpec
from splitter.formats.wheel import names
from splitter.gpu.devices import Gpu
from splitter.gpu.families import Family
from splitter.package import Identity, Package
from splitter.store.layout import SITE_PACKAGES, dist_info_of
from splitter.store.split_set import SplitPackage
from splitter.tree import FileTree, Member


class WheelFormat(Packaging, Publisher):
    name = default_output = names.FORMAT
    layout = SITE_PACKAGES
    passes_on = holds_families = True
    # Wheels are built on old systems, whose zstd gives other bytes than any that can be installed today.
    keeps_bundles = True
    size_limit = SizeLimit(100 * MIB, "PyPI's 100 MB")

    def recognises(self, path: Path) -> bool:
        """A .zip of installed projects is none. A .whl that was cut short is one, so that `read` says so."""
        if not path.is_file() or path.suffix == ".zip" or Span.of_file(path).head(4) != zips.MAGIC:
            return False
        try:
            with zipfile.ZipFile(path) as archive:
                return any(map(names.LABEL_PATH.fullmatch, archive.namelist()))
        except zips.DAMAGE:
            return path.suffix == ".whl"

    def read(self, path: Path, session: Session) -> Package:
        from splitter.formats.wheel.reading import read_wheel

        return read_wheel(path, session)

    def read_label(self, path: Path, session: Session) -> Package:
        from splitter.formats.wheel.reading import WheelFile

        return WheelFile(path).label

    def plan(self, source: Sequence[SplitSpec], templates: Path | None) -> list[list[PackagePlan]]:
        from splitter.formats.wheel.planning import plan_wheel

        return list(map(plan_wheel, source))

    def plan_addition(self, published: SplitSpec, new: Sequence[Family], templates: Path | None) -> list[PackagePlan]:
        from splitter.formats.wheel.planning import family_plan

        common = published.package
        version = common.version if self.metapackage(common) else names.local_version(common.version)
        return [family_plan(common, family, version) for family in new]

    def file_name(self, identity: Identity, ambiguous: bool) -> str:
        return identity.file_name

    def write(self, packages: Mapping[Path, Package], session: Session) -> None:
        from splitter.formats.wheel.writing import write_wheel

        for path, package in packages.items():
            write_wheel(package, path, session)

    def publish(
        self,
        outputs: Mapping[Path, Sequence[Path]],
        given: Sequence[Path],
        top: Path,
        gpus: Sequence[Gpu],
        session: Session,
    ) -> None:
        from splitter.formats.wheel.places import write_places

        archives = [path for path in given if path.is_file() and self.accompanies(path)]
        write_places(outputs.values(), archives, top, gpus, session)

    def place_of(self, gpu: Gpu) -> str:
        return gpu.name

    def accompanies(self, path: Path) -> bool:
        return bool(names.SOURCE_ARCHIVE.fullmatch(path.name))

    def is_place(self, directory: Path) -> bool:
        has_page = directory.name == names.VARIANTS or (directory / names.PAGE).is_file()
        if not names.PLACE.fullmatch(directory.name) or not has_page:
            return False
        files = (each for each in directory.iterdir() if each.name != names.PAGE)
        return all(each.suffix == ".whl" or self.accompanies(each) for each in files)

    def held_twice(self, paths: Sequence[Path]) -> set[Path]:
        if not (own := [path for path in paths if path.suffix == ".whl" and "archsplit" in path.name]):
            return set()
        from splitter.formats.wheel.label import held_families
        from splitter.formats.wheel.reading import WheelFile

        held, families = set(), {}
        for path in own:
            # Whoever reads it will say what is wrong.
            with suppress(BadInputError):
                wheel = WheelFile(path).label
                held |= {(wheel.name, wheel.version, wheel.architecture, name) for name in held_families(wheel) or ()}
                if part := wheel.membership:
                    families[path] = part.common, part.version, wheel.architecture, part.family
        return {path for path, family in families.items() if family in held}

    def installer(self, common: Package) -> str:
        return f"pip {common.name} {common.version}"

    def require_fit(self, common: Package, loader: bytes) -> None:
        from splitter.formats.wheel.tags import require_fit

        require_fit(common, loader)

    def joined(self, tree: FileTree, metadata_files: Mapping[str, Member], session: Session) -> FileTree:
        return tree.with_metadata(dist_info_of(tree), metadata_files)

    def pinned_files(self, package: Package) -> set[str]:
        directory = f"{dist_info_of(package.tree)}/"
        return {path for path in package.tree.members if path.startswith(directory)}

    def pruning_warnings(self, package: Package, path: Path) -> list[str]:
        from splitter.formats.wheel.writing import rewriting_warnings

        return list(rewriting_warnings(package, path.name))

    def pruning_differences(self, before: Package, after: Package) -> list[str]:
        return self.united([before, after])[1]

    def united(self, builds: Sequence[Package]) -> tuple[Package, list[str]]:
        def differ(name: str) -> bool:
            return len({names.metadata_bytes(build, name) for build in builds}) > 1

        model = replace(builds[0], archive=None) if differ(names.RECORD) else builds[0]
        return model, list(filter(differ, (names.METADATA, names.WHEEL)))

    def metapackage(self, common: Package) -> str:
        """Only the common wheels of 0.2.0 have one."""
        chooser, text = names.chooser(common.name), names.metadata_bytes(common, names.METADATA)
        is_split = "archsplit" in common.metadata["build"]
        return chooser if is_split and f"\nRequires-Dist: {chooser}==".encode() in text else ""

    def added_paths(self, package: Package) -> tuple[str, ...]:
        note = SITE_PACKAGES.note_path(package.name)
        return (note, f"{dist_info_of(package.tree)}/") if package.membership else (note,)

    def relation_findings(self, split: SplitPackage) -> Iterable[Finding]:
        from splitter.formats.wheel.checks import relation_findings

        return relation_findings(split)

    def metadata_findings(self, original: Package, split: SplitPackage, session: Session) -> Iterable[Finding]:
        from splitter.formats.wheel.checks import metadata_findings

        return metadata_findings(original, split)
