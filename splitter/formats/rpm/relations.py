"""The relations between a common package, its families and a selector. docs/rpm.md explains each."""

from collections.abc import Sequence
from dataclasses import dataclass

from splitter.elf.machines import LOADER_SONAME
from splitter.formats.rpm.dependencies import Dependencies, Dependency, DependencyKind, exactly
from splitter.formats.rpm.label import FAMILY, PART_OF, SERVES
from splitter.formats.rpm.names import LOADER_PACKAGE, metapackage
from splitter.formats.rpm.tags import Sense
from splitter.gpu.families import Family
from splitter.gpu.tags import OPEN_ENDED, other_names, skip_choices
from splitter.loader.build import FIRST_RELEASES

LOADER_LIBRARY = f"{LOADER_SONAME}()(64bit)"
# A selector provides the first, and the second with each tag that it keeps. select-rpm.sh knows both.
CHOSEN, KEPT_PREFIX = "archsplit-chosen", "archsplit-gpu-"


def _all_of(terms: Sequence[str], operator: str) -> str:
    return terms[0] if len(terms) == 1 else f"({f' {operator} '.join(terms)})"


def wanted_if(family: Family) -> str:
    """The condition on a selector. One that keeps a GPU keeps its major version too, so that goes without saying."""
    choices = (tags if tags[-1] in OPEN_ENDED else tags[-1:] for tags in skip_choices(family) or [(family.name,)])
    return _all_of([_all_of([KEPT_PREFIX + tag for tag in tags], "and") for tags in dict.fromkeys(choices)], "or")


@dataclass(frozen=True)
class RpmRelations:
    """For one common package in its new version."""

    package: str
    version: str
    # Such as "(x86-64)". It is empty for noarch.
    instruction_set: str
    families: Sequence[Family]

    def exact(self, suffix: str = "") -> Dependency:
        """On the common package, or on the one that has that suffix."""
        return exactly("-".join(filter(None, [self.package, suffix])) + self.instruction_set, self.version)

    def of_common(self, descriptor_version: int) -> Dependencies:
        requires = [Dependency(f"({self.exact('all')} or {CHOSEN})")]
        requires += (Dependency(f"({self.exact(each.name)} if {wanted_if(each)})") for each in self.families)
        if descriptor_version:
            loader = Dependency(LOADER_PACKAGE, Sense.GREATER | Sense.EQUAL, FIRST_RELEASES[descriptor_version])
            requires += [Dependency(LOADER_LIBRARY), loader]
        older = (Dependency(f"{self.package}-{name}", Sense.LESS, self.version) for name in other_names(self.families))
        return {
            DependencyKind.REQUIRES: requires,
            DependencyKind.SUGGESTS: [Dependency(metapackage(self.package))],
            DependencyKind.OBSOLETES: list(older),
        }

    def of_metapackage(self) -> Dependencies:
        return {
            DependencyKind.PROVIDES: [Dependency(f"{PART_OF}({self.package})")],
            DependencyKind.REQUIRES: [self.exact(family.name) for family in self.families],
        }

    def of_family(self, family: Family) -> Dependencies:
        """It does not require the common package, for then the distribution's next release would be held back."""
        own = {each.name for each in self.families}
        names = (name for name in (*(gpu.tag for gpu in family.gpus), *family.aliases) if name not in own)
        provides = [Dependency(f"{PART_OF}({self.package})"), Dependency(f"{FAMILY}({family.name})")]
        provides += (Dependency(f"{SERVES}({gpu.name})") for gpu in family.gpus)
        provides += (exactly(f"{self.package}-{name}", self.version) for name in names)
        return {DependencyKind.PROVIDES: provides, DependencyKind.REQUIRES: list(map(self.exact, family.needs))}

    def of_addition(self, family: Family) -> Dependencies:
        """The published packages do not know a family that was added later, so it offers itself."""
        wanted = f"({self.exact()} and ({self.exact('all')} or {wanted_if(family)}))"
        return {**self.of_family(family), DependencyKind.SUPPLEMENTS: [Dependency(wanted)]}
