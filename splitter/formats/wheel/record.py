"""RECORD, which lists the files of a wheel."""

import base64
import csv
import hashlib
import io
from collections.abc import Iterable, Mapping

from installer.records import parse_record_file

from splitter.base.text import as_bytes


def digest_of(chunks: Iterable[bytes]) -> str:
    """As RECORD spells it."""
    state = hashlib.sha256()
    for chunk in chunks:
        state.update(chunk)
    return f"sha256={base64.urlsafe_b64encode(state.digest()).decode().rstrip('=')}"


def encode_record(files: Mapping[str, tuple[str, int]], own_path: str) -> bytes:
    """`files` gives the digest and the size of each."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [*((path, *row) for path, row in files.items()), (own_path, "", "")]
    )
    return as_bytes(text.getvalue())


def digests_in(record: bytes) -> dict[str, str]:
    """By path, from a RECORD that archsplit has written."""
    return {path: digest for path, digest, _ in parse_record_file(record.decode().split("\n")[:-1])}
