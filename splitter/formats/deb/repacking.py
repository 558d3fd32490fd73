"""The one policy for a package that `split`, `merge`, `prune` or `repo` writes again: every real update outranks it."""

import re
from collections.abc import Iterable, Mapping

from debian.debian_support import Version

from splitter.base.errors import ArchsplitError
from splitter.config.settings import Settings
from splitter.formats.deb.control import RELATION_FIELDS, Fields, relation_items, source_of
from splitter.formats.deb.dependencies import Relation, parse_relations, relations_on, with_versions
from splitter.formats.deb.metadata import fields_of, with_fields
from splitter.package import Package

# With no plus it sorts below all that may follow 1.0-1: +b1, +deb13u1, .1, build1 and ubuntu0.1.
SUFFIX = "archsplit1"


def version_suffix(chosen: str | None, versions: Iterable[str]) -> str:
    """What is added to the versions of one source: the user's choice, or else the default."""
    if chosen is None:
        # Letters run together, so 1~exparchsplit1 would outrank 1~exp1.
        return f"0{SUFFIX}" if all(version[-1:].isalpha() for version in versions) else SUFFIX
    if not re.fullmatch(r"[A-Za-z0-9.+~]*", chosen):
        raise ArchsplitError(f"'{chosen}' cannot end a version: use letters, digits and . + ~")
    return chosen


def is_repack(package: Package, settings: Settings) -> bool:
    """Whether its distribution may later ship it unsplit. Then no family may have a path that the original has."""
    return bool(package.identity) and not package.adopted and settings.version_suffix != ""


def older_selves(fields: Mapping[str, str]) -> list[str]:
    """The versions from which a package was repacked and which it still provides, oldest first."""
    own = relations_on(fields.get("Package", ""), parse_relations(fields, "Provides"))
    version = fields.get("Version", "")
    starts = (each.version for each in own if each.version and each.version != version)
    return sorted((each for each in starts if version.startswith(each)), key=Version)


def repacked(package: Package, suffix: str, versions: Mapping[str, set[str]]) -> Fields:
    """A package's fields under the new version. `versions` are the old ones of all packages that get the suffix.

    It provides its old version, for the relatives that keep theirs: headers, debug symbols and metapackages.
    """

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
    # What was no package has no relatives.
    if not package.adopted:
        old = f"{package.name} (= {package.version})"
        fields["Provides"] = ", ".join([*relation_items(fields.get("Provides", "")), old])
    fields.order_after("Source", "Package")
    return fields


def repacked_alone(package: Package, suffix: str) -> Package:
    """The package under the new version, unless it was repacked before."""
    if not suffix or older_selves(package.metadata):
        return package
    return with_fields(package, repacked(package, suffix, {}))
