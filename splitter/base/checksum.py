"""The checksum in packs, records and manifests. It finds damage; signatures are apt's business."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import xxhash

from splitter.base.span import Span, windows_of

ALGORITHM = "xxh3-128"
ALGORITHM_NUMBER = 1


class Checksum:
    def __init__(self) -> None:
        self._state = xxhash.xxh3_128()

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        return watched(chunks, self._state.update)

    @property
    def hex(self) -> str:
        return self._state.hexdigest()


class KnownChecksums:
    """Lets two checks of the same bytes read them once."""

    def __init__(self) -> None:
        self._known: dict[Span, str] = {}

    def note(self, span: Span, checksum: str) -> None:
        """Remembers a checksum, which these very bytes must just have been found to have."""
        self._known[span.named("")] = checksum

    def of(self, span: Span) -> str:
        return self._known.get(span.named("")) or checksum_of(span.windows())


def checksum_of(chunks: Iterable[bytes]) -> str:
    checksum = Checksum()
    for _ in checksum.watch(chunks):
        pass
    return checksum.hex


def watched(chunks: Iterable[bytes], update: Callable[[bytes], object]) -> Iterator[bytes]:
    """Passes the chunks on, so that one pass both copies and checks them."""
    for chunk in chunks:
        update(chunk)
        yield chunk


def hex_digest(algorithm: str, spans: Iterable[Span]) -> str:
    """Where another format asks for one. `algorithm` is one of hashlib's."""
    digest = hashlib.new(algorithm, usedforsecurity=False)
    for window in windows_of(spans):
        digest.update(window)
    return digest.hexdigest()


def md5_of(span: Span) -> str:
    """For dpkg's md5sums, and a compressed bundle's header."""
    return hex_digest("md5", [span])


def file_digest(path: Path, algorithm: str) -> str:
    """A file's digest in hexadecimal, as apt's indexes have it. `algorithm` is one of hashlib's."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()
