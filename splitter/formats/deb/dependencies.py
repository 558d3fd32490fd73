"""Relation fields, parsed.

python-debian's parser logs what it cannot read, and cannot change one version and leave the rest as it was written.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from debian.debian_support import version_compare

_RELATION = re.compile(
    r"\s*(?P<name>[^\s:(\[<]+)(?::(?P<architecture>[^\s(]+))?\s*"
    r"(?:\(\s*(?P<operator><<|<=|=|>=|>>|<|>)\s*(?P<version>[^\s()]+)\s*\))?"
)
# The signs of a comparison that each admits. dpkg still reads < and > as <= and >=.
_ADMITTED = {"<<": (-1,), "<=": (-1, 0), "<": (-1, 0), "=": (0,), ">=": (0, 1), ">": (0, 1), ">>": (1,)}


@dataclass(frozen=True)
class Relation:
    """One alternative, such as `libfoo1:any (>= 2)`."""

    name: str
    architecture: str | None = None
    operator: str | None = None
    version: str | None = None

    def admits(self, version: str | None) -> bool:
        """Whether that version satisfies it. None is the version of a name that is provided without one."""
        if not self.operator or not self.version:
            return True
        try:
            difference = version_compare(version, self.version) if version else None
        except ValueError:
            return False
        return difference is not None and (difference > 0) - (difference < 0) in _ADMITTED[self.operator]

    def is_upset_by(self, version: str, suffix: str) -> bool:
        """Whether it says something else of that version of its package once the suffix is added."""
        return self.admits(version) != self.admits(version + suffix)

    def bound_following(self, version: str, suffix: str) -> str | None:
        """The bound with which it says of the suffixed version what it said of the old. None if it does already."""
        if not self.version or not self.is_upset_by(version, suffix):
            return None
        # So that `<< 1.0-1+1~` becomes `<< 1.0-1+archsplit1+1~`, which still shuts out the next upload.
        inserted = version + suffix + self.version.removeprefix(version)
        bounds = (*([inserted] if self.version.startswith(version) else []), self.version + suffix)
        wanted = self.admits(version)
        return next((each for each in bounds if replace(self, version=each).admits(version + suffix) == wanted), None)


# Any one of them satisfies it.
Alternatives = tuple[Relation, ...]


def parse_alternatives(item: str) -> Alternatives:
    """One item of a field."""
    return tuple(map(_relation, filter(None, map(_RELATION.match, item.split("|")))))


def parse_relations(fields: Mapping[str, str], *names: str) -> list[Alternatives]:
    """The items of some fields, together."""
    items = (item for name in names for item in fields.get(name, "").split(","))
    return list(filter(None, map(parse_alternatives, items)))


def needs_of(fields: Mapping[str, str]) -> list[Alternatives]:
    """What must be installed with the package."""
    return parse_relations(fields, "Pre-Depends", "Depends")


def relations_on(name: str, items: list[Alternatives]) -> list[Relation]:
    return [relation for alternatives in items for relation in alternatives if relation.name == name]


def is_upset_by(fields: Mapping[str, str], name: str, version: str, suffix: str) -> bool:
    """Whether one of a package's relations on `name` stops holding once that version of it gets the suffix."""
    binding = parse_relations(fields, "Pre-Depends", "Depends", "Recommends", "Breaks", "Conflicts")
    return any(relation.is_upset_by(version, suffix) for relation in relations_on(name, binding))


def shuts_out(fields: Mapping[str, str], name: str, version: str, suffix: str) -> bool:
    """Whether a package goes with that version of `name`, but not with its repack, though that provides the version."""
    against = relations_on(name, parse_relations(fields, "Breaks", "Conflicts"))
    return not any(each.admits(version) for each in against) and any(each.admits(version + suffix) for each in against)


def with_versions(value: str, new_version: Callable[[Relation], str | None]) -> str:
    """A field's value with the versions for which `new_version` gives another. Nothing else changes."""

    def rewritten(text: str) -> str:
        found = _RELATION.match(text)
        version = new_version(_relation(found)) if found and found["version"] else None
        return text[: found.start("version")] + version + text[found.end("version") :] if found and version else text

    return re.sub(r"[^,|]+", lambda alternative: rewritten(alternative[0]), value)


def _relation(found: re.Match[str]) -> Relation:
    return Relation(**found.groupdict())
