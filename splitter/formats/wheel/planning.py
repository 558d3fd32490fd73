"""The names, requirements and extras of the wheels that one wheel becomes.

N keeps every host file and needs N-gpus, which needs the families. Each GPU's place has an N-gpus that needs fewer.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.tags import parse_tag
from packaging.utils import InvalidName, canonicalize_name

from splitter.base.choices import Role
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.formats.protocol import PackagePlan, SplitSpec
from splitter.formats.wheel import label, names
from splitter.formats.wheel.label import Fields
from splitter.formats.wheel.writing import rewriting_warnings
from splitter.gpu.devices import Gpu
from splitter.gpu.families import Family
from splitter.package import Package
from splitter.store.layout import DIST_INFO, SITE_PACKAGES, dist_info_of
from splitter.tree import FileTree, Member, new_directory, new_file

_LICENCE_FILE = re.compile(r"licenses/.*|(LICEN[CS]E|COPYING|NOTICE|AUTHORS)[^/]*", re.IGNORECASE)
_INHERITED = {"requires_python": "Requires-Python", "license": "License", "license_expression": "License-Expression"}
# Extras came with 2.1.
_OLD_METADATA_VERSION = re.compile(rb"(?im)^Metadata-Version:[ \t]*(1\.[0-9]|2\.0)\b")
_VERSION_LINE = re.compile(rb"(?im)^Version:.*\n?")
_NAMING_LINE = re.compile(rb"(?i)(Tag|Build):")


def plan_wheel(spec: SplitSpec) -> list[PackagePlan]:
    original = spec.package
    if not spec.families:
        copy = replace(original, tree=FileTree(original.origin), unopened=original.archive)
        return [PackagePlan(Role.SIBLING, copy)]
    common = _common(original, spec.families)
    with_licences = replace(common, tree=original.tree)
    plans = [
        PackagePlan(Role.COMMON, common, warnings=list(_warnings(spec))),
        *(family_plan(with_licences, family) for family in spec.families),
        PackagePlan(Role.METAPACKAGE, metapackage(with_licences, spec.families)),
    ]
    if spec.irreproducible:
        summary = f"What only archsplit join needs to give back {original.name}"
        plans.append(PackagePlan(Role.FOR_JOIN, _with_code(with_licences, "join", summary, [], [])))
    return plans


def _warnings(spec: SplitSpec) -> Iterator[str]:
    wheel = spec.package
    if wheel.metadata["tags"] != wheel.architecture:
        yield f"{wheel.name} is now for {wheel.architecture}, because the loader needs a newer glibc than its tag had"
    yield from rewriting_warnings(wheel)
    if spec.settings.version_suffix:
        yield f"{wheel.name} gets no version suffix, because other wheels pin its version"
    if any(family.data_files for family in spec.families):
        yield (
            f"the families of {wheel.name} hold data files, so uninstall an unsplit {wheel.name} first: "
            "replacing it would remove them"
        )


def gpus_by_extra(families: Sequence[Family]) -> dict[str, list[Gpu]]:
    """A name that is both a GPU's and a family's stands for the GPU, as it does in the other wheels of a stack."""
    gpus = names.processors(gpu.name for family in families for gpu in family.gpus)
    extras: dict[str, list[Gpu]] = {}
    for family in families:
        extras[canonicalize_name(family.name)] = names.processors(gpu.name for gpu in family.gpus)
    for gpu in gpus:
        # sm_90 is not normalised to sm-90, which pip before 23.3 would take for another extra.
        extras[gpu.tag] = extras[gpu.name] = [gpu]
    return {**extras, names.EVERY_GPU: gpus}


def _common(original: Package, families: Sequence[Family]) -> Package:
    declared = set(map(canonicalize_name, label.core_metadata(original).get("provides_extra", ())))
    chooser, pin = names.metapackage(original.name), f"=={original.version}"
    added = [("Requires-Dist", chooser + pin)]
    for extra in gpus_by_extra(families):
        if canonicalize_name(extra) not in declared:
            added.append(("Provides-Extra", extra))
        added.append(("Requires-Dist", f'{chooser}[{extra}]{pin}; extra == "{extra}"'))

    # The rest stays as it was written. After the version is the one place that is surely among the fields.
    text = _OLD_METADATA_VERSION.sub(b"Metadata-Version: 2.1", names.metadata_bytes(original, names.METADATA), count=1)
    line = _VERSION_LINE.search(text)
    if not line:
        raise BadInputError(original.origin, "wrong METADATA: its version is not on a line of its own")
    metadata = text[: line.start()] + line[0].rstrip(b"\n") + b"\n" + label.encode_fields(added) + text[line.end() :]

    # Of two files of one version installers prefer the higher build, so this one wins over the index's fat one.
    build = f"{original.metadata['build'] or 0}archsplit"
    lines = names.metadata_bytes(original, names.WHEEL).splitlines()
    kept = b"".join(line + b"\n" for line in lines if line.strip() and not _NAMING_LINE.match(line))
    files = _metadata_files(metadata, kept + label.encode_fields(_naming(original, build)), original.tree.newest_time)
    return _with_note(
        label.labelled(FileTree(original.origin), files), f"The loader and the records of {original.name}"
    )


def _with_note(wheel: Package, summary: str) -> Package:
    mtime = wheel.metadata_files[names.METADATA].mtime
    wheel.tree.add(new_file(SITE_PACKAGES.note_path(wheel.name), f"{summary}.\n".encode(), mtime))
    return wheel


def _naming(wheel: Package, build: str) -> Fields:
    return [("Build", build), *(("Tag", tag) for tag in sorted(map(str, parse_tag(wheel.architecture))))]


def _metadata_files(metadata: bytes, wheel: bytes, mtime: int) -> dict[str, Member]:
    return {name: new_file(name, text, mtime) for name, text in ((names.METADATA, metadata), (names.WHEEL, wheel))}


def family_plan(common: Package, family: Family) -> PackagePlan:
    gpus = " ".join(gpu.name for gpu in family.gpus)
    own = [(label.FAMILY_FIELD, family.name), (label.GPUS_FIELD, gpus)]
    needs = [("Requires-Dist", _requirement(common, name)) for name in family.needs]
    summary = f"The code of {common.name} for {gpus or 'later GPUs'}"
    return PackagePlan(Role.FAMILY, _with_code(common, family.name, summary, needs, own), family)


def _with_code(common: Package, suffix: str, summary: str, relations: Fields, own: Fields) -> Package:
    """A companion that will hold some of the original's code, and so has its licence files."""
    data = [(label.DATA_FIELD, path) for path in common.tree.members if path.endswith(".data") and "/" not in path]
    package = _companion(
        common, _project(common, suffix), summary, relations, [*own, *data[:1]], common.metadata["build"]
    )
    old, new = f"{dist_info_of(common.tree)}/", f"{dist_info_of(package.tree)}/"
    for member, _ in common.tree.files():
        if member.path.startswith(old) and _LICENCE_FILE.fullmatch(name := member.path.removeprefix(old)):
            package.tree.add(replace(member, path=new + name))
    return _with_note(package, summary)


