"""What the sources offer. Debian has 70,000 packages, so an entry is parsed only when it is needed."""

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


class Offer:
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
    def __init__(self, available: str) -> None:
        offers = (Offer(text.strip("\n")) for text in available.split("\n\n"))
        self.offers = {offer.name: offer for offer in offers if offer.name}
        self._of_source: dict[SourceKey, list[Offer]] = defaultdict(list)
        self._providers: dict[str, list[Offer]] = defaultdict(list)
        for _, offer in sorted(self.offers.items()):
            self._of_source[offer.source].append(offer)
            for name in _provided_by(offer):
                self._providers[name].append(offer)

    def of_source(self, source: SourceKey) -> list[Offer]:
        return self._of_source[source]

    def answering_to(self, name: str) -> list[Offer]:
        """The package of that name, or else those that provide it."""
        return [self.offers[name]] if name in self.offers else self._providers.get(name, [])

    def closure(self, roots: Iterable[Offer]) -> list[Offer]:
        """What installing them brings, with what they recommend. Of several choices it takes the first, as apt does."""
        found: dict[str, Offer] = {}
        satisfied: set[str] = set()
        needs: deque[Alternatives] = deque()

        def take(offer: Offer) -> None:
            found[offer.name] = offer
            satisfied.update([offer.name, *_provided_by(offer)])
            for item in parse_relations(offer.fields, "Pre-Depends", "Depends", "Recommends"):
                # A choice waits, because something that is needed anyway may settle it.
                if len(item) == 1 and item[0].name in self.offers:
                    needs.appendleft(item)
                else:
                    needs.append(item)

        for root in roots:
            take(root)
        while needs:
            item = needs.popleft()
            choices = [offer for relation in item for offer in self.answering_to(relation.name)]
            if choices and satisfied.isdisjoint(relation.name for relation in item):
                take(choices[0])
        return list(found.values())

    def brought_along(self, split: Sequence[Offer], suffix: str) -> list[Offer]:
        """The packages of their source that must get the suffix too, or could not be installed with them."""
        renewed = list(split)
        # The list grows while it is walked: a package that comes along can upset others in its turn.
        for offer in renewed:
            others = [other for other in self.of_source(offer.source) if other not in renewed]
            renewed += _upset(others, offer, suffix)
        return renewed[len(split) :]

    def left_behind(self, renewed: Sequence[Offer], suffix: str) -> Iterator[tuple[Offer, Offer]]:
        """Each package of another source that needs the old version of one of them, and that one."""
        for offer in renewed:
            for other in _upset(self.offers.values(), offer, suffix):
                if other not in renewed:
                    yield other, offer


def _upset(others: Iterable[Offer], offer: Offer, suffix: str) -> list[Offer]:
    naming_it = (other for other in others if offer.name in other.text)
    return [other for other in naming_it if is_upset_by(other.fields, offer.name, offer.version, suffix)]


def _provided_by(offer: Offer) -> list[str]:
    return re.findall(r"(?:^|,)\s*([^\s,(:]+)", offer.line("Provides"))
