"""Debian's rules for names, versions and relations, which hold for a .deb and for a package's tree alike."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from splitter.base.findings import Finding
from splitter.base.session import Session
from splitter.config.settings import Settings
from splitter.elf.machines import Machine
from splitter.formats.deb import built_for, metadata, metadata_checks, planning, relation_checks, relations, siblings
from splitter.formats.deb.documents import doc_directory, overrides_path
from splitter.formats.deb.loader_package import loader_package
from splitter.formats.deb.naming import adopted
from splitter.formats.deb.repacking import is_repack, repacked_alone, version_suffix
from splitter.formats.deb.templates import find_templates
from splitter.formats.protocol import Naming, PackagePlan, Packaging, Publisher, SplitSpec, VersionChange
from splitter.gpu.devices import Gpu
from splitter.gpu.families import Family
from splitter.gpu.lists import GpuList
from splitter.package import Package
from splitter.store.layout import MULTIARCH
from splitter.store.split_set import SplitPackage
from splitter.tree import FileTree, Member


class DebianRules(Packaging, Publisher):
    """All of a format but reading and writing it."""

    default_output = "deb"
    layout = MULTIARCH
    loader_name = relations.LOADER_PACKAGE

    def plan(self, source: Sequence[SplitSpec], templates: Path | None) -> list[list[PackagePlan]]:
        return planning.plan_source(source, find_templates(templates))

    def plan_addition(self, published: SplitSpec, new: Sequence[Family], templates: Path | None) -> list[PackagePlan]:
        return planning.plan_addition(published, new, find_templates(templates))

    def left_behind(self, changes: Sequence[VersionChange], inputs: Sequence[Path], session: Session) -> list[str]:
        return siblings.left_behind(changes, inputs, session)

    def adopt(self, package: Package, naming: Naming, templates: Path | None) -> Package:
        return adopted(package, naming, find_templates(templates), self.layout)

    def links_data(self, package: Package, settings: Settings) -> bool:
        return is_repack(package, settings)

    def joined(self, tree: FileTree, metadata_files: Mapping[str, Member], session: Session) -> FileTree:
        return tree.with_metadata(metadata.CONTROL_DIRECTORY, metadata_files)

    def installed_size(self, package: Package) -> int:
        return metadata.installed_size(package)

    def pinned_files(self, package: Package) -> set[str]:
        return metadata.conffiles(package)

    def declared_gpus(self, package: Package) -> tuple[GpuList, str] | None:
        return built_for.declared_gpus(package)

    def pruned(self, package: Package, gpus: Sequence[Gpu], settings: Settings) -> Package:
        suffix = version_suffix(settings.version_suffix, [package.version]) if package.identity else ""
        return repacked_alone(built_for.narrowed(package, gpus), suffix)

    def pruning_differences(self, before: Package, after: Package) -> list[str]:
        suffix = after.version.removeprefix(before.version) if before.identity else ""
        return list(metadata_checks.disagreements([repacked_alone(before, suffix), after]))

    def united(self, builds: Sequence[Package]) -> tuple[Package, list[str]]:
        return built_for.widened(builds), list(metadata_checks.disagreements(builds))

    def metapackage(self, common: Package) -> str:
        return relations.metapackage(common.name)

    def loader_package(self, machine: Machine, loader: bytes) -> Package:
        return loader_package(self.name, machine, self.layout.loader_path(machine), loader)

    def added_paths(self, package: Package) -> tuple[str, ...]:
        return f"{doc_directory(package.name)}/", overrides_path(package.name)

    def relation_findings(self, split: SplitPackage) -> Iterable[Finding]:
        return relation_checks.relation_findings(split)

    def metadata_findings(self, original: Package, split: SplitPackage, session: Session) -> Iterable[Finding]:
        if split.is_packaged:
            yield from metadata_checks.control_findings(original, split)
        yield from metadata_checks.md5_findings(split.parts, session.workers)
