"""What the repository's owner asks for."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from splitter.base.checksum import file_digest
from splitter.base.choices import By, Compression
from splitter.base.errors import ArchsplitError
from splitter.base.limits import MIB
from splitter.config.load import read_config
from splitter.config.settings import Config, Settings
from splitter.formats.deb.control import PACKAGE_NAME
from splitter.gpu.devices import split_list

_DEFAULT_MIN_SAVING = MIB
# Debian reviews every new package name, so `split` makes few. A private repository has no such review.
_DEFAULTS = Settings(by=By.TARGET, compression=Compression.ZSTD)


@dataclass(frozen=True)
class Request:
    """What the user has asked of `repo`. None, and an empty list, mean that nothing was said."""

    names: Sequence[str] = ()
    everything: bool = False
    # Lines of sources.list. Without any, this machine's are used.
    sources: Sequence[str] = ()
    by: str | None = None
    compression: str | None = None
    min_saving: int | None = None
    # An absolute path.
    config: str | None = None
    sign_key: str | None = None
    # As apt's -t.
    target_release: str | None = None

    @property
    def is_complete(self) -> bool:
        """Whether it says what the repository is to hold."""
        return bool(self.names or self.everything)

    def over(self, earlier: "Request") -> "Request":
        """This request, with the earlier run's choices where it makes none."""
        unsaid = {each.name for each in fields(self) if getattr(self, each.name) in (None, (), [])} - {"names"}
        if not self.is_complete:
            unsaid |= {"names", "everything"}
        return replace(self, **{name: getattr(earlier, name) for name in unsaid})


@dataclass(frozen=True)
class Policy:
    """How packages are split."""

    config: Config
    min_saving: int
    # Changes whenever the same input could give other packages.
    fingerprint: str


def policy_of(request: Request) -> Policy:
    by, compression = request.by, request.compression
    flags = Settings(by=By(by) if by else None, compression=Compression(compression) if compression else None)
    config = read_config(Path(request.config) if request.config else None, flags)
    config = replace(config, everywhere=config.everywhere.over(_DEFAULTS))
    general = config.for_package("")
    fingerprint = f"{general.by} {general.compression}"
    if config.origin:
        fingerprint += f" {by} {compression} {file_digest(Path(config.origin), 'sha256')}"
    return Policy(config, _DEFAULT_MIN_SAVING if request.min_saving is None else request.min_saving, fingerprint)


def package_names(words: Iterable[str], architecture: str) -> list[str]:
    """The names in a list as it is typed, or pasted from dpkg, which adds the architecture. Some end in /SUITE."""
    names = set()
    for word in split_list(words):
        name, slash, suite = word.partition("/")
        name = name.lower().removesuffix(f":{architecture}").removesuffix(":all")
        if not PACKAGE_NAME.fullmatch(name) or (slash and not suite):
            hint = f"the repository follows apt's candidate for {architecture}; choose a suite with NAME/SUITE or -t"
            raise ArchsplitError(f"'{word}' is not a package's name", hint if set(word) & set("=/:") else None)
        names.add(name + slash + suite)
    return sorted(names)


def source_lines(texts: Iterable[str]) -> list[str]:
    """The `deb` lines among the values of --from, each of which may be a whole sources.list."""
    lines = []
    for text in texts:
        own = [" ".join(line.split()) for line in text.removeprefix("\ufeff").splitlines()]
        own = [line for line in own if line and not line.startswith(("#", "deb-src "))]
        if not own or not all(re.fullmatch(r"deb (\[[^\]]*\] )?\S+:\S+ \S.*", line) for line in own):
            raise ArchsplitError(f"--from '{text}' is no source", 'write it like "deb URI SUITE COMPONENT..."')
        lines += own
    return list(dict.fromkeys(lines))
