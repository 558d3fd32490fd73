"""The choices that shape a split, and how those from several places are combined."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property

from splitter.base.choices import By, Compression, Profile, Verdict
from splitter.base.globs import compile_glob
from splitter.base.text import some
from splitter.config.data_rules import DataRule
from splitter.gpu.devices import Gpu
from splitter.gpu.lists import GpuList

_MOST_NAMED = 5
_ADDED_UP = ("data", "exclusions", "known_gaps", "budgets")


@dataclass(frozen=True)
class Grouping:
    """How GPUs are sorted into families."""

    by: By = By.FAMILY
    custom: Mapping[str, Sequence[Gpu]] = field(default_factory=dict)
    # Families that are packages of their own even if another has the same contents.
    apart: frozenset[str] = frozenset()


@dataclass(frozen=True)
class KnownGap:
    """An entry of the allow-list. A condition that is left empty always holds."""

    name: str
    reason: str
    file: str = "**"
    gpus: tuple[Gpu, ...] = ()
    containers: tuple[int, ...] = ()
    # The IDs among which all of a container's targets are.
    targets: frozenset[str] = frozenset()
    kernels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Budget:
    # A package's name, a family's, `common`, or a pattern for any of them.
    pattern: str
    # Installed bytes, or else the growth since the baseline in percent.
    size: int | None = None
    growth: float | None = None


@dataclass(frozen=True)
class Settings:
    """One layer of choices. None means that this layer leaves the choice to the one below."""

    by: By | None = None
    compression: Compression | None = None
    version_suffix: str | None = None
    # Whether code that the host reaches by address is moved or pruned too.
    embedded: bool | None = None
    families: Mapping[str, tuple[Gpu, ...]] | None = None
    apart: frozenset[str] | None = None
    gpus: GpuList | None = None
    allow: tuple[Verdict, ...] | None = None
    exact: bool | None = None
    profile: Profile | None = None
    spare_targets: int | None = None
    # These add up across layers, the upper layer's first.
    data: tuple[DataRule, ...] = ()
    # A pattern, and whether the files that it matches are left alone. The first that matches decides.
    exclusions: tuple[tuple[str, bool], ...] = ()
    known_gaps: tuple[KnownGap, ...] = ()
    budgets: tuple[Budget, ...] = ()

    def over(self, lower: "Settings") -> "Settings":
        """This layer's choices, and the lower one's where it makes none."""
        merged = {}
        for name in (setting.name for setting in fields(self)):
            own, other = getattr(self, name), getattr(lower, name)
            merged[name] = own + other if name in _ADDED_UP else other if own is None else own
        return Settings(**merged)

    @property
    def grouping(self) -> Grouping:
        return Grouping(self.by or By.FAMILY, self.families or {}, self.apart or frozenset())

    def excludes(self, path: str) -> bool:
        """Whether this name is excluded. `classify` also knows the file's other names."""
        return next((excluded for matches, excluded in self._patterns if matches.fullmatch(path)), False)

    @cached_property
    def _patterns(self) -> list[tuple[re.Pattern[str], bool]]:
        return [(compile_glob(pattern), excluded) for pattern, excluded in self.exclusions]


@dataclass(frozen=True)
class Config:
    """The layers of settings, from which each package gets its own."""

    # The file that this was read from.
    origin: str | None = None
    everywhere: Settings = field(default_factory=Settings)
    packages: Mapping[str, Settings] = field(default_factory=dict)
    flags: Settings = field(default_factory=Settings)

    def for_package(self, name: str) -> Settings:
        return self.flags.over(self.packages.get(name, Settings())).over(self.everywhere)

    def unused_tables(self, names: Iterable[str]) -> list[str]:
        """A warning for each `[package.NAME]` that is for none of these packages, since it may be misspelt."""
        given = sorted(set(names))
        return [
            f"{self.origin}: [package.{name}] has no effect, since the inputs are {some(given, _MOST_NAMED)}"
            for name in self.packages
            if name not in given
        ]
