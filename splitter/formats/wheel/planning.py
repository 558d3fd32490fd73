"""The names and the metadata of the wheels that one wheel becomes.

N has every host file, and each family is a wheel that needs N. `whole.py` then makes copies of N with families inside.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from packaging.utils import InvalidName, canonicalize_name

from splitter.base.choices import Role
from splitter.base.errors import ArchsplitError
from splitter.formats.protocol import PackagePlan, SplitSpec
from splitter.formats.wheel import label, names, tags
from splitter.formats.wheel.label import Fields
from splitter.formats.wheel.writing import rewriting_warnings
from splitter.gpu.families import Family
from splitter.package import Package
from splitter.store.layout import DIST_INFO, SITE_PACKAGES, dist_info_of
from splitter.tree import FileTree, Member, new_directory, new_file

# An installer that knows variants expects variant.json in each wheel that has a label.
_INHERITED_FILE = re.compile(r"licenses/.*|(LICEN[CS]E|COPYING|NOTICE|AUTHORS)[^/]*|variant\.json", re.IGNORECASE)
_INHERITED = {"requires_python": "Requires-Python", "license": "License", "license_expression": "License-Expression"}
_NAMING_LINE = re.compile(rb"(?i)(Tag|Build):")


def plan_wheel(spec: SplitSpec) -> list[PackagePlan]:
    original = spec.package
    if not spec.families:
        copy = replace(original, tree=FileTree(original.origin), unopened=original.archive)
        return [PackagePlan(Role.SIBLING, copy)]
    common = _common(original)
    with_licences = replace(common, tree=original.tree)
    plans = [
        PackagePlan(Role.COMMON, common, warnings=list(_warnings(spec))),
        *(family_plan(with_licences, family) for family in spec.families),
    ]
    if spec.irreproducible:
        summary = f"What only archsplit join needs to give back {original.name}"
        plans.append(PackagePlan(Role.FOR_JOIN, _companion(with_licences, Family("join"), summary, [], [])))
    return plans


def _warnings(spec: SplitSpec) -> Iterator[str]:
    wheel = spec.package
    if (fitted := tags.as_text(label.tags_of_split(wheel))) != wheel.metadata["tags"]:
        yield f"{wheel.name} is now for {fitted}, because the loader needs a newer glibc than its tag had"
    yield from rewriting_warnings(wheel)
    if spec.settings.version_suffix:
        yield f"{wheel.name} gets no version suffix, because other wheels pin its version"


def _common(original: Package) -> Package:
    # Of two files of one version installers prefer the higher build, so this one wins over the index's fat one.
    build = f"{original.metadata['build'] or 0}archsplit"
    files = _metadata_files(
        names.metadata_bytes(original, names.METADATA), wheel_file(original, build, []), original.tree.newest_time
    )
    common = label.labelled(FileTree(original.origin), files, common_file_name(original, build))
    return _with_note(common, common, Family(""))


def common_file_name(model: Package, build: str) -> str:
    """It keeps the original's spelling, by which some installers find the .data directory."""
    assert model.identity
    return label.file_name_like(model, "-".join(model.identity.file_name.split("-")[:2]), build)


def wheel_file(model: Package, build: str, more: Fields) -> bytes:
    """The model's WHEEL, for a file of that build tag."""
    lines = names.metadata_bytes(model, names.WHEEL).splitlines()
    kept = b"".join(line + b"\n" for line in lines if line.strip() and not _NAMING_LINE.match(line))
    return kept + label.encode_fields([*_naming(model, build), *more])


def _with_note(wheel: Package, common: Package, family: Family) -> Package:
    """The loader reads it, to tell of a wheel that was left at an old version."""
    text = " ".join([common.name, common.version, *(gpu.tag for gpu in family.gpus)])
    mtime = wheel.metadata_files[names.METADATA].mtime
    wheel.tree.add(new_file(SITE_PACKAGES.note_path(wheel.name), f"{text}\n".encode(), mtime))
    return wheel


def _naming(wheel: Package, build: str) -> Fields:
    return [("Build", build), *(("Tag", tag) for tag in sorted(map(str, label.tags_of_split(wheel))))]


def _metadata_files(metadata: bytes, wheel: bytes, mtime: int) -> dict[str, Member]:
    return {name: new_file(name, text, mtime) for name, text in ((names.METADATA, metadata), (names.WHEEL, wheel))}


def family_plan(common: Package, family: Family, needed_version: str = "") -> PackagePlan:
    """`needed_version` is that of the published families that it builds on."""
    gpus = " ".join(gpu.name for gpu in family.gpus)
    own = [(label.FAMILY_FIELD, family.name), (label.GPUS_FIELD, gpus)]
    # So pip installs it after the common wheel, whose old version may have had its files, and `pip check` sees it
    # when it is left behind.
    needs = [f"{common.name}=={common.version}", *(f"{_project(common, n)}=={needed_version}" for n in family.needs)]
    summary = f"The {'code' if family.picks else 'data files'} of {common.name} for {gpus or 'later GPUs'}"
    return PackagePlan(Role.FAMILY, _companion(common, family, summary, needs, own), family)


def _project(common: Package, family: str) -> str:
    try:
        return canonicalize_name(f"{common.name}-{family}", validate=True)
    except InvalidName as error:
        raise ArchsplitError(f"the family {family} cannot be part of a wheel's name") from error


def _companion(common: Package, family: Family, summary: str, needs: list[str], own: Fields) -> Package:
    """It has the common wheel's tags and licence, and is installed into the same directory."""
    name, version, build = _project(common, family.name), names.local_version(common.version), common.metadata["build"]
    core: Mapping[str, object] = label.core_metadata(common)
    metadata = [
        ("Metadata-Version", "2.4" if "license_expression" in core else "2.1"),
        ("Name", name),
        ("Version", version),
        ("Summary", summary),
        *((field, str(core[key])) for key, field in _INHERITED.items() if key in core),
        *(("Requires-Dist", need) for need in needs),
        ("Description-Content-Type", "text/plain"),
    ]
    data = [(label.DATA_FIELD, path) for path in common.tree.members if path.endswith(".data") and "/" not in path]
    wheel = [
        ("Wheel-Version", "1.0"),
        ("Generator", "archsplit"),
        ("Root-Is-Purelib", str(label.wheel_fields(common).get("Root-Is-Purelib", "false")).strip()),
        *_naming(common, build),
        (label.VERSION_FIELD, label.VERSION),
        (label.COMMON_FIELD, common.name),
        (label.RELEASE_FIELD, common.version),
        *own,
        *data[:1],
    ]
    description = f"\n{summary}. archsplit has split it from that wheel.\n".encode()
    mtime, stem = max(member.mtime for member in common.metadata_files.values()), label.stem(name, version)
    tree, old = FileTree(common.origin), f"{dist_info_of(common.tree)}/"
    tree.add(new_directory(stem + DIST_INFO, mtime))
    for member, _ in common.tree.files():
        if member.path.startswith(old) and _INHERITED_FILE.fullmatch(path := member.path.removeprefix(old)):
            tree.add(replace(member, path=f"{stem}{DIST_INFO}/{path}"))
    files = _metadata_files(label.encode_fields(metadata) + description, label.encode_fields(wheel), mtime)
    return _with_note(label.labelled(tree, files, label.file_name_like(common, stem, build)), common, family)
