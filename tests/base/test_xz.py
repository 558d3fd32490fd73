"""xz streams in blocks, with the xz program as the judge."""

import itertools
import os
import random
import re
import subprocess
import threading

import pytest

import splitter
from splitter.base import xz
from splitter.base.scratch import scratch_space
from splitter.base.span import Span
from tests.support import stored
from tests.support.packages import make_deb, snapshot
from tests.support.shell import archsplit, run


def deb_in_blocks(tmp_path, *xz_options, damage=lambda stream: stream):
    tree = stored.package(tmp_path / "tree", {stored.DATA: random.Random(2).randbytes(200_000)})
    run("ar", "x", make_deb(tree, "none"))
    stream = subprocess.check_output(["xz", "-c", "--block-size=20000", *xz_options, "data.tar"])
    (tmp_path / "data.tar.xz").write_bytes(damage(stream))
    run("ar", "rc", "blocks.deb", "debian-binary", "control.tar", "data.tar.xz")
    return tree


@pytest.mark.parametrize("options", ["-T1", "-T2 --check=sha256", "--check=none", "--check=crc32 --x86 --lzma2"])
def test_xz_blocks_are_read_in_parallel(tmp_path, monkeypatch, options):
    tree = deb_in_blocks(tmp_path, *options.split())
    # A decoder that takes the blocks in turn never gets two threads here at once, and then the barrier breaks.
    two_at_once, calls, decode = threading.Barrier(2, timeout=20), itertools.count(), xz.decode

    def decode_beside_another(*arguments):
        if next(calls) < 2:
            two_at_once.wait()
        return decode(*arguments)

    monkeypatch.setattr(xz, "decode", decode_beside_another)
    splitter.split("blocks.deb", "out", format="tree", loader=False, jobs=4)
    assert next(calls) > 10
    splitter.join("out", "back")
    assert snapshot(tmp_path / "back/usr") == snapshot(tree / "usr")


def flipped(position):
    return lambda stream: stream[:position] + bytes([stream[position] ^ 1]) + stream[position + 1 :]


XZ_DAMAGE = {
    "header": flipped(7),
    "block": flipped(100_000),
    "index": flipped(-25),
    "footer": flipped(-10),
    "truncated": lambda stream: stream[:-40],
    "tiny": lambda stream: stream[:5],
}


@pytest.mark.parametrize("damage", XZ_DAMAGE)
def test_damage_to_xz_blocks_is_found(tmp_path, damage):
    deb_in_blocks(tmp_path, damage=XZ_DAMAGE[damage])
    before = set(tmp_path.iterdir())
    error = archsplit("split", "blocks.deb", "-o", "out", "--jobs", 4, "--no-loader", status=2).stderr
    assert re.search(r"blocks.deb\(data.tar.xz\): (damaged|truncated) xz data", error)
    assert set(tmp_path.iterdir()) == before


def test_xz_blocks_make_one_stream(tmp_path):
    parts = [b"", b"a", os.urandom(70_001), b"abc" * 99_999]
    with scratch_space(tmp_path) as scratch:
        blocks = [xz.compress_block([Span.of_bytes(part)], scratch) for part in parts]
        stream = b"".join(span.read() for span in xz.stream(blocks))
    assert subprocess.check_output(["xz", "-d", "--single-stream"], input=stream) == b"".join(parts)
