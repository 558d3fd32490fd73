"""What the sources have. Debian has 70,000 packages, so an entry is parsed only when it is needed."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from debian.deb822 import Deb822
from debian.debian_support import NativeVersion

from splitter.base.limits import KIB
from splitter.features.repo.release import Release
from splitter.formats.deb.control import source_of
from splitter.formats.deb.dependencies import Alternatives, is_upset_by, parse_relations

PHASING_FIELD = "Phased-Update-Percentage"
# The name and the version of a source package.
SourceKey = tuple[str, str]
_NEEDS = ("Pre-Depends", "Depends", "Recommends")
# A relation that a suffix can upset. Almost all others are `>=`.
_TIGHT_BOUND = re.compile(r"\(\s*(?:[<=]|>(?!=))")


class AptCandidate:
    """One binary package in one version."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.name, self.version = self.line("Package"), self.line("Version")
        # By the key of each release that has it: the share of machines that take it from there, or "" for all.
        self.listings: dict[tuple[str, ...], str] = {}

    def line(self, field: str) -> str:
        """The first line of a field, without parsing the rest. Empty if there is no such field."""
        return f"\n{self.text}".partition(f"\n{field}:")[2].partition("\n")[0].strip()

    @cached_property
    def fields(self) -> Deb822:
        return Deb822(self.text.split("\n"))

    @cached_property
    def source(self) -> SourceKey:
        return source_of({"Package": self.name, "Version": self.version, "Source": self.line("Source")})

    @property
    def key(self) -> str:
        """Changes whenever its file does."""
        checksums = map(self.line, ("SHA256", "SHA512", "SHA1", "MD5sum", "Size"))
        return f"{self.name} {self.version} {next(filter(None, checksums), '')}"

    @property
    def is_phased(self) -> bool:
        return all(share not in ("", "100") for share in self.listings.values())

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
    """Every version in the sources' lists, and which of them apt would install."""

    def __init__(self, lists: Iterable[tuple[Release, str]], candidates: str, architecture: str) -> None:
        self.releases: dict[tuple[str, ...], Release] = {}
        self.versions: dict[str, dict[str, AptCandidate]] = {}
        self._of_source: dict[SourceKey, list[AptCandidate]] = defaultdict(list)
        for release, text in lists:
            self.releases.setdefault(key := release.key, release)
            for entry in _entries(text, architecture):
                first = self.versions.setdefault(entry.name, {}).setdefault(entry.version, entry)
                if first is entry:
                    self._of_source[entry.source].append(entry)
                # Another source may have another file under the same version.
                if first is entry or first.key == entry.key:
                    share = entry.line(PHASING_FIELD)
                    first.listings.setdefault(key, share if share.isdecimal() else "")
        chosen = (self.find(entry.name, entry.version) for entry in _entries(candidates, architecture))
        self.available = {each.name: each for each in chosen if each}
        self._providers: dict[str, list[AptCandidate]] = defaultdict(list)
        for _, candidate in sorted(self.available.items()):
            for name in _provided_by(candidate):
                self._providers[name].append(candidate)

    def find(self, name: str, version: str) -> AptCandidate | None:
        return self.versions.get(name, {}).get(version)

    def of_source(self, source: SourceKey) -> list[AptCandidate]:
        return self._of_source[source]

    def answering_to(self, name: str) -> list[AptCandidate]:
        """The package of that name, or else those that provide it."""
        return [self.available[name]] if name in self.available else self._providers.get(name, [])

    def in_suite(self, name: str, suite: str) -> AptCandidate | None:
        """What apt means by `name/suite`."""
        return self._newest(name, lambda each: any(release.answers_to(suite) for release in self._releases_of(each)))

    def with_needs_from(self, suite: str, roots: Sequence[AptCandidate]) -> dict[str, AptCandidate]:
        """The roots, and the suite's version of whatever they need and apt's candidate does not give, as apt does."""
        taken, waiting = {root.name: root for root in roots}, list(roots)
        while waiting:
            for item in parse_relations(waiting.pop().fields, *_NEEDS):
                present = ((need, taken.get(need.name) or self.available.get(need.name)) for need in item)
                if not any(each and need.admits(each.version) for need, each in present):
                    offered = ((need, self.in_suite(need.name, suite)) for need in item if need.name not in taken)
                    for each in [each for need, each in offered if each and need.admits(each.version)][:1]:
                        taken[each.name] = each
                        waiting.append(each)
        return taken

    def taken_instead(self, candidate: AptCandidate) -> list[AptCandidate]:
        """The older versions that machines install in its place: while it is phased in, and as security updates."""

        def newest_older(condition: Callable[[AptCandidate], bool]) -> AptCandidate | None:
            return self._newest(candidate.name, lambda each: condition(each) and _order(each) < _order(candidate))

        def has(entry: AptCandidate, quality: Callable[[Release], bool]) -> bool:
            return any(map(quality, self._releases_of(entry)))

        found = []
        if candidate.is_phased:
            found.append(newest_older(lambda each: not each.is_phased and has(each, lambda own: own.is_automatic)))
        if all(release.is_optional_update for release in self._releases_of(candidate)):
            found.append(newest_older(lambda each: has(each, lambda own: own.is_security)))
        return list(filter(None, found))

    def closure(self, roots: Iterable[AptCandidate], preferred: Mapping[str, AptCandidate]) -> list[AptCandidate]:
        """What installing them brings, with what they recommend. Of several choices it takes the first, as apt does."""
        found: dict[str, AptCandidate] = {}
        satisfied: set[str] = set()
        needs: deque[Alternatives] = deque()

        def take(candidate: AptCandidate) -> None:
            found[candidate.name] = candidate
            satisfied.update([candidate.name, *_provided_by(candidate)])
            for item in parse_relations(candidate.fields, *_NEEDS):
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
                take(preferred.get(choices[0].name, choices[0]))
        return list(found.values())

    def brought_along(self, split: Sequence[AptCandidate], suffix: str) -> list[AptCandidate]:
        """The packages of their source whose relations name their versions, and which get the suffix too."""
        renewed, names = list(split), {each.name for each in split}
        # The list grows while it is walked: a package that comes along can upset others in its turn.
        for candidate in renewed:
            for other in self.upset_by(candidate, suffix):
                if other.source == candidate.source and other.name not in names:
                    renewed.append(other)
                    names.add(other.name)
        return renewed[len(split) :]

    def upset_by(self, candidate: AptCandidate, suffix: str) -> list[AptCandidate]:
        """The packages with a relation that says something else of it once its version has the suffix."""
        others = sorted(self._bound_to.get(candidate.name, ()), key=lambda other: other.name)
        return [other for other in others if is_upset_by(other.fields, candidate.name, candidate.version, suffix)]

    @cached_property
    def _bound_to(self) -> dict[str, dict[AptCandidate, None]]:
        """For each name, the packages that may have a tight bound on it."""
        found: dict[str, dict[AptCandidate, None]] = defaultdict(dict)
        for entry in (entry for versions in self.versions.values() for entry in versions.values()):
            for bound in _TIGHT_BOUND.finditer(entry.text):
                before = entry.text[max(0, bound.start() - 200) : bound.start()].replace(",", " ").replace("|", " ")
                found[f"- {before}".rsplit(maxsplit=1)[-1].partition(":")[0]][entry] = None
        return found

    def _releases_of(self, entry: AptCandidate) -> list[Release]:
        return [self.releases[key] for key in entry.listings]

    def _newest(self, name: str, condition: Callable[[AptCandidate], bool]) -> AptCandidate | None:
        return max(filter(condition, self.versions.get(name, {}).values()), key=_order, default=None)


def _order(entry: AptCandidate) -> NativeVersion:
    try:
        return NativeVersion(entry.version)
    except ValueError:
        return NativeVersion("0~")


def _entries(index: str, architecture: str) -> Iterator[AptCandidate]:
    """A flat repository has one list for all architectures."""
    entries = (AptCandidate(text.strip("\n")) for text in index.replace("\r\n", "\n").split("\n\n"))
    return (entry for entry in entries if entry.name and entry.line("Architecture") in (architecture, "all"))


def _provided_by(candidate: AptCandidate) -> list[str]:
    return re.findall(r"(?:^|,)\s*([^\s,(:]+)", candidate.line("Provides"))
