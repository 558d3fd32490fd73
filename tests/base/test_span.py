"""Reading a file in windows."""

from pathlib import Path

import pytest

from splitter.base import span
from splitter.base.errors import ChangedError
from tests.support import formats

pytestmark = pytest.mark.fast


def test_a_signature_is_found_across_windows():
    needles, data = [b"CCOB", b"\x50\xed\x55\xba", formats.BUNDLE_MAGIC], bytearray(6 * span.WINDOW)
    places = [0, *(n * span.WINDOW - n + 1 for n in range(1, 6)), len(data) - 4]
    for number, place in enumerate(places):
        needle = needles[number % 3]
        data[place : place + len(needle)] = needle
    assert list(span.Span.of_bytes(bytes(data)).find_all(needles)) == places


def test_a_new_hard_link_is_no_change():
    Path("file").write_bytes(b"text")
    content = span.Span.of_file(Path("file"))
    Path("link").hardlink_to("file")
    assert content.read() == b"text"
    Path("link").write_bytes(b"longer text")
    with pytest.raises(ChangedError):
        content.require_current()
