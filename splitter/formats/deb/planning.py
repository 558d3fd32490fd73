"""The names, versions, relations and documents of the packages that one source becomes."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from splitter.base.choices import Role
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.config.settings import DEFAULT_VERSION_SUFFIX
from splitter.formats.deb.control import RELATION_FIELDS, Fields, check_identity, relation_items, source_of
from splitter.formats.deb.dependencies import Relation, with_versions
from splitter.formats.deb.documents import add_documents, lintian_overrides, overrides_path
from splitter.formats.deb.metadata import fields_of, with_fields
from splitter.formats.deb.relations import INHERITED_FIELDS, Relations
from splitter.formats.deb.templates import Templates
from splitter.formats.protocol import Blueprint, Outline
from splitter.gpu.families import Family
from splitter.package import Package
from splitter.tree import FileTree, new_file


def plan_source(source: Sequence[Outline], templates: Templates) -> list[list[Blueprint]]:
    """All of them get the version's suffix, so that their relations on each other still hold."""
    suffix = _version_suffix(source)
    versions = defaultdict(set)
    for outline in source:
        versions[outline.package.name].add(outline.package.version)
    return [_blueprints(outline, _repacked(outline.package, suffix, versions), suffix, templates) for outline in source]


def plan_addition(published: Outline, new: Sequence[Family], templates: Templates) -> list[Blueprint]:
    """Families that take the version of the published common package, with no further suffix."""
    common = published.package
    relations = Relations(common.name, common.version, published.families, published.descriptor_version, repack=True)
    return [_companion(common, fields_of(common), relations, family, templates) for family in new]


def _version_suffix(source: Sequence[Outline]) -> str:
    chosen = {outline.settings.version_suffix for outline in source if outline.families}
    chosen = chosen or {source[0].settings.version_suffix}
    if len(chosen) > 1:
        raise BadInputError(source[0].package.origin, "packages of one source need the same version-suffix")
    (suffix,) = chosen
    if suffix is None:
        return DEFAULT_VERSION_SUFFIX
    if not re.fullmatch(r"[A-Za-z0-9.+~]*", suffix):
        raise ArchsplitError(f"'{suffix}' cannot end a version: use letters, digits and . + ~")
    return suffix


def _repacked(package: Package, suffix: str, versions: Mapping[str, set[str]]) -> Fields:
    """The fields under the new version. `versions` are the old ones of all packages that get the suffix."""

    def followed(relation: Relation) -> str | None:
        bounds = (relation.bound_following(version, suffix) for version in sorted(versions.get(relation.name, ())))
        return next(filter(None, bounds), None)

    fields = fields_of(package)
    if not suffix:
        return fields
    fields["Source"] = "{} ({})".format(*source_of(fields))
    fields["Version"] += suffix
    for field in RELATION_FIELDS:
        if field in fields:
            fields[field] = with_versions(fields[field], followed)
    fields.order_after("Source", "Package")
    return fields


def _blueprints(outline: Outline, fields: Fields, suffix: str, templates: Templates) -> list[Blueprint]:
    original = outline.package
    successor = Package(
        original.format, FileTree(original.origin), metadata_files=original.metadata_files, unopened=original.unopened
    )
    if not outline.families:
        return [Blueprint(Role.SIBLING, with_fields(successor, check_identity(fields, original.origin)))]

    repack = bool(suffix) and not original.adopted and not outline.merged
    linked = bool(outline.settings.link_data)
    relations = Relations(
        original.name, fields["Version"], outline.families, outline.descriptor_version, repack, linked
    )
    warnings = []
    if repack and any(map(relations.may_clash, outline.families)):
        warnings.append(
            f"the families of {original.name} hold data files, so `apt upgrade` will keep back the distribution's "
            f"next, unsplit {original.name}, even a security update; `apt install {original.name}` takes it, "
            "and `archsplit repo` avoids that"
        )
    common = _extended(fields, templates.fields("common.control", relations.common_values()))
    return [
        Blueprint(Role.COMMON, with_fields(successor, check_identity(common, original.origin)), warnings=warnings),
        *(_companion(original, fields, relations, family, templates) for family in outline.families),
        _companion(original, fields, relations, None, templates),
    ]


def _companion(
    original: Package, fields: Fields, relations: Relations, family: Family | None, templates: Templates
) -> Blueprint:
    """A family's package, or without a family the metapackage. `fields` are those that it inherits from."""
    template = "family.control" if family else "all.control"
    values = {variable: fields.get(name, "") for name, variable in INHERITED_FIELDS.items()}
    values["source"] = values["source"] or fields["Package"]
    values |= relations.family_values(family) if family else relations.metapackage_values()
    own = check_identity(templates.fields(template, values), templates.origin_of(template))
    if family and family.needs:
        needed = (f"{relations.package}-{name} (= {relations.version})" for name in family.needs)
        own = _extended(own, Fields({"Depends": ", ".join(needed)}))

    package, mtime = with_fields(Package(original.format, FileTree(original.origin)), own), original.tree.newest_time
    overrides = lintian_overrides(package.name, original, family, templates)
    package.tree.add(new_file(overrides_path(package.name), overrides, mtime))
    add_documents(package, original, templates, mtime)
    return Blueprint(Role.FAMILY if family else Role.METAPACKAGE, package, family)


def _extended(fields: Fields, additions: Fields) -> Fields:
    extended = Fields(fields.items())
    for key, value in additions.items():
        old = extended.get(key, "") if key.title() in RELATION_FIELDS else ""
        extended[key] = ", ".join([*relation_items(old), value])
    return extended
