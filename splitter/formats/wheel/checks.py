"""What split wheels must achieve, with their metadata read as an installer reads it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from splitter.base import zips
from splitter.base.findings import Finding, FindingKind, noting_damage
from splitter.base.span import same_bytes
from splitter.formats.wheel import label, names
from splitter.formats.wheel.reading import WheelFile
from splitter.gpu.devices import processors
from splitter.package import Package
from splitter.store.split_set import SplitPackage

_EXTENDED = ("metadata_version", "requires_dist", "provides_extra")
_BY_EXTRA = re.compile(r'.*; (?:\(.*\) and )?extra == "[^"]+"')


def relation_findings(split: SplitPackage) -> Iterator[Finding]:
    common, held = split.common, label.held_families(split.common)
    if held is None:
        if f"{names.chooser(split.name)}=={common.version}" not in map(str, label.requirements(common)):
            yield _relation(common, f"it does not need {names.chooser(split.name)}, so it brings no GPU code")
        return
    yield from _extra_findings(common, held, split)
    for row in (row for row in split.manifest.families if row.name in held and not split.holds(row)):
        yield Finding(FindingKind.MISSING, common.origin, f"it lacks files of {row.name}, which it should hold")
    for part in split.companions:
        if (part.version, _is_pure(part)) != (names.local_version(common.version), _is_pure(common)):
            yield _relation(part, f"its version or Root-Is-Purelib does not follow from that of {split.name}")
        needs = list(map(str, label.requirements(part)))
        if part.membership and part.membership.family and f"{split.name}=={common.version}" not in needs:
            yield _relation(part, f"it must need {split.name}=={common.version}")


def _extra_findings(wheel: Package, held: Sequence[str], split: SplitPackage) -> Iterator[Finding]:
    """A GPU's extra brings its families, but none that the wheel holds, for then two wheels would own one file."""
    version, needs = names.local_version(wheel.version), defaultdict(set)
    for each in label.requirements(wheel):
        needs[canonicalize_name(each.name)].add((str(each.specifier), _extra_of(each)))
    for row in split.manifest.families:
        own = needs[canonicalize_name(row.package)]
        if row.name in held:
            if own:
                yield _relation(wheel, f"it must not need {row.package}, whose files it holds")
        elif lacking := [
            extra
            for extra in (names.EVERY_GPU, *(gpu.tag for gpu in processors(row.gpus)))
            if (f"=={version}", extra) not in own
        ]:
            yield _relation(wheel, f"its extra {lacking[0]} does not bring {row.package}=={version}")


def _extra_of(requirement: Requirement) -> str:
    return str(requirement.marker).removeprefix('extra == "').removesuffix('"')


def _is_pure(wheel: Package) -> bool:
    return str(label.wheel_fields(wheel).get("Root-Is-Purelib")).strip() == "true"


def _relation(wheel: Package, message: str) -> Finding:
    return Finding(FindingKind.RELATION, wheel.origin, message)


def metadata_findings(original: Package, split: SplitPackage) -> Iterator[Finding]:
    """The common wheel says all that the original said, and the manifest has the original's own words."""
    yield from _label_findings(original, split.common)
    kept = {name: member.content and member.content.read() for name, member in split.manifest.metadata_files.items()}
    for name in () if split.has_other_builds else original.metadata_files:
        if kept.get(name) != names.metadata_bytes(original, name):
            yield Finding(FindingKind.JOIN, name, "the manifest does not have the original's")
    if label.held_families(split.common) is not None:
        yield from _place_findings(original, split)


def _label_findings(original: Package, common: Package) -> Iterator[Finding]:
    before, after = _fields(original), _fields(common)
    for key in sorted(before.keys() | after.keys()):
        if key not in _EXTENDED and before.get(key) != after.get(key):
            yield _relation(common, f"its {key} differs from the original's")
    old, new = label.core_metadata(original), label.core_metadata(common)
    old_needs, known = old.get("requires_dist", []), set(old.get("requires_dist", []))
    own = (text for text in new.get("requires_dist", []) if not text.startswith(names.chooser(common.name)))
    if [text for text in own if text in known or not _BY_EXTRA.fullmatch(text)] != old_needs:
        yield _relation(common, "it must need what the original needed, and more only for an extra")
    if not set(old.get("provides_extra", ())) <= set(new.get("provides_extra", ())):
        yield _relation(common, "it has lost an extra")
    if _is_pure(original) != _is_pure(common):
        yield _relation(common, "its Root-Is-Purelib differs from the original's")


def _fields(wheel: Package) -> Mapping[str, object]:
    known, unknown = parse_email(names.metadata_bytes(wheel, names.METADATA))
    return {**known, **unknown}


def _place_findings(original: Package, split: SplitPackage) -> list[Finding]:
    """Each GPU's directory beside the wheel has that wheel's very files, but for the other GPUs' families."""
    path, findings, seen = Path(split.common.origin), list[Finding](), set()
    rows, top = split.manifest.families, WheelFile(Path(split.common.origin))
    start, ending = path.name.removesuffix(f"-{top.label.architecture}.whl"), f"-{top.label.architecture}.whl"
    for place in sorted(each for each in path.parent.iterdir() if names.PLACE.fullmatch(each.name)):
        if place.name == names.VARIANTS or not (place / names.PAGE).is_file():
            continue
        held = tuple(row.name for row in rows if place.name in (gpu.name for gpu in processors(row.gpus)))
        tags = ("", "_none", *(f"_{gpu.tag}" for row in rows if row.name in held for gpu in processors(row.gpus)))
        own = next((each for tag in tags if (each := place / f"{start}{tag}{ending}").is_file()), None)
        if not own:
            findings.append(Finding(FindingKind.MISSING, str(place), f"it has no wheel of {split.name}"))
        elif (own.resolve(), held) not in seen:
            seen.add((own.resolve(), held))
            with noting_damage(findings):
                whole = WheelFile(own)
                findings += [*_label_findings(original, whole.label), *_extra_findings(whole.label, held, split)]
                findings += _copy_findings(whole, top, {p for row in rows if row.name not in held for p in row.paths})
    return findings


def _copy_findings(whole: WheelFile, model: WheelFile, left_out: set[str]) -> Iterator[Finding]:
    own, wanted = whole.contents().keys(), model.contents().keys() - left_out
    for path in sorted(own ^ wanted):
        kind, message = (FindingKind.STRAY, "is not its GPU's") if path in own else (FindingKind.MISSING, "is missing")
        yield Finding(kind, whole.archive.name, f"{path} {message}")
    for path in sorted(own & wanted):
        entries = whole.files[path], model.files[path]
        stored = zips.packed_bytes(whole.archive, entries[0]), zips.packed_bytes(model.archive, entries[1])
        if len({(each.CRC, each.file_size, each.external_attr) for each in entries}) > 1 or not same_bytes(*stored):
            yield Finding(FindingKind.DAMAGE, stored[0].name, f"it differs from that in {model.archive.name}")
