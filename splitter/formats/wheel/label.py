"""Who a wheel is: its file's name, and its METADATA and WHEEL files."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.message import Message
from email.parser import BytesHeaderParser

from packaging.metadata import RawMetadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag, parse_tag
from packaging.utils import InvalidName, InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from splitter.base.errors import UnreadError
from splitter.formats.protocol import LabelError
from splitter.formats.wheel import tags
from splitter.formats.wheel.names import FORMAT, METADATA, WHEEL, metadata_bytes
from splitter.package import Identity, Membership, Package
from splitter.tree import FileTree, Member

# archsplit's fields are in WHEEL, because upload tools refuse a METADATA with fields that they do not know.
VERSION_FIELD, VERSION = "Archsplit-Version", "2"
COMMON_FIELD, FAMILY_FIELD, GPUS_FIELD = "Archsplit-Common", "Archsplit-Family", "Archsplit-Gpus"
# The common wheel's version, in another; and in a common one, the families that it holds.
RELEASE_FIELD, HOLDS_FIELD = "Archsplit-Release", "Archsplit-Holds"
# The original's .data directory, under which a family's files are known until they are written.
DATA_FIELD = "Archsplit-Data"
# PEP 825 puts a label after the tags. A build tag starts with a digit, and an interpreter never does.
_VARIANT_NAME = re.compile(r"([^-]+-[^-]+-(?:[0-9][^-]*-)?[^0-9-][^-]*-[^-]+-[^-]+)-([0-9a-z_.]+)\.whl")
_BUILD_TAG = re.compile(r"[0-9][A-Za-z0-9_.]*")

Fields = Sequence[tuple[str, str]]


def core_metadata(wheel: Package) -> RawMetadata:
    return parse_email(metadata_bytes(wheel, METADATA))[0]


def wheel_fields(wheel: Package) -> Message:
    return BytesHeaderParser().parsebytes(metadata_bytes(wheel, WHEEL))


def requirements(wheel: Package) -> list[Requirement]:
    """Old wheels have some that are no longer valid. No installer follows those."""
    found = []
    for text in core_metadata(wheel).get("requires_dist", ()):
        with suppress(InvalidRequirement):
            found.append(Requirement(text))
    return found


def stem(name: str, version: str) -> str:
    """How the names of a wheel's file and of its own directories start."""
    return f"{canonicalize_name(name).replace('-', '_')}-{version}"


def is_named_for(wheel: Package, file_name: str) -> bool:
    with suppress(InvalidWheelFilename):
        return parse_wheel_filename(_without_variant(file_name)[0])[:2] == (wheel.name, Version(wheel.version))
    return False


def _without_variant(file_name: str) -> tuple[str, str]:
    """The name that it would have without a variant's label, and that label."""
    found = _VARIANT_NAME.fullmatch(file_name)
    return (f"{found[1]}.whl", found[2]) if found else (file_name, "")


def file_name_like(wheel: Package, start: str, build: str) -> str:
    """The name of a file with the tags of the wheel's split, and with its variant's label."""
    return f"{start}-{build}-{wheel.architecture}.whl"


def tags_of_split(wheel: Package) -> frozenset[Tag]:
    return tags.fitted(parse_tag(wheel.metadata["tags"]))


def labelled(tree: FileTree, metadata_files: Mapping[str, Member], file_name: str = "") -> Package:
    """Installers go by the file's name. Without a valid one, that follows from the two files.

    The architecture is the tags that a split would have, so that it is the same for an original and its parts,
    and then a variant's label.
    """
    wheel = Package(FORMAT, tree, metadata_files=metadata_files)
    core, fields = core_metadata(wheel), wheel_fields(wheel)
    if (version_text := str(fields.get("Wheel-Version", "none")).strip()).partition(".")[0] != "1":
        raise LabelError(tree.origin, f"unknown Wheel-Version {version_text}")
    try:
        name, version = canonicalize_name(core.get("name", "").strip(), validate=True), Version(core.get("version", ""))
    except (InvalidName, InvalidVersion) as error:
        raise LabelError(tree.origin, f"wrong METADATA: {error}") from error
    plain_name, variant = _without_variant(file_name)
    try:
        file_project, file_version, build_tag, own_tags = parse_wheel_filename(plain_name)
        build = file_name.split("-")[2] if build_tag else ""
    except InvalidWheelFilename:
        file_project, file_version, variant = name, version, ""
        build, own_tags = str(fields.get("Build", "")).strip(), _tags_in(fields, tree.origin)
        file_name = "-".join(filter(None, (stem(name, str(version)), build, tags.as_text(own_tags)))) + ".whl"
    # Some builds give a local version only to the file's name, and pip installs those by their paths.
    if (file_project, file_version.public) != (name, version.public):
        raise LabelError(tree.origin, f"its METADATA is that of {name} {version}")
    if build and not _BUILD_TAG.fullmatch(build):
        raise LabelError(tree.origin, f"'{build}' is not a valid build tag")
    architecture = "-".join(filter(None, (tags.as_text(tags.fitted(own_tags)), variant)))
    identity = Identity(name, str(version), architecture, (name, str(version)), file_name=file_name)
    metadata = {"build": build, "tags": tags.as_text(own_tags)}
    return Package(FORMAT, tree, identity, _membership(fields, tree.origin), metadata, metadata_files)


def _tags_in(fields: Message, origin: str) -> frozenset[Tag]:
    texts = [str(text).strip() for text in fields.get_all("Tag", [])]
    if not texts or not all(re.fullmatch(r"\w[\w.]*(?<!\.)(-\w[\w.]*(?<!\.)){2}", text, re.ASCII) for text in texts):
        raise LabelError(origin, "neither its name nor its WHEEL file has valid tags")
    return frozenset().union(*map(parse_tag, texts))


def _membership(fields: Message, origin: str) -> Membership | None:
    if VERSION_FIELD not in fields:
        return None
    if fields[VERSION_FIELD] not in ("1", VERSION):
        raise UnreadError(origin, f"unknown {VERSION_FIELD} {fields[VERSION_FIELD]}", "it needs a newer archsplit")
    names = (COMMON_FIELD, FAMILY_FIELD, GPUS_FIELD, RELEASE_FIELD)
    common, family, gpus, release = (str(fields.get(name, "")) for name in names)
    return Membership(common, family or None, gpus, release) if common else None


def held_families(common: Package) -> list[str] | None:
    """Those that it has inside. None for any other wheel, the common ones of 0.2.0 included."""
    held = wheel_fields(common).get(HOLDS_FIELD)
    return None if held is None else str(held).split()


def encode_fields(fields: Fields) -> bytes:
    """A value of several lines stays one field."""
    lines = (f"{name}: " + "\n        ".join(value.splitlines()) for name, value in fields)
    return "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")
