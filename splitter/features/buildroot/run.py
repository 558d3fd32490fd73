"""The whole job of a build system's hook. A build that fails starts from an empty root, so that is changed in place."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from splitter.base.errors import ArchsplitError
from splitter.base.files import write_file
from splitter.base.session import Session
from splitter.base.text import as_text
from splitter.config.load import load_config
from splitter.config.settings import Config, Settings
from splitter.elf.debug_file import DEBUG_DIRECTORY
from splitter.features.check.checker import CheckOptions, coverage_of
from splitter.features.check.report import check_lines
from splitter.features.split.division import Division, divide, nothing_to_split
from splitter.features.split.options import SplitOptions
from splitter.features.split.plan import plan_split
from splitter.features.split.write import FilledPackages, fill_package
from splitter.features.verify.run import require_verified
from splitter.formats.disk import read_directory, write_directories
from splitter.formats.protocol import BuildSystem
from splitter.formats.registry import format_named
from splitter.formats.tree_lists import split_files
from splitter.gpu.lists import required_list
from splitter.package import Package
from splitter.scan.classify import ClassifiedFile, classify
from splitter.tree import FileTree, MemberType

# The build tool takes these for documents or for the user's own, or has yet to fill them.
_NOT_THE_LIBRARY = ("etc/", "usr/share/doc/", "usr/src/", f"{DEBUG_DIRECTORY}/")


@dataclass(frozen=True)
class BuildRoot:
    format: str
    root: Path
    # Of the package that is to own the libraries.
    name: str
    version: str
    architecture: str
    # Where the build tool looks for what it is told.
    instructions: Path
    gpus: Sequence[str]
    config: Path | None


@dataclass(frozen=True)
class HookReport:
    # For the build's log.
    text: str = ""
    # If `check` has failed, nothing has changed.
    passed: bool = True


def _build_system(format: str) -> BuildSystem:
    if isinstance(system := format_named(format), BuildSystem):
        return system
    raise ArchsplitError(f"{format} packages are not split in a build's root")


def audit(format: str, built: Sequence[Path], instructions: Path) -> None:
    """Removes the finished packages and raises, unless each holds what the split has put into it."""
    if faults := list(dict.fromkeys(_build_system(format).audit(built, instructions))):
        more = f" (and {len(faults) - 1} more)" if faults[1:] else ""
        for package in built:
            package.unlink()
        raise ArchsplitError(f"the packages were wrong, and have been removed: {faults[0]}{more}")


def split_buildroot(build: BuildRoot, session: Session) -> HookReport:
    system = _build_system(build.format)
    whole = system.package_in_build(read_directory(build.root), build.name, build.version, build.architecture)
    machine = whole.identity and whole.identity.machine
    if not machine or not machine.splittable:
        session.warnings.append(f"{build.name} stays whole: archsplit splits nothing for {build.architecture}")
        system.instruct(build.name, [], (), build.instructions)
        return HookReport()
    flags = Settings(version_suffix="", gpus=required_list(build.gpus) if build.gpus else None)
    config = load_config(build.config, flags)
    if not config.for_package(build.name).gpus:
        session.warnings.append(f"no GPUs are listed for {build.name}, so a GPU that has no code at all is not noticed")
    with session.scratch_space(build.root.parent):
        package = _libraries_and_data(whole, config, session)
        if not (coverage := coverage_of([package], CheckOptions(config), session)).passed:
            return HookReport(as_text(check_lines(coverage, False)), passed=False)
        # Whatever else the package holds is for the build tool to say.
        division = replace(divide(package, config.for_package(build.name), session), unrecorded=("",))
        session.warnings += division.warnings_with_leftovers(build.name)
        if not division.families:
            raise nothing_to_split(division)
        debug_files = {m.path: file for m, file in whole.tree.files() if m.path.startswith(f"{DEBUG_DIRECTORY}/")}
        (plan,) = plan_split([division], SplitOptions(config)).packages
        filled = fill_package(plan, debug_files, {}, session)
        require_verified([package], [output.package for output in filled.outputs], session)
        changed = _changed_paths(division)
        _install(filled, changed, build.root, session)
    system.instruct(build.name, filled.outputs, changed, build.instructions)
    families = " ".join(family.name for family in division.families)
    return HookReport(as_text([f"archsplit: {build.name} is checked, split and verified. Its families: {families}"]))


def _libraries_and_data(whole: Package, config: Config, session: Session) -> Package:
    """Programs are mostly tests, in packages of their own, and archives cannot be split. Both stay as they are."""

    def is_library(file: ClassifiedFile) -> bool:
        host = file.reading.inventory and file.reading.inventory.host
        return bool(host and host.elf.is_linked and not host.elf.is_program and file.has_code)

    tree = whole.tree
    # An earlier package of the same build may have been split already.
    split = split_files(tree)
    paths = {path for path in tree.members if not path.startswith(_NOT_THE_LIBRARY) and path not in split}
    found = classify(replace(whole, tree=tree.only(paths)), config.for_package(whole.name), session.scratch)
    files = (file for file in found if not file.holder and not file.excluded)
    # What cannot be read might be a library, and so is for `check` to report.
    inodes = {
        f.member.inode for f in files if f.evidence or is_library(f) or (f.reading.problem and not f.reading.unread)
    }
    own = FileTree(tree.origin)
    for member in tree.members.values():
        end = tree.resolve(member.path) if member.type is MemberType.SYMLINK else None
        if member.inode in inodes or (end and end.inode in inodes):
            own.add(member, like=tree)
    return replace(whole, tree=own)


def _changed_paths(division: Division) -> set[str]:
    """The libraries under all their names, and the data files whose places links have taken."""
    members, libraries = division.package.tree.members, {library.path for library in division.libraries}
    moved = (path for family in division.families for path in division.moving(family))
    return {*moved, *(path for path, member in members.items() if member.inode in libraries)}


def _install(filled: FilledPackages, changed: set[str], root: Path, session: Session) -> None:
    """All packages' files go back into the one root."""
    for path, content in filled.debug_files.items():
        mode = (root / path).stat().st_mode
        (root / path).unlink()
        write_file(root / path, content.windows())
        (root / path).chmod(mode)
    staged = [(output.package.tree, session.scratch.new_path()) for output in filled.outputs]
    write_directories(staged, session)
    for path in changed:
        (root / path).unlink()
    for tree, directory in staged:
        for path in (member.path for member in tree.leaves() if not os.path.lexists(root / member.path)):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (directory / path).rename(root / path)
