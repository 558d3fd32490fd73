"""The whole job of the setup hook. Nix discards the outputs of a build that fails, so they are changed in place."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from splitter.base.choices import Role
from splitter.base.errors import ArchsplitError
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.config.load import load_config
from splitter.config.settings import Settings
from splitter.features.merge.builds import merge_builds
from splitter.features.nix.derivation import Derivation
from splitter.features.split.division import Division, divide
from splitter.features.split.plan import plan_package
from splitter.features.split.write import fill_package
from splitter.features.verify.run import require_verified
from splitter.formats.disk import move_into, read_directory, write_directories
from splitter.formats.prefix import identity_of, plain_name
from splitter.formats.protocol import PackagePlan
from splitter.formats.registry import DIRECTORY, PREFIX
from splitter.loader.build import build_loader
from splitter.package import Package
from splitter.scan.classify import classify_bytes
from splitter.store import hints
from splitter.tree import FileTree

# A family's output has FAMILY/OUTPUT here, which lists the paths that left that output. A zero byte ends each.
_LISTS = "nix-support/archsplit-1"
# In an output that has lost code to them, the names of the families. withFamilies refuses a result that leads to one.
_MARK = "lib/archsplit/needs-families"
_DEBUG_FILES = "lib/debug/.build-id"


def split_outputs(derivation: Derivation, session: Session) -> None:
    for name, family in derivation.families.items():
        (family / _LISTS / name).mkdir(parents=True, exist_ok=True)
    settings = Settings(apart=frozenset(derivation.families))
    settings = settings.over(load_config(derivation.config, Settings()).for_package(derivation.name))
    for output in derivation.outputs:
        with session.scratch_space():
            _split_output(derivation, output, settings, session)
    _link_loaders([root for root in derivation.outputs.values() if root.is_dir()])
    for name, family in derivation.families.items():
        if not any((family / _LISTS / name).iterdir()):
            session.warnings.append(f"{derivation.name} has no code for {name}, so that output is empty")


def _split_output(derivation: Derivation, output: str, settings: Settings, session: Session) -> None:
    root = derivation.outputs[output]
    roots = [build / output for build in derivation.builds] or [root]
    if not roots[0].is_dir():
        return
    # Each output has a manifest, and a profile may hold them all.
    name = plain_name(derivation.name if output == "out" else f"{derivation.name}-{output}")
    builds = [_package(name, name, read_directory(each)) for each in roots]
    package, united = merge_builds(builds, session) if len(builds) > 1 else (builds[0], None)
    division = divide(package, settings, session, united)
    session.warnings += _warnings(division, derivation, output)
    if not division.families:
        if derivation.builds:
            write_directories([(package.tree, root)], session)
        return

    staged = _stage(division, derivation, session)
    require_verified(builds, [DIRECTORY.read(each, session) for each in staged.values()], session)
    if root.exists():
        shutil.rmtree(root)
    shutil.move(staged.pop(name), root)
    for family, files in staged.items():
        _add_to_family(files, derivation.families[family], f"{_LISTS}/{family}/{output}")
    if staged:
        (root / _MARK).write_text(" ".join(staged))


def _link_loaders(roots: Sequence[Path]) -> None:
    """A library's run path starts where the link lies that it is opened by, which may be in another output."""
    for root in roots:
        for link in [path for path in root.rglob("*") if path.is_symlink() and path.is_file()]:
            library = link.resolve()
            if not any(library.is_relative_to(each.resolve()) and (each / _MARK).parent.is_dir() for each in roots):
                continue
            inventory = classify_bytes(Span.of_file(library)).inventory
            if inventory and (descriptor := inventory.descriptor):
                place = Path(os.path.normpath(link.parent / descriptor.relative_path))
                if place.is_relative_to(root) and not os.path.lexists(place):
                    place.parent.mkdir(parents=True, exist_ok=True)
                    place.symlink_to(os.path.normpath(library.parent / descriptor.relative_path))


def _package(name: str, common: str, tree: FileTree) -> Package:
    return Package(PREFIX.name, tree, identity_of(name, common))


def _warnings(division: Division, derivation: Derivation, output: str) -> list[str]:
    found = division.warnings_with_leftovers(output)
    for family in division.families:
        if family.name not in derivation.families:
            found.append(
                f'the code for {family.name} stays in {output}; to split it off, add "{family.name}" to outputs'
            )
    return found


def _stage(division: Division, derivation: Derivation, session: Session) -> dict[str, Path]:
    """The trees of the common part and of each family that has an output, by name."""
    original = division.package
    empty = replace(original, tree=FileTree(original.origin))
    plans = [PackagePlan(Role.COMMON, empty)]
    for family in division.families:
        if family.name in derivation.families:
            plans.append(PackagePlan(Role.FAMILY, _package(family.name, original.name, empty.tree), family))
    machines = {library.survey.machine for library in division.libraries}
    loaders = {machine: build_loader(machine, session.scratch) for machine in machines}
    debug_files = _debug_files(derivation.outputs)
    spans = {path: Span.of_file(file) for path, file in debug_files.items()}
    filled = fill_package(plan_package(division, plans), spans, loaders, session, installer=hints.NIX)
    for path, mended in filled.debug_files.items():
        shutil.copyfile(str(mended.source), debug_files[path])
    staged = {each.package.name: session.scratch.new_path() for each in filled.outputs}
    write_directories([(each.package.tree, staged[each.package.name]) for each in filled.outputs], session)
    return staged


def _debug_files(outputs: Mapping[str, Path]) -> dict[str, Path]:
    """Those of `separateDebugInfo`, by the paths that they would have in a Debian package."""
    root = outputs.get("debug")
    return {f"usr/{file.relative_to(root)}": file for file in root.glob(f"{_DEBUG_FILES}/*/*.debug")} if root else {}


def _add_to_family(files: Path, family: Path, list_path: str) -> None:
    paths = [member.path for member in read_directory(files).leaves()]
    if clash := next((path for path in paths if os.path.lexists(family / path)), None):
        raise ArchsplitError(f"two outputs have {clash}, and a family can hold only one", "exclude it in the config")
    move_into(files, family)
    (family / list_path).write_bytes(b"".join(os.fsencode(path) + b"\0" for path in sorted(paths)))
