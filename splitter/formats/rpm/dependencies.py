"""The kinds of dependency between packages, each of which is three tags of a header."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import NamedTuple

from splitter.formats.rpm.header import RpmHeader, of_numbers, of_strings
from splitter.formats.rpm.tags import Sense

_OPERATORS = {Sense.LESS: "<", Sense.GREATER: ">", Sense.EQUAL: "="}


class DependencyKind(Enum):
    """The letter by which a file refers to one, and the tags of the names, the flags and the versions."""

    PROVIDES = "P", 1047, 1112, 1113
    REQUIRES = "R", 1049, 1048, 1050
    CONFLICTS = "C", 1054, 1053, 1055
    OBSOLETES = "O", 1090, 1114, 1115
    RECOMMENDS = "r", 5046, 5048, 5047
    SUGGESTS = "s", 5049, 5051, 5050
    SUPPLEMENTS = "S", 5052, 5054, 5053
    ENHANCES = "e", 5055, 5057, 5056

    def __init__(self, letter: str, *tags: int) -> None:
        self.letter, self.tags = letter, tags


class Dependency(NamedTuple):
    # A rich dependency is all in its name, within parentheses.
    name: str
    flags: int = 0
    version: str = ""

    def __str__(self) -> str:
        operator = "".join(sign for sense, sign in _OPERATORS.items() if self.flags & sense)
        return f"{self.name} {operator} {self.version}" if self.version else self.name


Dependencies = Mapping[DependencyKind, Iterable[Dependency]]


def exactly(name: str, version: str) -> Dependency:
    return Dependency(name, Sense.EQUAL, version)


def feature(name: str, version: str) -> Dependency:
    """What rpm itself must be able to do."""
    return Dependency(f"rpmlib({name})", Sense.RPMLIB | Sense.LESS | Sense.EQUAL, version)


def dependencies_of(header: RpmHeader, kind: DependencyKind) -> list[Dependency]:
    names, flags, versions = kind.tags
    columns = header.strings(names), header.numbers(flags), header.strings(versions)
    if len({len(column) for column in columns if column}) > 1:
        raise header.damage(f"the parts of its {kind.name.title()} differ in number")
    count = len(columns[0])
    return list(map(Dependency, columns[0], columns[1] or [0] * count, columns[2] or [""] * count))


def replacing(header: RpmHeader, kind: DependencyKind, dependencies: Iterable[Dependency]) -> RpmHeader:
    rows = list(dependencies)
    names, flags, versions = kind.tags
    return header.updated(
        {
            names: of_strings([each.name for each in rows]),
            flags: of_numbers([each.flags for each in rows]),
            versions: of_strings([each.version for each in rows]),
        }
    )


def adding(header: RpmHeader, dependencies: Dependencies) -> RpmHeader:
    for kind, new in dependencies.items():
        old = dependencies_of(header, kind)
        known = set(old)
        header = replacing(header, kind, [*old, *(each for each in dict.fromkeys(new) if each not in known)])
    return header
