"""What dh_archsplit says of the build that it runs in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from splitter.config.load import load_config
from splitter.config.settings import Config, Settings


@dataclass(frozen=True)
class Build:
    # The tree of each package that is built for this architecture and profile.
    trees: Mapping[str, Path]
    acted_on: frozenset[str]
    host_architecture: str
    # The arguments of -X.
    excluded: Sequence[str] = ()
    # From compat 14 on, debhelper applies relation variables without being told.
    relations_applied: bool = False
    fail_unlisted: bool = False
    verify: bool = True
    # The installed trees of further builds, for other GPUs.
    other_builds: Sequence[Path] = ()

    def load_config(self) -> Config:
        # -X takes any part of the path, and its users often write the tree's own name too.
        items = dict.fromkeys(item.removeprefix(f"{tree}/") for item in self.excluded for tree in self.trees.values())
        patterns = (pattern for item in items for pattern in (f"**{item}**", f"/{item.lstrip('/')}**"))
        return load_config(None, Settings(exclusions=tuple((pattern, True) for pattern in patterns)))
