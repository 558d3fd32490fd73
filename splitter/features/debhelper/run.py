"""The whole job of dh_archsplit: splitting a package's tree inside a build."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from splitter.base.choices import Role
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.reasons import Reason
from splitter.base.scratch import Scratch
from splitter.base.session import Session
from splitter.base.signals import uninterrupted
from splitter.base.span import Span
from splitter.config.data_rules import gpu_in
from splitter.config.settings import Config, Settings
from splitter.elf.machines import BY_DEBIAN_NAME
from splitter.features.debhelper.build import Build
from splitter.features.debhelper.source_control import SplitStanzas, packages_to_split, write_variables
from splitter.features.debhelper.stanzas import CONTROL
from splitter.features.merge.builds import merge_builds
from splitter.features.split.division import Division, divide, nothing_to_split
from splitter.features.split.plan import plan_package
from splitter.features.split.write import fill_package
from splitter.features.verify.run import require_verified
from splitter.formats.deb.documents import lintian_overrides, overrides_path
from splitter.formats.deb.metadata import CONTROL_DIRECTORY
from splitter.formats.deb.relations import Relations
from splitter.formats.deb.templates import find_templates
from splitter.formats.disk import move_into, write_directories
from splitter.formats.protocol import PackagePlan
from splitter.formats.registry import DIRECTORY
from splitter.gpu.families import Family
from splitter.package import ANY_ARCHITECTURE, Identity, Package
from splitter.report.reasons import sentence
from splitter.scan.classify import classify, inventories
from splitter.tree import FileTree

# dpkg-gencontrol fills it in.
_VERSION = "${binary:Version}"
# From compat 14 on, dh_compress runs after dh_archsplit.
_COMPRESSED_LATER = tuple(f"usr/share/{name}/" for name in ("doc", "fonts", "info", "man"))


def split_in_build(build: Build, session: Session) -> None:
    """A warning may end in a stanza, after an empty line."""
    config = build.load_config()
    for stanzas in packages_to_split(build, find_templates(None)):
        with session.scratch_space(CONTROL.parent.resolve()):
            _Split(stanzas, build, config, session).run()


class _Split:
    def __init__(self, stanzas: SplitStanzas, build: Build, config: Config, session: Session) -> None:
        self._name, self._stanzas, self._build, self._session = stanzas.name, stanzas, build, session
        self._root = build.trees[self._name]
        # debhelper will make everything under /etc a conffile, and compress the documents.
        exclusions = tuple((f"/{top}", True) for top in ("etc/", *_COMPRESSED_LATER))
        in_build = Settings(version_suffix="", exclusions=exclusions, apart=frozenset(stanzas.listed))
        self._settings = in_build.over(config.for_package(self._name))

    def run(self) -> None:
        if not self._is_splittable_here():
            self._leave_whole(f"only amd64 and arm64 files can be split, not {self._build.host_architecture}")
            return
        builds = self._read_builds()
        division = self._divide(builds)
        if not division.families:
            foreign = next((left for left in division.leftovers if left.reason is Reason.OTHER_MACHINE), None)
            if not foreign:
                raise nothing_to_split(division)
            self._leave_whole(f"{foreign.path}: {sentence(foreign.reason, foreign.details)}")
            return
        self._session.warnings += division.warnings_with_leftovers(self._name)
        self._session.warnings += self._stanzas.compare(division.families)
        listed = [family for family in division.families if family.name in self._stanzas.listed]
        same = self._stanzas.multi_arch_same
        relations = Relations(
            self._name, _VERSION, listed, division.descriptor_version, repack=False, multi_arch_same=same
        )
        variables = self._stanzas.variables(relations)

        debug_trees = self._debug_trees()
        debug_files = {member.path: content for tree in debug_trees.values() for member, content in tree.files()}
        filled = fill_package(plan_package(division, self._plans(relations)), debug_files, {}, self._session)
        staged = self._stage(filled.outputs)
        if self._build.verify:
            require_verified(builds, list(map(self._read, staged.values())), self._session)

        # All is proved, and only renames remain.
        with uninterrupted():
            self._mend_debug_files(filled.debug_files, debug_trees, staged[self._name])
            self._install(staged)
            self._write_overrides({relations.package_of(family): family for family in relations.families})
            write_variables(variables)

    def _is_splittable_here(self) -> bool:
        machine = BY_DEBIAN_NAME.get(self._stanzas.architecture)
        return self._stanzas.architecture == ANY_ARCHITECTURE or bool(machine and machine.splittable)

    def _leave_whole(self, why: str) -> None:
        """The same stanzas serve every architecture, so here the other packages are built empty."""
        if self._build.other_builds:
            raise ArchsplitError(f"the builds of {self._name} cannot be merged: {why}", "build all targets at once")
        self._session.warnings.append(f"{self._name} stays whole, and its families are empty packages: {why}")
        self._write_overrides({})
        write_variables(self._stanzas.empty_variables())

    def _read(self, root: Path) -> Package:
        return DIRECTORY.read(root, self._session)

    def _named(self, name: str, package: Package) -> Package:
        """A tree has no control file yet, so its stanza says who it is."""
        architecture = self._stanzas.architecture
        identity = Identity(name, _VERSION, architecture, (self._name, _VERSION), BY_DEBIAN_NAME.get(architecture))
        return replace(package, identity=identity, membership=None, metadata={}, metadata_files={})

    def _read_builds(self) -> list[Package]:
        if not self._root.is_dir():
            raise BadInputError(str(self._root), "no GPU code found")
        own = self._named(self._name, self._read(self._root))
        others = (self._read(other).tree for other in self._build.other_builds)
        return [own, *(_gpu_files(tree, own, self._settings, self._session.scratch) for tree in others)]

    def _divide(self, builds: Sequence[Package]) -> Division:
        package, united = builds[0], None
        if len(builds) > 1:
            package, united = merge_builds(builds, self._session, keep_first=True)
        return replace(divide(package, self._settings, self._session, united), unrecorded=_COMPRESSED_LATER)

    def _plans(self, relations: Relations) -> list[PackagePlan]:
        """Only of the packages that get files. debhelper gives them their documents and control files."""
        empty = Package(DIRECTORY.name, FileTree(str(self._root)))
        families = (
            PackagePlan(Role.FAMILY, self._named(relations.package_of(f), empty), f) for f in relations.families
        )
        return [PackagePlan(Role.COMMON, self._named(self._name, empty)), *families]

    def _debug_trees(self) -> dict[Path, FileTree]:
        roots = (Path("debian/.debhelper", self._name, "dbgsym-root"), *self._build.trees.values())
        return {root: self._read(root).tree for root in roots if (root / "usr/lib/debug").is_dir()}

    def _stage(self, outputs: Sequence[PackagePlan]) -> dict[str, Path]:
        staged = {output.package.name: self._session.scratch.new_path() for output in outputs}
        write_directories([(output.package.tree, staged[output.package.name]) for output in outputs], self._session)
        return staged

    def _mend_debug_files(self, mended: Mapping[str, Span], trees: Mapping[Path, FileTree], common: Path) -> None:
        for path, content in mended.items():
            for root in (root for root, tree in trees.items() if path in tree.members):
                shutil.copyfile(str(content.source), (common if root == self._root else root) / path)

    def _install(self, staged: Mapping[str, Path]) -> None:
        old = self._session.scratch.new_path()
        shutil.move(self._root, old)
        shutil.move(staged[self._name], self._root)
        if (old / CONTROL_DIRECTORY).is_dir():
            shutil.move(old / CONTROL_DIRECTORY, self._root / CONTROL_DIRECTORY)
        for package, root in staged.items():
            if package != self._name:
                move_into(root, self._build.trees[package])

    def _write_overrides(self, families: Mapping[str, Family]) -> None:
        """`families` are those with code, by their packages."""
        common = self._named(self._name, self._read(self._root))
        for package in self._stanzas.companions:
            text = lintian_overrides(package, common, families.get(package), self._stanzas.templates)
            file = self._build.trees[package] / overrides_path(package)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes((file.read_bytes() + b"\n" if file.exists() else b"") + text)
            # dh_fixperms has run already.
            for made in (file, *file.parents[:3]):
                made.chmod(0o755 if made.is_dir() else 0o644)


def _gpu_files(build: FileTree, own: Package, settings: Settings, scratch: Scratch) -> Package:
    """Another build's versions of the package's libraries, and its data files for the package's directories."""

    def data_directories(package: Package) -> dict[str, str]:
        files = (file for file in classify(package, settings, scratch) if not file.holder)
        return {f.path: f.data.directory for f in files if f.data and (f.data.rule.gpus or gpu_in(f.path))}

    own_directories, theirs = set(data_directories(own).values()), data_directories(Package(own.format, build))
    libraries = {path for path, inventory in inventories(own) if inventory.host and inventory.host.wrappers}
    if missing := libraries - build.members.keys():
        raise BadInputError(build.origin, f"the build lacks {min(missing)}")
    part = FileTree(build.origin)
    for path, member in build.members.items():
        if path in libraries:
            part.add(replace(own.tree.members[path], content=member.content), like=own.tree)
        elif theirs.get(path) in own_directories:
            # dh_fixperms has not seen it.
            part.add(replace(member, mode=0o644) if member.content else member, like=own.tree)
    return Package(own.format, part, own.identity)
