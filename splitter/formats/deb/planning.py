"""The names, versions, relations and documents of the packages that one source becomes."""

from collections import defaultdict
from collections.abc import Sequence

from splitter.base.choices import Role
from splitter.base.errors import BadInputError
from splitter.formats.deb.control import RELATION_FIELDS, Fields, check_identity, is_multi_arch_same, relation_items
from splitter.formats.deb.dependencies import Relation, with_versions
from splitter.formats.deb.documents import add_documents, lintian_overrides, overrides_path
from splitter.formats.deb.metadata import fields_of, with_fields
from splitter.formats.deb.relations import INHERITED_FIELDS, Relations, common_tag
from splitter.formats.deb.repacking import is_repack, older_selves, repacked, version_suffix
from splitter.formats.deb.templates import Templates
from splitter.formats.protocol import PackagePlan, SplitSpec
from splitter.gpu.families import Family
from splitter.package import Package
from splitter.tree import FileTree, new_file


def plan_source(source: Sequence[SplitSpec], templates: Templates) -> list[list[PackagePlan]]:
    """The packages that each original becomes. All get the suffix, so that their relations still hold."""
    suffix = _version_suffix(source)
    versions = defaultdict(set)
    for spec in source:
        versions[spec.package.name].add(spec.package.version)
    return [_plans(spec, repacked(spec.package, suffix, versions), templates) for spec in source]


def plan_addition(published: SplitSpec, new: Sequence[Family], templates: Templates) -> list[PackagePlan]:
    """Families that take the version of the published common package, with no further suffix."""
    common = published.package
    relations = _relations(published, fields_of(common), repack=True, linked_data=False)
    return [_companion(common, fields_of(common), relations, family, templates) for family in new]


def _relations(spec: SplitSpec, common: Fields, *, repack: bool, linked_data: bool) -> Relations:
    return Relations(
        spec.package.name,
        common["Version"],
        spec.families,
        spec.descriptor_version,
        repack,
        linked_data,
        multi_arch_same=is_multi_arch_same(common),
        provides_older=bool(older_selves(common)),
    )


def _version_suffix(source: Sequence[SplitSpec]) -> str:
    chosen = {spec.settings.version_suffix for spec in source if spec.families}
    chosen = chosen or {source[0].settings.version_suffix}
    if len(chosen) > 1:
        raise BadInputError(source[0].package.origin, "packages of one source need the same version-suffix")
    return version_suffix(chosen.pop(), (spec.package.version for spec in source))


def _plans(spec: SplitSpec, fields: Fields, templates: Templates) -> list[PackagePlan]:
    original = spec.package
    successor = Package(
        original.format, FileTree(original.origin), metadata_files=original.metadata_files, unopened=original.unopened
    )
    if not spec.families:
        return [PackagePlan(Role.SIBLING, with_fields(successor, check_identity(fields, original.origin)))]

    repack = is_repack(original, spec.settings)
    relations = _relations(spec, fields, repack=repack, linked_data=repack)
    common = _extended(fields, relations.replaceable(templates.fields("common.control", relations.common_values())))
    if relations.provides_older:
        common = _extended(common, Fields({"Provides": f"{common_tag(original.name)} (= {relations.version})"}))
    return [
        PackagePlan(Role.COMMON, with_fields(successor, check_identity(common, original.origin))),
        *(_companion(original, fields, relations, family, templates) for family in spec.families),
        _companion(original, fields, relations, None, templates),
    ]


def _companion(
    original: Package, fields: Fields, relations: Relations, family: Family | None, templates: Templates
) -> PackagePlan:
    """A family's package, or without a family the metapackage. `fields` are those that it inherits from."""
    template = "family.control" if family else "all.control"
    values = {variable: fields.get(name, "") for name, variable in INHERITED_FIELDS.items()}
    values["source"] = values["source"] or fields["Package"]
    values |= relations.family_values(family) if family else relations.metapackage_values()
    own = check_identity(templates.fields(template, values), templates.origin_of(template))
    if family and family.needs:
        needed = (f"{relations.package}-{name} (= {relations.version})" for name in family.needs)
        own = _extended(own, Fields({"Depends": ", ".join(needed)}))

    if family and (older := older_selves(fields)):
        own = _sparing(own, relations, older[0])
        if relations.cannot_conflict(family):
            own = _extended(own, Fields({"Breaks": own.pop("Conflicts")}))

    package, mtime = with_fields(Package(original.format, FileTree(original.origin)), own), original.tree.newest_time
    overrides = lintian_overrides(package.name, original, family, templates)
    package.tree.add(new_file(overrides_path(package.name), overrides, mtime))
    add_documents(package, original, templates, mtime)
    return PackagePlan(Role.FAMILY if family else Role.METAPACKAGE, package, family)


def _sparing(family: Fields, relations: Relations, oldest: str) -> Fields:
    """A family's fields, with no conflict left against the older versions that its own common package provides."""

    def lowered(relation: Relation) -> str | None:
        return oldest if (relation.name, relation.operator) == (relations.package, "<<") else None

    spared = Fields(family.items())
    for field in spared.keys() & {"Conflicts", "Breaks"}:
        spared[field] = with_versions(spared[field], lowered)
    # That lets in an earlier split of the same original, whose data lies at other paths.
    return _extended(spared, Fields({"Conflicts": f"{common_tag(relations.package)} (<< {relations.version})"}))


def _extended(fields: Fields, additions: Fields) -> Fields:
    extended = Fields(fields.items())
    for key, value in additions.items():
        old = extended.get(key, "") if key.title() in RELATION_FIELDS else ""
        extended[key] = ", ".join([*relation_items(old), value])
    return extended
