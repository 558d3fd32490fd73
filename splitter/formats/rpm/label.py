"""Between a Package and its header."""

import re
from dataclasses import replace

from splitter.elf.machines import MACHINES, Machine
from splitter.formats.rpm.dependencies import DependencyKind, dependencies_of
from splitter.formats.rpm.header import RpmHeader, of_string, parse_header
from splitter.formats.rpm.names import FORMAT
from splitter.formats.rpm.tags import Tag
from splitter.package import Identity, Membership, Package
from splitter.store.manifest import PACKAGE_NAME
from splitter.tree import FIXED_TIME, FileTree, Member, new_file

HEADER_FILE = "header"
SOURCE_ARCHITECTURE = "src"
# What a family's package and the metapackage provide, with a name in parentheses, to say what they are.
PART_OF, FAMILY, SERVES = "archsplit-part-of", "archsplit-family", "archsplit-serves"
_WORD = re.compile(r"[A-Za-z0-9._+~^]{1,100}")
_MACHINES = {machine.cpu.replace("powerpc", "ppc"): machine for machine in MACHINES.values()}
_INSTRUCTION_SETS = {
    "x86_64.*": "x86-64",
    "i.86": "x86-32",
    "aarch64": "aarch-64",
    "ppc64.*": "ppc-64",
    "riscv64": "riscv-64",
}


def header_of(package: Package) -> RpmHeader:
    return header_in(package.metadata_files[HEADER_FILE], package.origin)


def header_in(file: Member, origin: str) -> RpmHeader:
    assert file.content
    return parse_header(file.content.read(), origin)


def evr(header: RpmHeader) -> str:
    """Its epoch, version and release, as a dependency spells them."""
    epoch = header.number(Tag.EPOCH)
    return f"{'' if epoch is None else f'{epoch}:'}{header.string(Tag.VERSION)}-{header.string(Tag.RELEASE)}"


def machine_of(architecture: str) -> Machine | None:
    return _MACHINES.get(re.sub(r"_v[0-9]\Z", "", architecture))


def instruction_set(header: RpmHeader) -> str:
    """What `%{?_isa}` stands for in its spec."""
    architecture = header.string(Tag.ARCH)
    known = (name for pattern, name in _INSTRUCTION_SETS.items() if re.fullmatch(pattern, architecture))
    return "" if architecture == "noarch" else f"({next(known, architecture)})"


def labelled(tree: FileTree, header: RpmHeader) -> Package:
    """Raises if the header does not say who it is in words that are safe in a file's name."""
    name, source = header.string(Tag.NAME), header.string(Tag.SOURCE_RPM)
    for tag in (Tag.NAME, Tag.VERSION, Tag.RELEASE, Tag.ARCH):
        if not (PACKAGE_NAME if tag is Tag.NAME else _WORD).fullmatch(header.string(tag)):
            raise header.damage(f"'{header.string(tag)}' is not a valid {tag.name.lower()}")
    architecture = SOURCE_ARCHITECTURE if Tag.SOURCE_PACKAGE in header else header.string(Tag.ARCH)
    built_from = re.fullmatch(r"(.+)-([^-]+-[^-]+)\.(?:no)?src\.rpm", source)
    identity = Identity(
        name,
        evr(header),
        architecture,
        (built_from[1], built_from[2]) if built_from else (name, f"{evr(header)}.{architecture}"),
        machine_of(architecture),
    )
    files = {HEADER_FILE: new_file(HEADER_FILE, header.encode(Tag.IMMUTABLE), FIXED_TIME)}
    return Package(FORMAT, tree, identity, _membership(header), metadata_files=files)


def _membership(header: RpmHeader) -> Membership | None:
    provided = [each.name for each in dependencies_of(header, DependencyKind.PROVIDES)]

    def named(kind: str) -> list[str]:
        return [name[len(kind) + 1 : -1] for name in provided if name.startswith(f"{kind}(")]

    common = named(PART_OF)
    return Membership(common[0], next(iter(named(FAMILY)), None), " ".join(named(SERVES))) if common else None


def relabelled(package: Package, header: RpmHeader) -> Package:
    return replace(labelled(package.tree, header), compression=package.compression)


def with_release(header: RpmHeader, release: str) -> RpmHeader:
    return header.updated({Tag.RELEASE: of_string(release)})


def file_name(identity: Identity) -> str:
    return f"{identity.name}-{identity.version.rpartition(':')[2]}.{identity.architecture}.rpm"
