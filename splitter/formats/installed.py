"""What an installer's list of files must be able to do, so that it stays true when files change."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from splitter.base.checksum import hex_digest
from splitter.base.span import Span


@dataclass
class NewContent:
    """What a listed file holds now."""

    size: int
    content: Span
    _digests: dict[str, bytes] = field(default_factory=dict)

    def digest(self, algorithm: str) -> bytes:
        if algorithm not in self._digests:
            self._digests[algorithm] = bytes.fromhex(hex_digest(algorithm, [self.content]))
        return self._digests[algorithm]


# By a path as `InstalledList.paths` gives it. None stands for a file or a directory that is gone.
Changes = Mapping[str, NewContent | None]


@dataclass
class InstalledList(ABC):
    """One file in which an installer lists what it has installed for one package."""

    # Where such lists lie below the directory that their paths start from, as globs.
    patterns: ClassVar[tuple[str, ...]]
    # Below a directory above an input: the places that such paths may start from, and still lead into the input.
    bases: ClassVar[tuple[str, ...]] = (".",)
    # Other files that it reads, by their paths from `base`.
    also_reads: ClassVar[tuple[str, ...]] = ()
    # Where it lists a symlink, it vouches for the file behind that.
    follows_links: ClassVar[bool] = False
    # It lists files only, so a symlink in the place of one is the installer's way of installing it.
    installs_links: ClassVar[bool] = False
    # Its files are for the user to change, and for no one else.
    pins: ClassVar[bool] = False
    # hashlib's name for the digests in it, if it has any.
    algorithm: ClassVar[str] = ""

    path: Path
    base: Path
    content: bytes

    @property
    @abstractmethod
    def package(self) -> str: ...

    @abstractmethod
    def paths(self) -> Iterator[str]:
        """Where its files are, from `base`. Raises BadInputError if the installer could not read it either."""

    @abstractmethod
    def rewritten(self, changes: Changes) -> bytes:
        """Its content after those changes. Whatever does not concern them stays as it is."""

    def may_name(self, names: Set[bytes]) -> bool:
        """Whether one of its paths may end in one of those names. It need be no more than a quick first look."""
        return True

    def without_hashes(self, paths: Collection[str]) -> bytes:
        """Its content while those files are being replaced, if the format has a way to leave their bytes open."""
        return self.content
