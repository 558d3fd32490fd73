"""The work of dh_archsplit: splitting a package's tree inside a build."""

import posixpath
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from debian.substvars import Substvar, Substvars

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.output import Scratch, scratch_space
from splitter.base.span import Span
from splitter.base.text import human_size, read_text
from splitter.base.workers import Workers
from splitter.deb.control import FAMILY_FIELD, GPUS_FIELD, PACKAGE_FIELD, RELATION_FIELDS, Fields, parse_paragraphs
from splitter.deb.package import MemberType, Package
from splitter.deb.templates import Templates
from splitter.deb.tree import read_tree, write_trees
from splitter.elf.second_opinion import reader_name
from splitter.operations.assemble import INHERITED_FIELDS, Parts, divide_files, overrides_for
from splitter.operations.stanzas import stanza
from splitter.operations.verify import VerifyResult, verify_package
from splitter.plan.families import Family
from splitter.plan.merging import merge_builds
from splitter.plan.package import PackagePlan, nothing_to_split, plan_package
from splitter.plan.relations import Relations
from splitter.plan.settings import Config, Settings
from splitter.scan.data_files import by_name, series_of
from splitter.scan.inventory import scan_package
from splitter.scan.split_package import find_split_packages

_CONTROL = Path("debian/control")
# dpkg-gencontrol copies a field with this prefix into the binary package.
_BINARY = "XB-"
# From compat 14 on, dh_compress runs after dh_archsplit.
_COMPRESSED_LATER = tuple(f"usr/share/{name}/" for name in ("doc", "fonts", "info", "man"))
_LISTS = {GPUS_FIELD: "Gpus", "X-Archsplit-Targets": "Targets"}


@dataclass(frozen=True)
class Build:
    # The tree of each package that is built for this architecture and profile.
    trees: Mapping[str, Path]
    acted_on: frozenset[str]
    host_architecture: str
    config: Config
    templates: Templates
    # From compat 14 on, debhelper applies relation variables without being told.
    relations_applied: bool = False
    fail_unlisted: bool = False
    verify: bool = True
    # The installed trees of further builds, for other GPUs.
    other_builds: tuple[Path, ...] = ()
    warnings: list[str] = field(default_factory=list)


def split_in_build(build: Build, workers: Workers) -> None:
    stanzas = {
        s["Package"]: s for s in parse_paragraphs(read_text(Span.of_file(_CONTROL)), str(_CONTROL)) if "Package" in s
    }
    named = dict.fromkeys(s[_BINARY + PACKAGE_FIELD] for s in stanzas.values() if _BINARY + PACKAGE_FIELD in s)
    if not named:
        raise BadInputError(
            str(_CONTROL), f"no stanza has the field {_BINARY}{PACKAGE_FIELD}", "`archsplit stanzas` prints them"
        )
    for name in named:
        if name not in stanzas:
            raise BadInputError(str(_CONTROL), f"{_BINARY}{PACKAGE_FIELD} names {name}, which has no stanza")
        if name in build.acted_on and name in build.trees:
            with scratch_space(_CONTROL.parent.resolve()) as scratch:
                _Split(name, stanzas, build, scratch, workers).run()


