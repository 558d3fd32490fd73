"""One split package, read from its parts. Damage is collected and not raised, because it is a finding."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from splitter.base.errors import BadInputError
from splitter.base.span import Span
from splitter.containers.model import Container
from splitter.deb.control import FAMILY_FIELD, GPUS_FIELD, PACKAGE_FIELD
from splitter.deb.manifest import Manifest, read_manifest
from splitter.deb.package import Package
from splitter.elf.descriptor import Descriptor
from splitter.gpu.devices import Gpu, parse_gpus
from splitter.packs.reader import Pack
from splitter.packs.record import RecordSummary, read_summary
from splitter.scan.split_output import PackDirectory, SplitOutput, is_manifest


@dataclass(frozen=True)
class Finding:
    # What sort of thing is wrong: damage, missing, relation, budget and so on.
    kind: str
    file: str
    message: str


@contextmanager
def noting_damage(findings: list[Finding]) -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        findings.append(Finding("damage", error.name, error.cause))


@dataclass
class SplitLibrary:
    descriptor: Descriptor
    record: RecordSummary | None = None
    # The sound packs of this library by family, each with its containers by number.
    packs: dict[str, tuple[Pack, dict[int, Container]]] = field(default_factory=dict)


def read_split_library(
    span: Span, descriptor: Descriptor, directory: PackDirectory, findings: list[Finding]
) -> SplitLibrary:
    library = SplitLibrary(descriptor)
    with noting_damage(findings):
        if not directory.record:
            raise span.error("its record is missing")
        record = read_summary(directory.record)
        if record.identity != descriptor.identity or len(record.containers) != len(descriptor.slots):
            raise directory.record.error(f"the record belongs to another build than {span.name}")
        library.record = record
    shapes = dict(enumerate(shape for _, shape in descriptor.slots))
    for family, pack_span in directory.packs.items():
        with noting_damage(findings):
            pack = Pack(pack_span)
            if pack.index.identity != descriptor.identity:
                raise pack_span.error(f"the pack belongs to another build than {span.name}")
            if any(shapes.get(piece.container) != piece.shape for piece in pack.index.pieces):
                raise pack_span.error("damaged pack: its containers are not those of its library")
            library.packs[family] = pack, {piece.container: pack.container(piece) for piece in pack.index.pieces}
    return library


@dataclass(frozen=True)
class SplitPackage:
    manifest: Manifest
    # The package or tree that holds the manifest.
    common: Package
    # The families and the metapackage that were given with it.
    companions: list[Package]
    parts: SplitOutput

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def family_packages(self) -> dict[str, Package]:
        return {package.fields[FAMILY_FIELD]: package for package in self.companions if FAMILY_FIELD in package.fields}

    @property
    def added_families(self) -> list[Package]:
        listed = {row.name for row in self.manifest.families}
        return [
            package
            for name, package in self.family_packages.items()
            if name not in listed and package.fields.get(GPUS_FIELD)
        ]

    @property
    def has_other_builds(self) -> bool:
        """Whether it was merged, or has gained a family since."""
        return self.manifest.merged or bool(self.added_families)

    def claims(self) -> dict[str, list[Gpu]]:
        """The GPUs of each family, including one that was added after the split."""
        claims = {row.name: parse_gpus(row.gpus) for row in self.manifest.families}
        return claims | {name: parse_gpus([p.fields.get(GPUS_FIELD, "")]) for name, p in self.family_packages.items()}

    def in_place(self, bare: Package) -> Package:
        """A bare file where this package has the library of that name, or else its first, and with that one's mode."""
        ((member, content),) = bare.files()
        paths = list(self.manifest.pack_directories)
        path = next((path for path in paths if posixpath.basename(path) == member.path), paths[0] if paths else None)
        if path is None or path not in self.manifest.original.members:
            raise content.error(f"{self.name} has no split library that this could be a build of")
        package = Package(bare.origin, bare=True)
        package.add(replace(self.manifest.original.members[path], content=content), like=self.manifest.original)
        return package

    def pack_directory(self, path: str) -> PackDirectory:
        return self.parts.pack_directory(posixpath.basename(self.manifest.pack_directories[path]))


def find_split_packages(packages: list[Package], findings: list[Finding]) -> list[SplitPackage]:
    found = []
    for package in packages:
        for member, content in package.files():
            if not is_manifest(member.path):
                continue
            with noting_damage(findings):
                manifest = read_manifest(content)
                companions = [
                    other for other in packages if other is not package and _belongs(other, package, manifest)
                ]
                found.append(SplitPackage(manifest, package, companions, SplitOutput([package, *companions])))
    return found


def _belongs(other: Package, common: Package, manifest: Manifest) -> bool:
    if not other.fields:
        return any(path in other.members for family in manifest.families for path in family.paths)
    architectures = {other.fields["Architecture"], common.fields.get("Architecture", "all")} - {"all"}
    return other.fields.get(PACKAGE_FIELD) == manifest.name and len(architectures) < 2
