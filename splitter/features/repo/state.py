"""What a repository remembers between runs, in DIR/.archsplit."""

import fcntl
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from splitter.base.choices import By, Compression
from splitter.base.errors import BadInputError
from splitter.base.files import move_durably
from splitter.features.repo.request import Request

_PRIVATE = ".archsplit"
_VERSION = 1
_BUILDS_KEY = "lots"


@dataclass(frozen=True)
class Examination:
    """What opening a package showed."""

    # The most that a user of one GPU would save. None if nothing can move.
    saving: int | None
    # Why nothing can.
    cause: str = ""


@dataclass(frozen=True)
class FatSize:
    download: int
    installed: int


@dataclass(frozen=True)
class SourceBuild:
    """The packages that were made together from one source package."""

    source: str
    version: str
    # All that went into them. The same order is not carried out twice.
    order: Sequence[str]
    # What Packages says of each.
    entries: Sequence[Mapping[str, str]]
    # The originals that were split, by name.
    split: Mapping[str, FatSize] = field(default_factory=dict)
    # Those that only got the new version.
    along: Sequence[str] = ()
    warnings: Sequence[str] = ()

    @property
    def names(self) -> set[str]:
        return {entry["Package"] for entry in self.entries}

    def files(self, directory: Path) -> dict[Path, int]:
        """The paths of its packages, with the size that each must have."""
        return {directory / Path(entry["Filename"]).name: int(entry["Size"]) for entry in self.entries}

    def is_whole(self, directory: Path) -> bool:
        return all(path.is_file() and path.stat().st_size == size for path, size in self.files(directory).items())


@dataclass
class State:
    request: Request = field(default_factory=Request)
    # By the package's key and the policy's fingerprint.
    examined: dict[str, Examination] = field(default_factory=dict)
    # Oldest first. Every file that archsplit may remove is in one of them.
    builds: list[SourceBuild] = field(default_factory=list)
    # How often each version of a source was made, so that other bytes never get the same version.
    generations: dict[str, int] = field(default_factory=dict)
    # The fingerprint of the key that signed the published index.
    signed_by: str | None = None

    def generation_key(self, source: tuple[str, str]) -> str:
        """A source's key in `generations`. The name and the version alone are the key of what 0.2.0 has published."""
        plain = " ".join(source)
        return plain if plain in self.generations else f"{plain} 2"

    def save(self, directory: Path) -> None:
        new = directory / _PRIVATE / "state.new"
        fields = {_BUILDS_KEY if key == "builds" else key: value for key, value in asdict(self).items()}
        new.write_text(json.dumps({"version": _VERSION, **fields}, indent=1))
        move_durably(new, new.with_suffix(".json"))


def load_state(directory: Path) -> State:
    """A repository's state, which is empty for a new or empty directory. Any other directory is refused."""
    path = directory / _PRIVATE / "state.json"
    if not path.parent.is_dir() and not _is_unused(directory):
        hint = "name a new or empty directory with -o"
        raise BadInputError(str(directory), "it is not a repository that archsplit made", hint)
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored.pop("version")) != _VERSION:
            raise BadInputError(str(path), f"unknown state version {version!r}", "it needs a newer archsplit")
        stored["builds"] = stored.pop(_BUILDS_KEY)
        state: State = _typed(stored, State)
        _require_usable(state, directory)
        return state
    except FileNotFoundError:
        return State()
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise BadInputError(str(path), f"damaged state: {error!r}", "make the repository in a new directory") from error


def _typed(value: Any, expected: Any) -> Any:
    """Turns JSON back into the dataclasses. Raises TypeError where it is not what their annotations say."""
    if isinstance(expected, type) and is_dataclass(expected):
        hints = get_type_hints(expected)
        if odd := value.keys() ^ hints.keys():
            raise TypeError(f"missing or unknown field {min(odd)!r:.60}")
        return expected(**{name: _typed(value[name], each) for name, each in hints.items()})
    if get_origin(expected) in (dict, Mapping):
        return {key: _typed(item, get_args(expected)[1]) for key, item in _typed(value, dict).items()}
    if get_origin(expected) in (list, Sequence):
        return [_typed(item, get_args(expected)[0]) for item in _typed(value, list)]
    if not isinstance(value, expected):
        raise TypeError(f"unexpected value {value!r:.60}")
    return value


def _require_usable(state: State, directory: Path) -> None:
    """Raises for texts that would only fail later, in the middle of a run."""
    By(state.request.by or By.TARGET)
    Compression(state.request.compression or Compression.ZSTD)
    for build in state.builds:
        build.files(directory)
        if not all("Package" in entry and "Version" in entry for entry in build.entries):
            raise ValueError(f"a package of {build.source} has no name or version")


def _is_unused(directory: Path) -> bool:
    if not directory.is_dir():
        return not directory.exists()
    return {child.name for child in directory.iterdir()} <= {"lost+found"}


@contextmanager
def locked(directory: Path) -> Iterator[Path]:
    """Makes the repository's directory this run's alone, and yields an empty place for scratch space in it."""
    private = directory / _PRIVATE
    # The sources may hold a password, and the directory may be served.
    private.mkdir(0o700, parents=True, exist_ok=True)
    with (private / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInputError(str(directory), "another archsplit is updating it") from None
        # A run that was killed could not clean up.
        shutil.rmtree(private / "scratch", ignore_errors=True)
        (private / "scratch").mkdir()
        yield private / "scratch"