class _Split:
    def __init__(
        self, name: str, stanzas: Mapping[str, Fields], build: Build, scratch: Scratch, workers: Workers
    ) -> None:
        self._name, self._stanzas, self._build, self._scratch, self._workers = name, stanzas, build, scratch, workers
        self._builds: list[Package] = []
        own = [p for p, s in stanzas.items() if s.get(_BINARY + PACKAGE_FIELD) == name and p in build.trees]
        # -pN alone means N with all that belongs to it; -N can leave one family out.
        self._companions = [package for package in own if package in build.acted_on] or own
        # The package of each listed family.
        self._listed = {
            stanzas[package][_BINARY + FAMILY_FIELD]: package
            for package in self._companions
            if _BINARY + FAMILY_FIELD in stanzas[package]
        }

    def run(self) -> None:
        plan = self._plan()
        listed = [family for family in plan.families if family.name in self._listed]
        relations = Relations(self._name, "${binary:Version}", listed, bool(plan.libraries), repack=False)
        self._check_stanzas(plan, relations)
        variables = self._variables(relations)
        self._check_variables(variables)

        debug_root = Path("debian/.debhelper", self._name, "dbgsym-root")
        debug_roots = [root for root in (debug_root, *self._build.trees.values()) if (root / "usr/lib/debug").is_dir()]
        debug_trees = {root: read_tree(root) for root in debug_roots}
        debug_files = {m.path: content for tree in debug_trees.values() for m, content in tree.files()}
        parts = divide_files(plan, relations, self._scratch, self._workers, debug_files)
        staged = self._stage(parts)
        if self._build.verify:
            self._verify(list(staged.values()))

        # All is proved, and only renames remain.
        for path, mended in parts.debug_files.items():
            for root in (root for root, tree in debug_trees.items() if path in tree.members):
                shutil.copyfile(
                    str(mended.source), (staged[self._name] if root == self._build.trees[self._name] else root) / path
                )
        self._install(staged)
        self._write_overrides(plan, relations)
        for package, values in variables.items():
            with Substvars.load_from_path(f"debian/{package}.substvars", missing_ok=True) as substvars:
                for key, value in values.items():
                    substvars.as_substvar[f"archsplit:{key}"] = Substvar(value, assignment_operator="?=")

    def _plan(self) -> PackagePlan:
        build, root = self._build, self._build.trees[self._name]
        if not root.is_dir():
            raise BadInputError(str(root), "no GPU code found")
        architecture = "all" if self._stanzas[self._name].get("Architecture") == "all" else build.host_architecture
        tree = replace(read_tree(root), fields=Fields([("Package", self._name), ("Architecture", architecture)]))
        # debhelper will make everything under /etc a conffile, and compress the documents.
        in_build = Settings(
            exclusions=tuple((f"/{top}", True) for top in ("etc/", *_COMPRESSED_LATER)), apart=frozenset(self._listed)
        )
        settings, merged = in_build.over(build.config.for_package(self._name)), None
        self._builds = [tree, *(_gpu_files(read_tree(other), tree, settings) for other in build.other_builds)]
        if build.other_builds:
            tree, merged = merge_builds(self._builds, self._scratch, keep_first=True)
        plan = plan_package(tree, settings, self._scratch, merged=merged, workers=self._workers)
        if not plan.families:
            raise nothing_to_split(plan)
        plan.unrecorded = _COMPRESSED_LATER
        build.warnings.extend(plan.warnings)
        build.warnings.extend(
            f"{left.path} ({human_size(left.size)}) stays in {self._name}: {left.reason}" for left in plan.leftovers
        )
        return plan

    def _check_stanzas(self, plan: PackagePlan, relations: Relations) -> None:
        build, own = self._build, self._stanzas[self._name]
        if relations.metapackage not in self._companions:
            raise MissingStanzaError(
                f"{relations.metapackage} has no stanza", stanza("all.stanza", own, build.templates)
            )
        for family, package in self._listed.items():
            if package != f"{self._name}-{family}":
                raise BadInputError(
                    str(_CONTROL), f"the package of the family {family} must be named {self._name}-{family}"
                )
            if family not in (found.name for found in plan.families):
                build.warnings.append(f"{self._name} has no code for {family}, so {package} is an empty package")
        for found in plan.families:
            if found.name not in self._listed:
                message = f"{self._name} has code for {found.name}, which has no stanza"
                missing = stanza("family.stanza", own, build.templates, found.name)
                if build.fail_unlisted:
                    raise MissingStanzaError(message, missing)
                build.warnings.append(f"{message}; it stays in {self._name}. To split it off, add:\n\n{missing}")

    def _variables(self, relations: Relations) -> dict[str, dict[str, str]]:
        """For each package, the relations that `split` would write into its control file."""

        def fill(template: str, values: dict[str, str]) -> dict[str, str]:
            fields = self._build.templates.fields(template, dict.fromkeys(INHERITED_FIELDS.values(), "") | values)
            lists = {key: fields.get(name, "") for name, key in _LISTS.items()}
            return {name: fields.get(name, "") for name in RELATION_FIELDS} | lists

        variables = {
            self._name: fill("common.control", relations.common_values()),
            relations.metapackage: fill("all.control", relations.metapackage_values()),
        }
        with_code = {family.name: family for family in relations.families}
        for name, package in self._listed.items():
            variables[package] = fill("family.control", relations.family_values(with_code.get(name, Family(name))))
            if name not in with_code:
                # An empty package must not satisfy the library's need for GPU code.
                variables[package] = dict.fromkeys(variables[package], "")
        return variables

    def _check_variables(self, variables: Mapping[str, Mapping[str, str]]) -> None:
        fields = {key: _BINARY + name for name, key in _LISTS.items()}
        fields |= {} if self._build.relations_applied else {name: name for name in RELATION_FIELDS}
        for package, values in variables.items():
            for key, name in fields.items():
                if values[key] and f"${{archsplit:{key}}}" not in self._stanzas[package].get(name, ""):
                    raise BadInputError(str(_CONTROL), f"the {name} field of {package} lacks ${{archsplit:{key}}}")

    def _stage(self, parts: Parts) -> dict[str, Path]:
        trees = {self._name: parts.common} | {self._listed[family]: tree for family, tree in parts.families.items()}
        staged = {package: self._scratch.new_path() for package in trees}
        write_trees([(trees[package], root) for package, root in staged.items()], self._scratch, self._workers)
        return staged

    def _verify(self, roots: list[Path]) -> None:
        result = VerifyResult(reader_name())
        for split in find_split_packages(list(map(read_tree, roots)), result.findings):
            for original in self._builds:
                verify_package(original, split, self._scratch, self._workers, result)
        if result.findings or not result.packages:
            details = "; ".join(f"{finding.file}: {finding.message}" for finding in result.findings[:5])
            raise ArchsplitError(f"the split of {self._name} failed its verification: {details}")

    def _install(self, staged: Mapping[str, Path]) -> None:
        common, old = self._build.trees[self._name], self._scratch.new_path()
        shutil.move(common, old)
        shutil.move(staged[self._name], common)
        if (old / "DEBIAN").is_dir():
            shutil.move(old / "DEBIAN", common / "DEBIAN")
        for package, root in staged.items():
            if package != self._name:
                _move_into(root, self._build.trees[package])

    def _write_overrides(self, plan: PackagePlan, relations: Relations) -> None:
        common = replace(read_tree(self._build.trees[self._name]), fields=plan.package.fields)
        families = {relations.package_of(family): family for family in relations.families}
        for package in self._companions:
            path, text = overrides_for(package, common, families.get(package), self._build.templates)
            file = self._build.trees[package] / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes((file.read_bytes() + b"\n" if file.exists() else b"") + text)
            # dh_fixperms has run already.
            for made in (file, file.parent, file.parent.parent, file.parent.parent.parent):
                made.chmod(0o755 if made.is_dir() else 0o644)


