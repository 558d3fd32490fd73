"""An apt repository: its indexes, and how they are replaced while apt may be reading them.

All packages lie at the top. One suite's index lies there too, as in a flat repository, and the others' under dists/.
"""

import email.utils
import gzip
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from splitter.base.checksum import file_digest
from splitter.base.files import move_durably
from splitter.base.limits import KIB
from splitter.base.scratch import Scratch
from splitter.base.span import Span
from splitter.base.text import as_bytes, read_text
from splitter.formats.deb.control import Fields, format_control, parse_paragraphs

# The Origin and the Label of a suite that mirrors no other.
ORIGIN = "archsplit"
# In every Release: a line for each suite, with its name in sources.list and a pin that matches it.
SUITES_FIELD = "X-Archsplit-Suites"
# What sources.list calls the suite at the top, and the component of every other. That tells it from its source.
TOP, COMPONENT = "./", "archsplit"
_BY_HASH = "by-hash/SHA256"

# From the text of Release to the files that vouch for it, by name.
ReleaseSigner = Callable[[bytes], Mapping[str, bytes]]


@dataclass(frozen=True)
class SuiteIndex:
    """What one suite publishes."""

    # As sources.list has it.
    name: str
    architecture: str
    # Those of Release, but for the date and the checksums.
    fields: Mapping[str, str]
    packages: bytes

    @property
    def directory(self) -> Path:
        return Path() if self.name == TOP else Path("dists", self.name)

    @cached_property
    def lists(self) -> dict[Path, bytes]:
        """Packages in each form, by its path from Release."""
        place = Path() if self.name == TOP else Path(COMPONENT, f"binary-{self.architecture}")
        return {place / "Packages": self.packages, place / "Packages.gz": gzip.compress(self.packages, mtime=0)}

    @cached_property
    def by_hash(self) -> dict[Path, bytes]:
        """The same under their hashes, by the path from the top."""
        return {self.directory / path.parent / _BY_HASH / _sha256(text): text for path, text in self.lists.items()}

    @property
    def release(self) -> bytes:
        """The text of Release, but for the date."""
        fields = Fields(self.fields.items())
        fields["Acquire-By-Hash"] = "yes"
        fields["SHA256"] = "".join(f"\n {_sha256(text)} {len(text)} {path}" for path, text in self.lists.items())
        return as_bytes(format_control(fields))


def is_own_release(fields: Mapping[str, str]) -> bool:
    """Whether `archsplit repo` wrote this Release. Before there were suites, it always named itself as the origin."""
    return SUITES_FIELD in fields or fields.get("Origin") == ORIGIN


def is_repository(path: Path) -> bool:
    """Whether `archsplit repo` has published this directory."""
    release = path / "Release"
    head = b"\n" + Span.of_file(release).head(16 * KIB) if release.is_file() else b""
    return f"\n{SUITES_FIELD}:".encode() in head or head.startswith(f"\nOrigin: {ORIGIN}\n".encode())


def published_packages(directory: Path) -> list[Path]:
    """The files that any suite lists."""
    indexes = map(Span.of_file, [directory / "Packages", *sorted(directory.glob("dists/*/*/*/binary-*/Packages"))])
    entries = (each for index in indexes for each in parse_paragraphs(read_text(index, keep_bytes=True), index.name))
    return list(dict.fromkeys(directory / Path(entry.get("Filename", "")).name for entry in entries))


def index_entry(control: Mapping[str, str], deb: Path) -> dict[str, str]:
    """What Packages says of a .deb at the top of the repository."""
    fields = Fields(control.items())
    # A checksum that came with the package's own fields cannot be true of it.
    for name in ("MD5sum", "SHA1", "SHA512"):
        fields.pop(name, None)
    fields.update(Filename=f"./{deb.name}", Size=str(deb.stat().st_size), SHA256=file_digest(deb, "sha256"))
    fields.order_first("Package")
    return dict(fields)


def index_text(entries: Iterable[Mapping[str, str]]) -> bytes:
    ordered = sorted(entries, key=lambda entry: entry["Filename"])
    return as_bytes("".join(f"{format_control(Fields(entry.items()))}\n" for entry in ordered))


def is_published(top: Path, suite: SuiteIndex, signed: bool) -> bool:
    """Whether every file that apt may start from leads to this index."""
    releases = ("Release", "InRelease") if signed else ("Release",)
    copies = {suite.directory / path: text for path, text in suite.lists.items()} | suite.by_hash
    return all(b"\n" + suite.release in _content(top / suite.directory / name) for name in releases) and all(
        _content(top / path) == text for path, text in copies.items()
    )


def publish(top: Path, suites: Iterable[SuiteIndex], signer: ReleaseSigner | None, scratch: Scratch) -> None:
    """apt fetches an index by its hash, so whichever Release it has read, the old or the new, it finds that one's."""
    files: dict[Path, bytes] = {}
    for suite in suites:
        text = f"Date: {email.utils.formatdate(usegmt=True)}\n".encode() + suite.release
        own = {"Release": text, **(signer(text) if signer else {})}
        files |= suite.by_hash | {suite.directory / path: content for path, content in suite.lists.items()}
        files |= {suite.directory / name: content for name, content in own.items()}
    # All are written before the first is moved, so that a full disk changes nothing.
    staged = {path: scratch.new_path() for path in files}
    for path, new in staged.items():
        new.write_bytes(files[path])
    for path, new in staged.items():
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        move_durably(new, top / path)


def outdated_indexes(top: Path, suites: Iterable[SuiteIndex]) -> Iterator[Path]:
    """The copies under their hashes that only an earlier Release leads to."""
    for suite in suites:
        current = {top / path for path in suite.by_hash}
        yield from (path for path in next(iter(current)).parent.iterdir() if path not in current)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
