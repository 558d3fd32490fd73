"""The headers of the packages that one source becomes."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from splitter import __version__
from splitter.base.choices import Role
from splitter.base.errors import ArchsplitError
from splitter.base.resources import shipped
from splitter.elf.debug_file import DEBUG_DIRECTORY
from splitter.elf.machines import Machine
from splitter.formats.protocol import PackagePlan, SplitSpec
from splitter.formats.rpm import label
from splitter.formats.rpm.dependencies import Dependencies, Dependency, DependencyKind, adding, exactly
from splitter.formats.rpm.file_list import FileAttributes
from splitter.formats.rpm.header import RpmHeader, ValueType, of_numbers, of_string, of_strings
from splitter.formats.rpm.names import LIB64, LOADER_PACKAGE, metapackage
from splitter.formats.rpm.reading import SIGNED, attributes_of
from splitter.formats.rpm.relations import LOADER_LIBRARY, RpmRelations
from splitter.formats.rpm.tags import SHA256, FileFlag, Sense, Tag
from splitter.gpu.families import Family
from splitter.package import Package
from splitter.tree import FIXED_TIME, FileTree, new_directory, new_file

# After a dot, letters sort below all that may follow a release such as 4.fc44: .1, _2 and the next one.
_SUFFIX = "archsplit1"
_ELF_64_COLOR = 2
_LDCONFIG = "/sbin/ldconfig"
_INHERITED = (
    *(Tag.VERSION, Tag.RELEASE, Tag.EPOCH, Tag.OS, Tag.ARCH, Tag.PLATFORM, Tag.LICENSE, Tag.URL, Tag.BUG_URL, Tag.VCS),
    *(Tag.DISTRIBUTION, Tag.DIST_TAG, Tag.DIST_URL, Tag.VENDOR, Tag.PACKAGER, Tag.BUILD_TIME, Tag.BUILD_HOST),
    *(Tag.SOURCE_RPM, Tag.SOURCE_NEVR, Tag.CHANGELOG_TIME, Tag.CHANGELOG_NAME, Tag.CHANGELOG_TEXT, Tag.ENCODING),
    *(Tag.RPM_VERSION, Tag.RPM_FORMAT, Tag.FILE_DIGEST_ALGO, Tag.PAYLOAD_COMPRESSOR, Tag.MODULARITY_LABEL),
    Tag.PREFIXES,
)


def licence_directory(package: str) -> str:
    return f"usr/share/licenses/{package}"


def repacked(header: RpmHeader, suffix: str | None) -> RpmHeader:
    """Under a new release, which every real update outranks. It still provides the old one, for its relatives."""
    suffix = _SUFFIX if suffix is None else suffix
    if not re.fullmatch(r"[A-Za-z0-9._+~^]*", suffix):
        raise ArchsplitError(f"'{suffix}' cannot end a release: use letters, digits and . _ + ~ ^")
    release = header.string(Tag.RELEASE) + "." * suffix[:1].isalnum() + suffix
    return _providing_itself(label.with_release(_providing_itself(header), release))


def _providing_itself(header: RpmHeader) -> RpmHeader:
    names = header.string(Tag.NAME), header.string(Tag.NAME) + label.instruction_set(header)
    return adding(header, {DependencyKind.PROVIDES: [exactly(name, label.evr(header)) for name in names]})


def signature_warnings(original: Package) -> list[str]:
    signed = original.metadata.get(SIGNED)
    return [f"{original.name} loses its {signed}; sign what is made of it with rpmsign --addsign"] if signed else []


def plan_source(source: Sequence[SplitSpec]) -> list[list[PackagePlan]]:
    return [list(_plans(spec)) if spec.families else [_sibling(spec)] for spec in source]


def _sibling(spec: SplitSpec) -> PackagePlan:
    """The split package provides what its relatives need, so they are copied. Only a debug file may have to change."""
    original, empty = spec.package, FileTree(spec.package.origin)
    debug_files = (member for member, _ in original.tree.files() if member.path.startswith(f"{DEBUG_DIRECTORY}/"))
    if original.archive and not any(debug_files):
        return PackagePlan(Role.SIBLING, replace(original, tree=empty, unopened=original.archive))
    header = repacked(label.header_of(original), spec.settings.version_suffix)
    return PackagePlan(Role.SIBLING, label.labelled(empty, header), warnings=signature_warnings(original))


def _relations(header: RpmHeader, families: Sequence[Family]) -> RpmRelations:
    return RpmRelations(header.string(Tag.NAME), label.evr(header), label.instruction_set(header), families)


def _plans(spec: SplitSpec) -> Iterator[PackagePlan]:
    original = spec.package
    header = repacked(label.header_of(original), spec.settings.version_suffix)
    relations = _relations(header, spec.families)
    common = label.labelled(FileTree(original.origin), adding(header, relations.of_common(spec.descriptor_version)))
    yield PackagePlan(Role.COMMON, common, warnings=signature_warnings(original))
    yield from (_family(original, header, family, relations.of_family(family)) for family in spec.families)
    texts = (
        f"GPU code of {original.name} for all families",
        f"This package installs the code of {original.name} for every GPU family.\n"
        "To save space, run archsplit-select, which keeps only this machine's.",
    )
    own = _companion(header, metapackage(original.name), texts, relations.of_metapackage())
    yield PackagePlan(Role.METAPACKAGE, label.labelled(FileTree(original.origin), own))


def plan_addition(published: SplitSpec, new: Sequence[Family]) -> list[PackagePlan]:
    header = label.header_of(published.package)
    relations = _relations(header, published.families)
    return [_family(published.package, header, family, relations.of_addition(family)) for family in new]


def _family(original: Package, model: RpmHeader, family: Family, relations: Dependencies) -> PackagePlan:
    """It can be installed alone, so it has its own copy of the licence."""
    name, gpus = f"{original.name}-{family.name}", "\n".join(gpu.name for gpu in family.gpus) or "those that can run it"
    texts = (
        f"GPU code of {original.name} for the {family.name} family",
        f"This package holds the code that {original.name} runs on these GPUs:\n{gpus}",
    )
    tree = FileTree(original.origin)
    for member, _ in original.tree.files():
        path = f"{licence_directory(name)}/{posixpath.basename(member.path)}"
        if attributes_of(member).flags & FileFlag.LICENSE and path not in tree.members:
            tree.add(new_directory(licence_directory(name), member.mtime))
            tree.add(replace(member, path=path))
    return PackagePlan(Role.FAMILY, label.labelled(tree, _companion(model, name, texts, relations)), family)


def _companion(model: RpmHeader, name: str, texts: tuple[str, str], relations: Dependencies) -> RpmHeader:
    """`texts` are its summary and its description."""
    translated = zip((Tag.SUMMARY, Tag.DESCRIPTION, Tag.GROUP), (*texts, model.string(Tag.GROUP)), strict=True)
    own = {tag.value: of_string(text or "Unspecified", ValueType.TRANSLATIONS) for tag, text in translated}
    header = model.only(_INHERITED).updated({Tag.I18N_TABLE: of_strings(["C"]), Tag.NAME: of_string(name), **own})
    return adding(_providing_itself(header), relations)


def new_header(name: str, version: str, architecture: str, origin: str) -> RpmHeader:
    """The least that says who a package is. `version` has the release, and may have an epoch."""
    epoch, _, rest = version.rpartition(":")
    texts = {Tag.NAME: name, Tag.VERSION: rest.rpartition("-")[0], Tag.RELEASE: rest.rpartition("-")[2]}
    texts |= {Tag.ARCH: architecture, Tag.OS: "linux", Tag.ENCODING: "utf-8"}
    numbers = {Tag.EPOCH: [int(epoch)] if epoch.isdecimal() else [], Tag.FILE_DIGEST_ALGO: [SHA256]}
    header = RpmHeader({tag: of_string(text) for tag, text in texts.items()}, origin)
    return header.updated({tag: of_numbers(values) for tag, values in numbers.items()})


def loader_package(machine: Machine, loader: bytes) -> Package:
    """Nothing in it depends on what was split. Its release sorts before any distribution's."""
    version, builder = f"{__version__}-0.local", "archsplit <archsplit@archsplit.invalid>"
    model = new_header(LOADER_PACKAGE, version, machine.cpu, LOADER_PACKAGE).updated(
        {
            Tag.LICENSE: of_string("MIT"),
            Tag.SOURCE_RPM: of_string(f"archsplit-{version}.src.rpm"),
            Tag.BUILD_TIME: of_numbers([FIXED_TIME]),
            Tag.BUILD_HOST: of_string("archsplit.invalid"),
            Tag.PACKAGER: of_string(builder),
            Tag.CHANGELOG_TIME: of_numbers([FIXED_TIME]),
            Tag.CHANGELOG_NAME: of_strings([f"{builder} - {version}"]),
            Tag.CHANGELOG_TEXT: of_strings(["- Local build of the loader, made by archsplit."]),
        }
    )
    texts = (
        "Loader for libraries whose GPU code is split by family",
        "A library that archsplit has split gets its GPU code back through this one,\n"
        "from the packages that are installed.",
    )
    relations = {
        DependencyKind.PROVIDES: [Dependency(LOADER_LIBRARY)],
        DependencyKind.REQUIRES: [
            Dependency("libc.so.6()(64bit)"),
            *(Dependency(_LDCONFIG, Sense.INTERPRETER | when) for when in (Sense.POSTIN, Sense.POSTUN)),
        ],
    }
    tree, licence = FileTree(LOADER_PACKAGE), licence_directory(LOADER_PACKAGE)
    library = new_file(LIB64.loader_path(machine), loader, FIXED_TIME, 0o755)
    tree.add(
        replace(library, attributes=FileAttributes(color=_ELF_64_COLOR, description="ELF 64-bit LSB shared object"))
    )
    tree.add(new_directory(licence, FIXED_TIME))
    text = new_file(f"{licence}/LICENSE", shipped("LICENSE").read_bytes(), FIXED_TIME)
    tree.add(replace(text, attributes=FileAttributes(FileFlag.LICENSE)))
    scripts = {tag.value: of_string(_LDCONFIG) for tag in (Tag.POSTIN_PROGRAM, Tag.POSTUN_PROGRAM)}
    return label.labelled(tree, _companion(model, LOADER_PACKAGE, texts, relations).updated(scripts))