def _gpu_files(build: Package, tree: Package, settings: Settings) -> Package:
    """Another build's versions of the package's libraries, and its data files for the package's directories."""

    def data_directory(path: str) -> str | None:
        named = by_name(path, settings.data)
        return posixpath.dirname(series_of(path).partition("{gpu}")[0]) if named and named.gpus else None

    directories = set(map(data_directory, tree.members)) - {None}
    libraries = {file.path for file in scan_package(tree) if file.inventory.host and file.inventory.host.wrappers}
    if missing := libraries - build.members.keys():
        raise BadInputError(build.origin, f"the build lacks {min(missing)}")
    part = Package(build.origin, fields=tree.fields)
    for path, member in build.members.items():
        if path in libraries:
            part.add(replace(tree.members[path], content=member.content), like=tree)
        elif member.type is not MemberType.DIRECTORY and data_directory(path) in directories:
            # dh_fixperms has not seen it.
            part.add(replace(member, mode=0o644) if member.content else member, like=tree)
    return part


class MissingStanzaError(BadInputError):
    def __init__(self, cause: str, text: str) -> None:
        super().__init__(str(_CONTROL), cause)
        self.stanza = text


def _move_into(source: Path, destination: Path) -> None:
    """The family's tree already has its documents."""
    if source.is_dir() and not source.is_symlink() and destination.is_dir():
        for child in source.iterdir():
            _move_into(child, destination / child.name)
    else:
        shutil.move(source, destination)
