"""What the metadata of split wheels must achieve, read as an installer reads it."""

from collections.abc import Iterator, Mapping

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from splitter.base.findings import Finding, FindingKind
from splitter.formats.wheel import label, names
from splitter.gpu.devices import Gpu
from splitter.package import Package
from splitter.store.split_set import SplitPackage

_EXTENDED = ("metadata_version", "requires_dist", "provides_extra")


def relation_findings(split: SplitPackage) -> Iterator[Finding]:
    """A metapackage that is not given cannot be judged."""
    common, chooser = split.common, names.metapackage(split.name)
    served = names.processors(gpu.name for row in split.manifest.families for gpu in split.claims[row.name])
    for extra in ("", names.EVERY_GPU, *(gpu.tag for gpu in served)):
        if not _brings(common, extra, chooser, extra):
            wanted = f"{chooser}[{extra}]" if extra else chooser
            yield _relation(common, f"it does not need {wanted}=={common.version}, so that brings no GPU code")
    for part in split.companions:
        if (part.version, _is_pure(part)) != (common.version, _is_pure(common)):
            yield _relation(part, f"its version or Root-Is-Purelib differs from that of {split.name}")
        if part.membership and part.name == chooser:
            yield from _metapackage_findings(part, names.processors([part.membership.gpus]), served, split)


def _metapackage_findings(wheel: Package, only: list[Gpu], served: list[Gpu], split: SplitPackage) -> Iterator[Finding]:
    for row in split.manifest.families:
        tags = {gpu.tag for gpu in split.claims[row.name]}
        extras = [names.EVERY_GPU, *(gpu.tag for gpu in served if gpu.tag in tags)]
        is_default = not only or any(gpu.tag in tags for gpu in only)
        if _brings(wheel, "", row.package) != is_default:
            yield _relation(wheel, f"it must {'' if is_default else 'not '}need {row.package}=={wheel.version}")
        if lacking := [extra for extra in extras if not _brings(wheel, extra, row.package)]:
            yield _relation(wheel, f"its extra {lacking[0]} does not bring {row.package}=={wheel.version}")


def _brings(wheel: Package, extra: str, project: str, its_extra: str = "") -> bool:
    """Whether installing the wheel with that extra installs the project, in the same version and no other."""

    def does(requirement: Requirement) -> bool:
        if canonicalize_name(requirement.name) != project or str(requirement.specifier) != f"=={wheel.version}":
            return False
        applies = not requirement.marker or str(requirement.marker) == f'extra == "{extra}"'
        return applies and its_extra in ("", *requirement.extras)

    return any(map(does, label.requirements(wheel)))


def _is_pure(wheel: Package) -> bool:
    return str(label.wheel_fields(wheel).get("Root-Is-Purelib")).strip() == "true"


def _relation(wheel: Package, message: str) -> Finding:
    return Finding(FindingKind.RELATION, wheel.origin, message)


def metadata_findings(original: Package, split: SplitPackage) -> Iterator[Finding]:
    """The common wheel says all that the original said, and the manifest has the original's own words."""
    common, chooser = split.common, names.metapackage(split.name)
    before, after = _fields(original), _fields(common)
    for key in sorted(before.keys() | after.keys()):
        if key not in _EXTENDED and before.get(key) != after.get(key):
            yield _relation(common, f"its {key} differs from the original's")
    old, new = label.core_metadata(original), label.core_metadata(common)
    if [text for text in new.get("requires_dist", []) if not text.startswith(chooser)] != old.get("requires_dist", []):
        yield _relation(common, f"it must need what the original needed, and {chooser}")
    if not set(old.get("provides_extra", ())) <= set(new.get("provides_extra", ())):
        yield _relation(common, "it has lost an extra")
    if _is_pure(original) != _is_pure(common):
        yield _relation(common, "its Root-Is-Purelib differs from the original's")

    kept = {name: member.content and member.content.read() for name, member in split.manifest.metadata_files.items()}
    for name in () if split.has_other_builds else original.metadata_files:
        if kept.get(name) != names.metadata_bytes(original, name):
            yield Finding(FindingKind.JOIN, name, "the manifest does not have the original's")


def _fields(wheel: Package) -> Mapping[str, object]:
    known, unknown = parse_email(names.metadata_bytes(wheel, names.METADATA))
    return {**known, **unknown}
