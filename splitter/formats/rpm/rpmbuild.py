"""What rpmbuild is told of a split. The macros in rpm/ read these files."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from splitter.base.files import write_file
from splitter.base.text import as_bytes
from splitter.formats.protocol import PackagePlan
from splitter.formats.rpm import label
from splitter.formats.rpm.dependencies import DependencyKind, dependencies_of
from splitter.formats.rpm.tags import Tag
from splitter.package import Package
from splitter.tree import MemberType

# rpmbuild refuses an empty list of files, and the spec's own attributes are not for these.
_DEFAULTS = "%defattr(-,root,root,-)"
_GENERATED = (DependencyKind.REQUIRES, DependencyKind.SUGGESTS, DependencyKind.OBSOLETES)


def instruct(name: str, outputs: Sequence[PackagePlan], changed: Collection[str], directory: Path) -> None:
    """The common package is the spec's own. It gets a list of files, and its dependencies from a generator."""
    common, companions = [each.package for each in outputs[:1]], [each.package for each in outputs[1:]]
    files: dict[str, Iterable[str]] = {
        "files": [_DEFAULTS, *(line for package in common for line in _own_files(package))],
        "specpart": [line for package in companions for line in _subpackage(package)],
    }
    for kind in _GENERATED:
        files[kind.name.lower()] = [str(each) for p in common for each in dependencies_of(label.header_of(p), kind)]
    for suffix, lines in files.items():
        write_file(directory / f"archsplit-{name}.{suffix}", (as_bytes(f"{line}\n") for line in lines))
    # All the packages that a spec splits share this one.
    with (directory / "archsplit.owners").open("ab") as file:
        file.writelines(as_bytes(f"{name} /{path}\n") for path in sorted(changed))


def _own_files(package: Package) -> Iterator[str]:
    """All others are the spec's to list."""
    own = label.LIB64.own_directories(package.identity.machine if package.identity else None)
    for path, member in package.tree.members.items():
        if f"{path}/".startswith(own):
            yield f'{"%dir " * (member.type is MemberType.DIRECTORY)}"/{_quoted(path)}"'


def _quoted(path: str) -> str:
    """Within quotes nothing is a glob, but macros are still expanded."""
    return path.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")


def _subpackage(package: Package) -> Iterator[str]:
    header = label.header_of(package)
    yield from (f"%package -n {package.name}", f"Summary: {header.string(Tag.SUMMARY)}")
    # A code object is an ELF file, and needs nothing on the host.
    yield "AutoReqProv: no"
    for kind in DependencyKind:
        others = (each for each in dependencies_of(header, kind) if each.name.partition("(")[0] != package.name)
        yield from (f"{kind.name.title()}: {each}" for each in others)
    yield from (f"%description -n {package.name}", header.string(Tag.DESCRIPTION))
    yield from (f"%files -n {package.name}", _DEFAULTS, *_own_files(package))
