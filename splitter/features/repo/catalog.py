"""What the sources have. Debian has 70,000 packages, so an entry is parsed only when it is needed."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from debian.deb822 import Deb822

from splitter.base.limits import KIB
from splitter.formats.deb.control import source_of
from splitter.formats.deb.dependencies import Alternatives, is_upset_by, parse_relations

# The name and the version of a source package.
SourceKey = tuple[str, str]


class AptCandidate:
    """One binary package, in the version that apt would install."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.name = self.line("Package")

    def line(self, field: str) -> str:
        """The first line of a field, without parsing the rest. Empty if there is no such field."""
        return f"\n{self.text}".partition(f"\n{field}:")[2].partition("\n")[0].strip()

    @cached_property
    def fields(self) -> Deb822:
        return Deb822(self.text.split("\n"))

    @cached_property
    def version(self) -> str:
        return self.line("Version")

    @cached_property
    def source(self) -> SourceKey:
        return source_of({"Package": self.name, "Version": self.version, "Source": self.line("Source")})

    @property
    def key(self) -> str:
        """Changes whenever its file does."""
        checksums = map(self.line, ("SHA256", "SHA512", "SHA1", "MD5sum", "Size"))
        return f"{self.name} {self.version} {next(filter(None, checksums), '')}"

    @property
    def download_size(self) -> int:
        size = self.line("Size")
        return int(size) if size.isdecimal() else 0

    @property
    def installed_size(self) -> int | None:
        """In bytes. None if the package does not say."""
        kib = self.line("Installed-Size")
        return KIB * int(kib) if kib.isdecimal() else None


class Catalog:
    def __init__(self, index: str) -> None:
        available = (AptCandidate(text.strip("\n")) for text in index.split("\n\n"))
        self.available = {candidate.name: candidate for candidate in available if candidate.name}
        self._of_source: dict[SourceKey, list[AptCandidate]] = defaultdict(list)
        self._providers: dict[str, list[AptCandidate]] = defaultdict(list)
        for _, candidate in sorted(self.available.items()):
            self._of_source[candidate.source].append(candidate)
            for name in _provided_by(candidate):
                self._providers[name].append(candidate)

    def of_source(self, source: SourceKey) -> list[AptCandidate]:
        return self._of_source[source]

    def answering_to(self, name: str) -> list[AptCandidate]:
        """The package of that name, or else those that provide it."""
        return [self.available[name]] if name in self.available else self._providers.get(name, [])

    def closure(self, roots: Iterable[AptCandidate]) -> list[AptCandidate]:
        """What installing them brings, with what they recommend. Of several choices it takes the first, as apt does."""
        found: dict[str, AptCandidate] = {}
        satisfied: set[str] = set()
        needs: deque[Alternatives] = deque()

        def take(candidate: AptCandidate) -> None:
            found[candidate.name] = candidate
            satisfied.update([candidate.name, *_provided_by(candidate)])
            for item in parse_relations(candidate.fields, "Pre-Depends", "Depends", "Recommends"):
                # A choice waits, because something that is needed anyway may settle it.
                if len(item) == 1 and item[0].name in self.available:
                    needs.appendleft(item)
                else:
                    needs.append(item)

        for root in roots:
            take(root)
        while needs:
            item = needs.popleft()
            choices = [candidate for relation in item for candidate in self.answering_to(relation.name)]
            if choices and satisfied.isdisjoint(relation.name for relation in item):
                take(choices[0])
        return list(found.values())

    def brought_along(self, split: Sequence[AptCandidate], suffix: str) -> list[AptCandidate]:
        """The packages of their source that must get the suffix too, or could not be installed with them."""
        renewed = list(split)
        # The list grows while it is walked: a package that comes along can upset others in its turn.
        for candidate in renewed:
            others = [other for other in self.of_source(candidate.source) if other not in renewed]
            renewed += _upset(others, candidate, suffix)
        return renewed[len(split) :]

    def left_behind(self, renewed: Sequence[AptCandidate], suffix: str) -> Iterator[tuple[AptCandidate, AptCandidate]]:
        """Each package of another source that needs the old version of one of them, and that one."""
        for candidate in renewed:
            for other in _upset(self.available.values(), candidate, suffix):
                if other not in renewed:
                    yield other, candidate


def _upset(others: Iterable[AptCandidate], candidate: AptCandidate, suffix: str) -> list[AptCandidate]:
    naming_it = (other for other in others if candidate.name in other.text)
    return [other for other in naming_it if is_upset_by(other.fields, candidate.name, candidate.version, suffix)]


def _provided_by(candidate: AptCandidate) -> list[str]:
    return re.findall(r"(?:^|,)\s*([^\s,(:]+)", candidate.line("Provides"))
