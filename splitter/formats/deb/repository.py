"""A flat apt repository: its indexes, and how they are replaced while apt may be reading them."""

import email.utils
import gzip
import hashlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from splitter.base.checksum import file_digest
from splitter.base.files import move_durably
from splitter.base.scratch import Scratch
from splitter.base.span import Span
from splitter.base.text import as_bytes, read_text
from splitter.formats.deb.control import Fields, format_control, parse_paragraphs

# What apt's pins can go by: `Pin: release o=archsplit`.
ORIGIN = "archsplit"
_BY_HASH = "by-hash/SHA256"

# From the text of Release to the files that vouch for it, by name.
ReleaseSigner = Callable[[bytes], Mapping[str, bytes]]


def is_repository(path: Path) -> bool:
    """Whether `archsplit repo` has published this directory."""
    release = path / "Release"
    return release.is_file() and Span.of_file(release).head(80).startswith(f"Origin: {ORIGIN}\n".encode())


def published_packages(directory: Path) -> list[Path]:
    index = Span.of_file(directory / "Packages")
    names = [fields.get("Filename", "") for fields in parse_paragraphs(read_text(index, keep_bytes=True), index.name)]
    return [directory / Path(name).name for name in names]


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


def is_published(directory: Path, index: bytes, signed: bool) -> bool:
    """Whether every file that apt may start from leads to this index."""
    digest = hashlib.sha256(index).hexdigest()
    releases = ("Release", "InRelease") if signed else ("Release",)
    copies = (directory / "Packages", directory / _BY_HASH / digest)
    return all(digest.encode() in _content(directory / name) for name in releases) and all(
        _content(copy) == index for copy in copies
    )


def publish(directory: Path, index: bytes, signer: ReleaseSigner | None, scratch: Scratch) -> None:
    """apt fetches an index by its hash, so whichever Release it has read, the old or the new, it finds that one's."""
    indexes = {"Packages": index, "Packages.gz": gzip.compress(index, mtime=0)}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in indexes.items()}
    release = Fields([("Origin", ORIGIN), ("Label", ORIGIN), ("Date", email.utils.formatdate(usegmt=True))])
    release["Acquire-By-Hash"] = "yes"
    release["SHA256"] = "".join(f"\n {digests[name]} {len(content)} {name}" for name, content in indexes.items())
    text = format_control(release).encode()
    by_hash = {f"{_BY_HASH}/{digests[name]}": content for name, content in indexes.items()}
    files = {**by_hash, **indexes, "Release": text, **(signer(text) if signer else {})}

    previous = _content(directory / "Release")
    # All are written before the first is moved, so that a full disk changes nothing.
    staged = {name: scratch.new_path() for name in files}
    for name, path in staged.items():
        path.write_bytes(files[name])
    (directory / _BY_HASH).mkdir(parents=True, exist_ok=True)
    for name, path in staged.items():
        move_durably(path, directory / name)
    for path in (directory / _BY_HASH).iterdir():
        if path.name.encode() not in text + previous:
            path.unlink()


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
