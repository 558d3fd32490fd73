"""The .rpm file. Most runs meet none, so the modules that do the work are imported late."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from splitter.base.files import concatenate
from splitter.base.findings import Finding
from splitter.base.scratch import Scratch
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.config.settings import Settings
from splitter.elf.machines import Machine
from splitter.formats.protocol import BuildSystem, PackagePlan, Packaging, Publisher, SealedDatabase, SplitSpec
from splitter.formats.rpm import names
from splitter.gpu.devices import Gpu
from splitter.gpu.families import Family
from splitter.package import Identity, Package
from splitter.store.hints import install_commands
from splitter.store.split_set import SplitPackage
from splitter.tree import SET_ID, FileTree, Member, Owner, new_file

_INDEX = "repodata"


class RpmFormat(Packaging, Publisher, BuildSystem, SealedDatabase):
    name = default_output = names.FORMAT
    layout = names.LIB64
    loader_name = names.LOADER_PACKAGE
    database_paths = tuple(
        f"{directory}/{name}"
        for directory in ("usr/lib/sysimage/rpm", "usr/share/rpm", "var/lib/rpm")
        for name in ("rpmdb.sqlite", "Packages.db", "Packages")
    )

    def recognises(self, path: Path) -> bool:
        """So is a download that has failed, so that `read` says so."""
        return path.is_file() and (path.suffix == ".rpm" or Span.of_file(path).head(len(names.MAGIC)) == names.MAGIC)

    def read(self, path: Path, session: Session) -> Package:
        from splitter.formats.rpm import reading

        return reading.RpmFile(Span.of_file(path)).read(session)

    def read_label(self, path: Path, session: Session) -> Package:
        from splitter.formats.rpm import reading

        return reading.RpmFile(Span.of_file(path)).label()

    def write(self, packages: Mapping[Path, Package], session: Session) -> None:
        from splitter.formats.rpm import writing

        writing.write_rpms({path: package for path, package in packages.items() if not package.unopened}, session)
        for path, package in packages.items():
            if package.unopened:
                concatenate(path, [package.unopened])

    def file_name(self, identity: Identity, ambiguous: bool) -> str:
        from splitter.formats.rpm import label

        return label.file_name(identity)

    def is_index(self, directory: Path) -> bool:
        return directory.name == _INDEX and (directory / "repomd.xml").is_file()

    def listed_in(self, path: Path) -> list[Path]:
        """A directory with nothing but packages below it, as rpmbuild's RPMS and most repositories are."""
        found: list[Path] = []
        for top, directories, files in os.walk(path):
            directories[:] = sorted(name for name in directories if not self.is_index(Path(top, name)))
            if not all(name.endswith(".rpm") for name in files):
                return []
            found += (Path(top, name) for name in sorted(files))
        return found if all(map(self.recognises, found)) else []

    def pinned_files(self, package: Package) -> set[str]:
        """Whatever has a flag or a language, such as %config, since the installer treats those specially."""
        from splitter.formats.rpm import reading

        own = ((path, reading.attributes_of(member)) for path, member in package.tree.members.items())
        return {path for path, attributes in own if attributes.flags or attributes.language}

    def pruned(self, package: Package, gpus: Sequence[Gpu], settings: Settings) -> Package:
        from splitter.formats.rpm import label, planning

        return label.relabelled(package, planning.repacked(label.header_of(package), settings.version_suffix))

    def pruning_warnings(self, package: Package, path: Path) -> list[str]:
        from splitter.formats.rpm import planning

        return planning.signature_warnings(package)

    def pruning_differences(self, before: Package, after: Package) -> list[str]:
        from splitter.formats.rpm import checks, label

        if after.format != self.name:
            return ["its format"]
        return list(checks.losses(label.header_of(before), label.header_of(after)))

    def plan(self, source: Sequence[SplitSpec], templates: Path | None) -> list[list[PackagePlan]]:
        from splitter.formats.rpm import planning

        return planning.plan_source(source)

    def plan_addition(self, published: SplitSpec, new: Sequence[Family], templates: Path | None) -> list[PackagePlan]:
        from splitter.formats.rpm import planning

        return planning.plan_addition(published, new)

    def links_data(self, package: Package, settings: Settings) -> bool:
        """rpm has no way to let a file pass from one package to another that is not upgraded with it."""
        return True

    def united(self, builds: Sequence[Package]) -> tuple[Package, list[str]]:
        from splitter.formats.rpm import checks, label, tags

        if any(build.format != self.name for build in builds):
            return builds[0], ["their format"]
        digests = {tuple(label.header_of(build).strings(tags.Tag.FILE_DIGESTS)) for build in builds}
        return builds[0] if len(digests) == 1 else replace(builds[0], archive=None), checks.disagreements(builds)

    def metapackage(self, common: Package) -> str:
        return names.metapackage(common.name)

    def installer(self, common: Package) -> str:
        programs = ("dnf", "zypper", "microdnf", "yum")
        return install_commands(*(f"/usr/bin/{program} install" for program in programs))

    def loader_package(self, machine: Machine, loader: bytes) -> Package:
        from splitter.formats.rpm import planning

        return planning.loader_package(machine, loader)

    def added_paths(self, package: Package) -> tuple[str, ...]:
        from splitter.formats.rpm import planning

        return (f"{planning.licence_directory(package.name)}/",) if package.membership else ()

    def joined(self, tree: FileTree, metadata_files: Mapping[str, Member], session: Session) -> FileTree:
        """The files, and beside them the package, which alone can have their flags and their owners' names."""
        from splitter.formats.rpm import label, reading, writing

        members = {path: _without_foreign_rights(member) for path, member in tree.members.items()}
        joined = FileTree(tree.origin, members)
        if header := metadata_files.get(label.HEADER_FILE):
            package = reading.restored(tree, label.header_in(header, tree.origin))
            assert package.identity
            writing.write_rpms({(file := session.scratch.new_path()): package}, session)
            joined.add(new_file(label.file_name(package.identity), Span.of_scratch(file), tree.newest_time))
        return joined

    def relation_findings(self, split: SplitPackage) -> Iterable[Finding]:
        from splitter.formats.rpm import checks

        return checks.relation_findings(split)

    def metadata_findings(self, original: Package, split: SplitPackage, session: Session) -> Iterable[Finding]:
        from splitter.formats.rpm import checks

        return checks.metadata_findings(original, split)

    def package_in_build(self, tree: FileTree, name: str, version: str, architecture: str) -> Package:
        from splitter.formats.rpm import label, planning

        package = label.labelled(tree, planning.new_header(name, version, architecture, tree.origin))
        return replace(package, made_up=frozenset(package.metadata_files))

    def instruct(self, name: str, outputs: Sequence[PackagePlan], changed: Collection[str], directory: Path) -> None:
        from splitter.formats.rpm import rpmbuild

        rpmbuild.instruct(name, outputs, changed, directory)

    def audit(self, built: Sequence[Path], directory: Path) -> Iterable[str]:
        from splitter.formats.rpm import rpmbuild

        return rpmbuild.audit(built, directory)

    def stale_warnings(self, file: Span, is_changed: Callable[[str], bool], scratch: Scratch) -> list[str]:
        from splitter.formats.rpm import database

        return database.stale_warnings(file, is_changed, scratch)


def _without_foreign_rights(member: Member) -> Member:
    """In a directory a file belongs to whoever writes it, and must not run with that user's rights instead."""
    return member if member.owner == Owner() else replace(member, mode=member.mode & ~SET_ID)
