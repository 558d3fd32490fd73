"""Comparing control data: a split's with its original's and its files, and one build's with another's."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from splitter.base.checksum import md5_of
from splitter.base.findings import Finding, FindingKind
from splitter.base.span import Span, same_bytes
from splitter.base.workers import Workers
from splitter.formats.deb.control import RELATION_FIELDS, ROCM_GPUS_FIELD
from splitter.formats.deb.dependencies import Alternatives, parse_relations
from splitter.formats.deb.metadata import CONTROL_DIRECTORY, GENERATED_FILES, conffiles
from splitter.package import Package
from splitter.store.split_set import SplitPackage
from splitter.tree import same_member

_SCRIPTS = {"preinst", "postinst", "prerm", "postrm", "config"}
_CHANGED_FIELDS = {"version", "source", "installed-size"}


def control_findings(original: Package, split: SplitPackage) -> Iterator[Finding]:
    """The original's fields and control files survive, and no script was added."""
    common = split.common
    suffix = common.version.removeprefix(original.version)
    for key, value in original.metadata.items():
        if key.title() in RELATION_FIELDS:
            kept = _without(suffix, original.metadata, key) <= _without(suffix, common.metadata, key)
        else:
            widened = split.has_other_builds and key.lower() == ROCM_GPUS_FIELD.lower()
            kept = widened or key.lower() in _CHANGED_FIELDS or common.metadata.get(key) == value
        if not kept:
            yield Finding(FindingKind.RELATION, common.origin, f"its {key} field has lost something of the original's")
    if not common.version.startswith(original.version):
        yield Finding(FindingKind.RELATION, common.origin, f"its version does not follow from {original.version}")
    for name, old in original.metadata_files.items():
        new = common.metadata_files.get(name)
        if name not in GENERATED_FILES and not (
            new and new.content and old.content and same_bytes(old.content, new.content)
        ):
            yield Finding(FindingKind.DAMAGE, common.origin, f"its control file {name} is not the original's")
    for package in split.parts:
        inherited = original.metadata_files if package is common else {}
        for script in sorted(_SCRIPTS.intersection(package.metadata_files).difference(inherited)):
            yield Finding(FindingKind.STRAY, package.origin, f"it has a {script} script, which the original did not")


def _without(suffix: str, fields: Mapping[str, str], key: str) -> set[Alternatives]:
    """A field's items with no suffix on any version, because a relation on a sibling follows it to its new one."""
    return {
        tuple(replace(each, version=each.version and each.version.replace(suffix, "")) for each in alternatives)
        for alternatives in parse_relations(fields, key)
    }


def md5_findings(packages: Sequence[Package], workers: Workers) -> Iterator[Finding]:
    """A package that has no md5sums passes."""
    expected: list[tuple[Span, str | None]] = []
    for package in packages:
        if (listing := package.metadata_files.get("md5sums")) and listing.content:
            listed = {line[34:]: line[:32] for line in os.fsdecode(listing.content.read()).split("\n") if line}
            unlisted = conffiles(package)
            expected += [(content, listed.get(m.path)) for m, content in package.tree.files() if m.path not in unlisted]
    actual = workers.map("Checking md5sums", md5_of, (content for content, _ in expected), lambda span: span.size)
    for (content, wanted), md5 in zip(expected, actual, strict=True):
        if wanted != md5:
            yield Finding(FindingKind.DAMAGE, content.name, "it does not match the package's md5sums")


def disagreements(builds: Sequence[Package]) -> Iterator[str]:
    """The fields and control files that differ between builds, but for those that must."""
    keys = {key.title() for build in builds for key in build.metadata}
    for key in sorted(keys - {"Installed-Size", ROCM_GPUS_FIELD.title()}):
        if len({build.metadata.get(key, "") for build in builds}) > 1:
            yield f"the {key} field"
    for name in sorted({name for build in builds for name in build.metadata_files}.difference(GENERATED_FILES)):
        first, *others = (build.metadata_files.get(name) for build in builds)
        if not first or not all(other and same_member(first, other) for other in others):
            yield f"{CONTROL_DIRECTORY}/{name}"
