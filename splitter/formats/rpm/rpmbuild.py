"""What rpmbuild is told of a split. The macros in rpm/ read these files."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from splitter.base.files import write_file
from splitter.base.span import Span
from splitter.base.text import as_bytes
from splitter.formats.protocol import PackagePlan
from splitter.formats.rpm import label
from splitter.formats.rpm.dependencies import DependencyKind, dependencies_of
from splitter.formats.rpm.file_list import FileAttributes, FileRow, file_rows
from splitter.formats.rpm.reading import RpmFile
from splitter.formats.rpm.tags import Tag
from splitter.package import Package
from splitter.store.layout import is_own
from splitter.tree import MemberType

# rpmbuild refuses an empty list of files, and the spec's own attributes are not for these.
_DEFAULTS = "%defattr(-,root,root,-)"
# The ending of the file that says which package, in which version, is to have each path.
_HOMES = "homes"
_STANDARD_DIRECTORY = re.compile(r"(?:(?:usr/local|usr|var)/)?[^/]+")
_GENERATED = (DependencyKind.REQUIRES, DependencyKind.SUGGESTS, DependencyKind.OBSOLETES)


def instruct(name: str, outputs: Sequence[PackagePlan], changed: Collection[str], directory: Path) -> None:
    """The common package is the spec's own. It gets a list of files, and its dependencies from a generator."""
    common, companions = [each.package for each in outputs[:1]], [each.package for each in outputs[1:]]
    own = {path: each for package in common for path, each in _own_files(package)}
    # The spec may list a whole directory that the families' files are in.
    theirs = {path: each for package in companions for path, each in _own_files(package) if path not in own}
    homes = {f"/{path}": package for package in (*companions, *common) for path in _added_files(package)}
    homes |= {f"/{path}": package for package in common for path in changed}
    files: dict[str, Iterable[str]] = {
        "files": [_DEFAULTS, *own.values(), *(f"%exclude {line}" for line in theirs.values())],
        "specpart": [line for package in companions for line in _subpackage(package)],
        _HOMES: [f"{package.name} {package.version} {path}" for path, package in sorted(homes.items())],
    }
    for kind in _GENERATED:
        files[kind.name.lower()] = [str(each) for p in common for each in dependencies_of(label.header_of(p), kind)]
    for suffix, lines in files.items():
        # With --short-circuit, an earlier run's are still there.
        (path := directory / f"archsplit-{name}.{suffix}").unlink(missing_ok=True)
        write_file(path, (as_bytes(f"{line}\n") for line in lines))


def _added_files(package: Package) -> Iterator[str]:
    return (member.path for member, _ in package.tree.files() if is_own(member.path))


def _own_files(package: Package) -> Iterator[tuple[str, str]]:
    """Each path with its line in %files. All others are the spec's to list."""
    for path, member in package.tree.members.items():
        if is_own(path):
            yield path, f'{"%dir " * (member.type is MemberType.DIRECTORY)}"/{_quoted(path)}"'


def audit(built: Sequence[Path], directory: Path) -> Iterator[str]:
    """Where the spec has done something else with a split file than the split assumed."""
    headers = {each.string(Tag.NAME): each for each in (RpmFile(Span.of_file(path)).header for path in built)}
    holders: dict[str, dict[str, FileRow]] = defaultdict(dict)
    for name, header in headers.items():
        for each in file_rows(header):
            holders[each.name][name] = each
    lists = (os.fsdecode(file.read_bytes()) for file in sorted(directory.glob(f"archsplit-*.{_HOMES}")))
    for name, version, path in (line.split(" ", 2) for text in lists for line in text.split("\n") if line):
        row, others = holders[path].get(name), sorted(holders[path].keys() - {name})
        if name not in headers:
            yield f"the spec builds no package {name}; give -n the package's whole name"
        elif label.evr(headers[name]) != version:
            yield f"{name} has a version of its own, so its macro needs -v {label.evr(headers[name])}"
        elif others and is_own(path):
            yield f"{path} belongs to {name}, and %files has put it in {others[0]}"
        elif others or not row:
            where = f"is in {others[0]}" if others else "is in no package"
            yield f"{path} was split for {name} but {where}; remove it in %install, or exclude it in the config"
        elif row.link and (row.attributes != FileAttributes() or (row.user, row.group) != ("root", "root")):
            yield f"{path} has a flag or an owner, which only its link would get; exclude it in the config"


def _quoted(path: str) -> str:
    """Within quotes nothing is a glob, but macros are still expanded."""
    return path.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")


def _subpackage(package: Package) -> Iterator[str]:
    header = label.header_of(package)
    yield from (f"%package -n {package.name}", f"Summary: {header.string(Tag.SUMMARY)}")
    yield from (f"{tag.name.title()}: {header.string(tag)}" for tag in (Tag.VERSION, Tag.RELEASE))
    yield from (f"Epoch: {epoch}" for epoch in header.numbers(Tag.EPOCH))
    # A code object is an ELF file, and needs nothing on the host.
    yield "AutoReqProv: no"
    for kind in DependencyKind:
        others = (each for each in dependencies_of(header, kind) if each.name.partition("(")[0] != package.name)
        yield from (f"{kind.name.title()}: {each}" for each in others)
    yield from (f"%description -n {package.name}", header.string(Tag.DESCRIPTION))
    yield from (f"%files -n {package.name}", _DEFAULTS, *(line for _, line in _own_files(package)))
    yield from _shared_directories(package)


def _shared_directories(package: Package) -> Iterator[str]:
    """Those of the spec that a family has files in. It is erased after the library, and then has to take them along.

    Only the spec knows their modes and owners, and a ghost's may differ.
    """
    for path in package.tree.members:
        if not is_own(path) and not _STANDARD_DIRECTORY.fullmatch(path):
            yield f'%ghost %verify(not mode user group) %dir "/{_quoted(path)}"'
