"""Carrying out a plan: hollowing the libraries, and adding their packs, their records and the manifest."""

import posixpath
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace

from splitter.base.checksum import checksum_of
from splitter.base.choices import Role
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.elf.machines import LOADER_SONAME, Machine
from splitter.features.split.plan import OriginalPlan, SplitPlan, manifest_path
from splitter.features.split.write_library import HollowedLibrary, split_library
from splitter.formats.protocol import PackagePlan
from splitter.formats.registry import packaging_of
from splitter.gpu.families import Family
from splitter.store import hints, record
from splitter.store.layout import OWN_DIRECTORY, bundle_path, layout_with, pack_path
from splitter.store.manifest import FamilyRow, Manifest
from splitter.tree import FileTree, Member, MemberType, in_archive_order, new_file


@dataclass(frozen=True)
class FilledPackages:
    """The packages of one original, complete."""

    outputs: list[PackagePlan]
    # The debug files that had to change with their libraries, by path.
    debug_files: Mapping[str, Span]


def fill_source(plan: SplitPlan, loaders: Mapping[Machine, bytes], session: Session) -> list[PackagePlan]:
    """The plan's outputs with all their files. A sibling may hold the debug files of another's libraries."""
    siblings = (each.division.package.tree for each in plan.packages if not each.division.families)
    debug_files = {member.path: content for tree in siblings for member, content in tree.files()}
    filled = {
        n: fill_package(each, debug_files, loaders, session)
        for n, each in enumerate(plan.packages)
        if each.division.families
    }
    mended = {path: file for each in filled.values() for path, file in each.debug_files.items()}
    outputs = []
    for number, each in enumerate(plan.packages):
        outputs += filled[number].outputs if number in filled else [_with_contents(each.outputs[0], mended)]
    return outputs


def fill_package(
    plan: OriginalPlan,
    debug_files: Mapping[str, Span],
    loaders: Mapping[Machine, bytes],
    session: Session,
    installer: str = "",
) -> FilledPackages:
    """Completes one original's packages. Its debug files may be among `debug_files`; `loaders` go among the packs.

    `installer` takes the place of the format's, in the loader's hints.
    """
    division = plan.division
    original, mtime = division.package, division.package.tree.newest_time
    format = packaging_of(original)
    debug_files = ChainMap({member.path: content for member, content in original.tree.files()}, dict(debug_files))
    libraries = {each.path: split_library(each, division.families, debug_files, session) for each in division.libraries}
    mended = {path: file for each in libraries.values() for path, file in each.debug_files.items()}
    hollowed = {path: library.content for path, library in libraries.items()}
    outputs = [_with_contents(output, hollowed | mended) for output in plan.outputs]
    trees = {output.package.name: output.package.tree for output in outputs}
    common = outputs[0].package.tree

    for library in libraries.values():
        served = []
        for family in (family for family in division.families if family.name in library.packs):
            home = plan.home_of(family).package.name
            trees[home].add(new_file(pack_path(library.directory, family.name), library.packs[family.name], mtime))
            served.append((home, library.gpus[family.name]))
        table = hints.encode_hints(format.metapackage(original), served, installer or format.installer(original))
        common.add(new_file(f"{library.directory}/{hints.FILE_NAME}", table, mtime))
        common.add(new_file(f"{library.directory}/{record.FILE_NAME}", library.record, mtime))
    for each in division.libraries:
        directory = libraries[each.path].directory
        for link in (posixpath.join(origin, OWN_DIRECTORY, posixpath.basename(directory)) for origin in each.origins):
            if link != directory:
                target = posixpath.relpath(directory, posixpath.dirname(link))
                common.add(Member(link, MemberType.SYMLINK, 0o777, mtime, link=target))
    for tree in (output.package.tree for output in outputs if output.role is Role.FOR_JOIN):
        for each in division.libraries:
            by_path = {
                bundle_path(libraries[each.path].directory, checksum_of(b.windows())): b for b in each.irreproducible
            }
            for path, bundle in by_path.items():
                tree.add(new_file(path, bundle, mtime))
    own_loaders = {
        f"{libraries[each.path].directory}/{LOADER_SONAME}": loaders[each.survey.machine]
        for each in division.libraries
        if each.survey.machine in loaders
    }
    for path, loader in own_loaders.items():
        common.add(new_file(path, loader, mtime, 0o755))
    common.add(new_file(manifest_path(original), _manifest(plan, libraries, own_loaders, session).encode(), mtime))
    return FilledPackages(outputs, mended)


def _with_contents(output: PackagePlan, contents: Mapping[str, Span]) -> PackagePlan:
    """With a tree of its own, so that the plan stays as it is."""
    return replace(output, package=replace(output.package, tree=output.package.tree.with_contents(contents)))


def _manifest(
    plan: OriginalPlan, libraries: Mapping[str, HollowedLibrary], loaders: Mapping[str, bytes], session: Session
) -> Manifest:
    division, package, layout = plan.division, plan.division.package, packaging_of(plan.division.package).layout
    # Times are clamped and names ordered as in the output, so that the manifest is as reproducible as that is.
    ordered = in_archive_order(package.tree.members.values())
    first_names = {package.tree.members[member.path].inode: member.inode for member in ordered}
    own = {
        *division.data_files,
        *(member.path for member in ordered if package.tree.members[member.path].inode in libraries),
    }
    recorded = {m.path: m for m in ordered if m.path in own or not m.inode.startswith(division.unrecorded)}
    metadata_files = in_archive_order(m for name, m in package.metadata_files.items() if name not in package.made_up)

    whole = {member.path: content for member, content in package.tree.files() if member.path not in libraries}
    whole |= {path: file for each in libraries.values() for path, file in each.debug_files.items() if path in whole}
    found = session.workers.map("Checking files", lambda f: checksum_of(f.windows()), whole.values(), lambda f: f.size)
    checksums = dict(zip(whole, found, strict=True)) | {path: library.checksum for path, library in libraries.items()}
    by_first_name = {first_names[path]: value for path, value in checksums.items() if first_names[path] in recorded}

    def row(family: Family) -> FamilyRow:
        packs = (pack_path(each.directory, family.name) for each in libraries.values() if family.name in each.packs)
        gpus = [gpu.name for gpu in family.gpus]
        return FamilyRow(
            family.name, plan.home_of(family).package.name, gpus, sorted([*division.moving(family), *packs])
        )

    return Manifest(
        name=package.name,
        original=FileTree(package.origin, recorded),
        metadata_files={member.path: member for member in metadata_files},
        checksums=by_first_name | {path: checksum_of([loader]) for path, loader in loaders.items()},
        pack_directories={first_names[path]: library.directory for path, library in libraries.items()},
        families=list(map(row, division.families)),
        data_files={path: [gpu.name for gpu in file.gpus] for path, file in sorted(division.data_files.items())},
        installed_size=division.installed_size,
        download_size=package.download_size,
        merged=division.merged,
        unrecorded=division.unrecorded,
        linked_data=plan.linked_data,
        layout=None if layout == layout_with(manifest_path(package)) else layout,
    )
