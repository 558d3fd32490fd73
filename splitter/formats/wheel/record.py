"""RECORD, which lists the files of a wheel or of an installed project."""

import base64
import csv
import hashlib
import io
from collections.abc import Iterable, Iterator

from installer.records import Hash, InvalidRecordEntry, RecordEntry, parse_record_file

from splitter.base.span import Span
from splitter.base.text import as_bytes, read_text

# The wheel format forbids weaker ones.
STRONG_HASHES = ("sha256", "sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b", "blake2s")


class Digest:
    def __init__(self, algorithm: str = "sha256") -> None:
        self._algorithm, self._state = algorithm, hashlib.new(algorithm)

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._state.update(chunk)
            yield chunk

    @property
    def text(self) -> str:
        return f"{self._algorithm}={base64.urlsafe_b64encode(self._state.digest()).decode().rstrip('=')}"


def new_entry(path: str, digest: str = "", size: int | None = None) -> RecordEntry:
    return RecordEntry(path, Hash.parse(digest) if digest else None, size)


def read_record(record: Span) -> list[RecordEntry]:
    lines = [line for line in read_text(record, keep_bytes=True).split("\n") if line.strip()]
    try:
        return [RecordEntry.from_elements(*row) for row in parse_record_file(lines)]
    except InvalidRecordEntry as error:
        raise record.error(f"wrong RECORD: {','.join(error.elements)}: {', '.join(error.issues)}") from error
    except csv.Error as error:
        raise record.error(f"wrong RECORD: {error}") from error


def encode_record(entries: Iterable[RecordEntry]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(entry.to_row() for entry in entries)
    return as_bytes(text.getvalue())
