"""What a repository remembers between runs, in DIR/.archsplit."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from splitter.base.choices import By, Compression
from splitter.base.errors import BadInputError
from splitter.base.files import move_durably
from splitter.features.repo.release import ANONYMOUS, Release
from splitter.features.repo.request import Request
from splitter.formats.deb.repository import TOP

_PRIVATE = ".archsplit"
_VERSION = 2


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
    # The split ones that work on every GPU, because their only per-GPU files are optional.
    optional: Sequence[str] = ()

    @property
    def originals(self) -> dict[str, str]:
        """The old version of each package that was split or brought along."""
        return {name: version for _, name, version, *_ in map(str.split, self.order[1:])}

    @property
    def names(self) -> set[str]:
        return {entry["Package"] for entry in self.entries}

    def files(self, directory: Path) -> dict[Path, int]:
        """The paths of its packages, with the size that each must have."""
        return {directory / Path(entry["Filename"]).name: int(entry["Size"]) for entry in self.entries}

    def is_whole(self, directory: Path) -> bool:
        return all(path.is_file() and path.stat().st_size == size for path, size in self.files(directory).items())


@dataclass(frozen=True)
class Suite:
    """One of the repository's indexes, which mirrors a source's."""

    release: Release
    # Its packages are listed in the index at the top as well.
    also_at_top: bool = False


@dataclass(frozen=True)
class JournalEntry:
    """What a run has learned or made since the state was last written: one line of the journal."""

    examined: Mapping[str, Examination] = field(default_factory=dict)
    builds: Sequence[SourceBuild] = ()
    generations: Mapping[str, int] = field(default_factory=dict)


@dataclass
class State:
    request: Request = field(default_factory=Request)
    # By the package's key and the policy's fingerprint.
    examined: dict[str, Examination] = field(default_factory=dict)
    # Oldest first. Every package file that archsplit may remove is in one of them, or is retired.
    builds: list[SourceBuild] = field(default_factory=list)
    # How often each version of a source was made, so that other bytes never get the same version.
    generations: dict[str, int] = field(default_factory=dict)
    # The fingerprint of the key that signed the published index.
    signed_by: str | None = None
    # By their names in sources.list. The top comes first.
    suites: dict[str, Suite] = field(default_factory=dict)
    # For the name and version of each original: its suites, each with the share of a phased update or "".
    placements: dict[str, dict[str, str]] = field(default_factory=dict)
    # The files that no index lists any more, each with the time since when.
    retired: dict[str, int] = field(default_factory=dict)

    def generation_key(self, source: tuple[str, str]) -> str:
        """A source's key in `generations`. The name and the version alone are the key of what 0.2.0 has published."""
        plain = " ".join(source)
        return plain if plain in self.generations else f"{plain} 2"

    def apply(self, step: JournalEntry) -> None:
        self.examined |= step.examined
        self.builds += step.builds
        self.generations |= step.generations

    def record(self, step: JournalEntry, directory: Path) -> None:
        """Applies a step and makes it durable, at a cost that does not grow with the state."""
        with (directory / _PRIVATE / "journal").open("a") as journal:
            journal.write(json.dumps(asdict(step)) + "\n")
            journal.flush()
            os.fsync(journal.fileno())
        self.apply(step)

    def save(self, directory: Path) -> None:
        new = directory / _PRIVATE / "state.new"
        new.write_text(json.dumps({"version": _VERSION, **asdict(self)}, indent=1))
        move_durably(new, new.with_suffix(".json"))
        new.with_name("journal").unlink(missing_ok=True)


def load_state(directory: Path) -> State:
    """A repository's state, which is empty for a new or empty directory. Any other directory is refused."""
    _require_own(directory)
    path = directory / _PRIVATE / "state.json"
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored.pop("version")) not in (1, _VERSION):
            raise BadInputError(str(path), f"unknown state version {version!r}", "it needs a newer archsplit")
        state: State = _typed(_migrated(stored, directory) if version == 1 else stored, State)
        with suppress(FileNotFoundError):
            # A last line without its end was cut off by a kill.
            for line in path.with_name("journal").read_bytes().split(b"\n")[:-1]:
                state.apply(_typed(json.loads(line), JournalEntry))
        _require_usable(state, directory)
        return state
    except FileNotFoundError:
        return State()
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise BadInputError(str(path), f"damaged state: {error!r}", "make the repository in a new directory") from error


def _migrated(stored: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Version 1 in the form of version 2. It had one index, which named no source."""
    stored["builds"] = [{**build, "optional": []} for build in stored.pop("lots")]
    stored["request"]["target_release"] = None
    suites = {TOP: asdict(Suite(ANONYMOUS))} if (directory / "Release").exists() else {}
    return {**stored, "suites": suites, "placements": {}, "retired": {}}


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
        if build.split.keys() - build.originals.keys():
            raise ValueError(f"a package of {build.source} has no original")
    named = {name for placement in state.placements.values() for name in placement}
    if named - state.suites.keys() or next(iter(state.suites), TOP) != TOP:
        raise ValueError("a suite is missing")
    if any(name.startswith("/") or ".." in name.split("/") for name in state.suites):
        raise ValueError("a suite lies outside the repository")


def _require_own(directory: Path) -> None:
    if (directory / _PRIVATE).is_dir() or not directory.exists():
        return
    if not directory.is_dir() or {child.name for child in directory.iterdir()} - {"lost+found"}:
        hint = "name a new or empty directory with -o"
        raise BadInputError(str(directory), "it is not a repository that archsplit made", hint)


@contextmanager
def locked(directory: Path) -> Iterator[Path]:
    """Makes the repository's directory this run's alone, and yields an empty place for scratch space in it."""
    _require_own(directory)
    private = directory / _PRIVATE
    made = [each for each in (directory, *directory.parents) if not each.exists()]
    # The sources may hold a password, and the directory may be served.
    private.mkdir(0o700, parents=True, exist_ok=True)
    with (private / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInputError(str(directory), "another archsplit is updating it") from None
        is_new = not {child.name for child in private.iterdir()} - {"lock"}
        # A run that was killed could not clean up.
        shutil.rmtree(private / "scratch", ignore_errors=True)
        (private / "scratch").mkdir()
        try:
            yield private / "scratch"
        finally:
            if is_new and not (private / "state.json").exists():
                shutil.rmtree(private)
                with suppress(OSError):
                    for each in made:
                        each.rmdir()