def metapackage(
    common: Package,
    families: Sequence[Family],
    only: Gpu | None = None,
    below: Mapping[str, Sequence[Family]] | None = None,
) -> Package:
    """The wheel that needs the families, or `only` one GPU's. `below` has those of the split projects it needs."""

    def serving(gpus: Sequence[Gpu], among: Sequence[Family]) -> list[Family]:
        tags = {gpu.tag for gpu in gpus}
        return [family for family in among if any(gpu.tag in tags for gpu in family.gpus)]

    needed = serving([only], families) if only else families
    fields = [("Requires-Dist", _requirement(common, family.name)) for family in needed]
    for extra, gpus in gpus_by_extra(families).items():
        named = [family for family in families if extra in (names.EVERY_GPU, canonicalize_name(family.name))]
        wanted = list(dict.fromkeys(_requirement(common, each.name) for each in (*named, *serving(gpus, families))))
        # With no version, because the installer may have chosen another.
        for project, theirs in (below or {}).items():
            known = gpus_by_extra(theirs)
            extras = [extra] if extra == names.EVERY_GPU else [gpu.tag for gpu in gpus if gpu.tag in known]
            if extras:
                wanted.append(f"{project}[{','.join(extras)}]")
        fields += [("Provides-Extra", extra), *(("Requires-Dist", f'{each}; extra == "{extra}"') for each in wanted)]

    summary = f"Brings the code of {common.name} for {only.name if only else 'every GPU'}"
    own = [(label.GPUS_FIELD, only.name)] if only else []
    # A place's own wins where the installer is shown the whole output too.
    build = f"{common.metadata['build']}_{only.tag}" if only else common.metadata["build"]
    return _companion(common, names.metapackage(common.name), summary, fields, own, build)


def _project(common: Package, family: str) -> str:
    try:
        return canonicalize_name(f"{common.name}-{family}", validate=True)
    except InvalidName as error:
        raise ArchsplitError(f"the family {family} cannot be part of a wheel's name") from error


def _requirement(common: Package, family: str) -> str:
    return f"{_project(common, family)}=={common.version}"


def _companion(common: Package, name: str, summary: str, relations: Fields, own: Fields, build: str) -> Package:
    """It has the common wheel's version, tags and licence, and is installed into the same directory."""
    core: Mapping[str, object] = label.core_metadata(common)
    metadata = [
        ("Metadata-Version", "2.4" if "license_expression" in core else "2.1"),
        ("Name", name),
        ("Version", common.version),
        ("Summary", summary),
        *((field, str(core[key])) for key, field in _INHERITED.items() if key in core),
        *relations,
        ("Description-Content-Type", "text/plain"),
    ]
    wheel = [
        ("Wheel-Version", "1.0"),
        ("Generator", "archsplit"),
        ("Root-Is-Purelib", str(label.wheel_fields(common).get("Root-Is-Purelib", "false")).strip()),
        *_naming(common, build),
        (label.VERSION_FIELD, label.VERSION),
        (label.COMMON_FIELD, common.name),
        *own,
    ]
    description = f"\n{summary}. archsplit has split it from that wheel.\n".encode()
    mtime = max(member.mtime for member in common.metadata_files.values())
    tree = FileTree(common.origin)
    tree.add(new_directory(label.stem(name, common.version) + DIST_INFO, mtime))
    files = _metadata_files(label.encode_fields(metadata) + description, label.encode_fields(wheel), mtime)
    return label.labelled(tree, files)
