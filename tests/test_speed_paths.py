"""What makes archsplit fast must not change a result. The speed itself is for `make bench`."""

import random
import re
import subprocess
import sys
import threading
import time
import zlib

import pytest

from splitter.base import span
from splitter.base.workers import Workers, default_jobs, stop_if_cancelled
from splitter.formats.deb import xz
from tests.support import build, formats
from tests.support.hosts import library_around
from tests.support.loading import split_trees
from tests.support.packages import deb_named, digest, make_deb, make_tree, snapshot
from tests.support.shell import ARCHSPLIT, LIBDIR, ROOT, archsplit, archsplit_json, run

DATA = f"{LIBDIR}/rocblas/TensileLibrary_gfx900.dat"


def sample_tree(root, data):
    return make_tree(root, {f"{LIBDIR}/libsample.so.1": build.two(), DATA: data})


@pytest.mark.parametrize("compression", ["xz", "zstd"])
def test_any_number_of_jobs_gives_the_same_large_package(tmp_path, compression):
    words = random.Random(1).randbytes(1 << 20)
    tree = sample_tree(tmp_path / "tree", b"".join(words[n:] for n in range(130)))
    for jobs in (1, 3):
        archsplit("split", tree, "-o", jobs, "--compression", compression, "--jobs", jobs, "--no-loader")
    assert snapshot(tmp_path / "1") == snapshot(tmp_path / "3")
    deb = deb_named(tmp_path / "3", "libsample1-gfx9")
    run("dpkg-deb", "-x", deb, "by-dpkg")
    archsplit("join", "3", "-o", "back", "--jobs", 3)
    assert digest(tmp_path / "by-dpkg" / DATA) == digest(tmp_path / "back" / DATA) == digest(tree / DATA)
    if compression == "xz":
        run("ar", "x", deb)
        assert run("xz", "--robot", "-l", "data.tar.xz").stdout.splitlines()[1].split()[1:3] == ["1", "3"]


def deb_in_blocks(tmp_path, *xz_options, damage=lambda stream: stream):
    tree = sample_tree(tmp_path / "tree", random.Random(2).randbytes(200_000))
    run("ar", "x", make_deb(tree, "none"))
    stream = subprocess.check_output(["xz", "-c", "--block-size=20000", *xz_options, "data.tar"])
    (tmp_path / "data.tar.xz").write_bytes(damage(stream))
    run("ar", "rc", "blocks.deb", "debian-binary", "control.tar", "data.tar.xz")
    return tree


@pytest.mark.parametrize("options", ["-T1", "-T2 --check=sha256", "--check=none", "--check=crc32 --x86 --lzma2"])
def test_xz_blocks_are_read_in_parallel(tmp_path, options):
    tree = deb_in_blocks(tmp_path, *options.split())
    assert len(xz._blocks_of(span.Span.of_file(tmp_path / "data.tar.xz"))[0]) > 10
    archsplit("join", split_trees("blocks.deb", tmp_path / "out", "--jobs", 4), "-o", "back")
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
    error = archsplit("split", "blocks.deb", "-o", "out", "--jobs", 4, status=2).stderr
    assert re.search(r"blocks.deb\(data.tar.xz\): (damaged|truncated) xz data", error)
    assert set(tmp_path.iterdir()) == before


def test_bundles_of_several_settings_join_byte_for_byte(tmp_path):
    plain = formats.section_bytes(build.hip_object("scale", "gfx900 gfx1030"), ".hip_fatbin")
    payloads = [zlib.compress(plain, level) for level in (1, 6, 9, 1, 3)]
    fat = library_around(tmp_path, [formats.make_ccob(plain, 2, "zlib", payload) for payload in payloads])
    for jobs in (1, 4):
        assert archsplit("split", fat, "-o", jobs, "--format", "tree", "--no-loader", "--jobs", jobs).stderr == ""
    assert snapshot(tmp_path / "1") == snapshot(tmp_path / "4")
    archsplit("join", "4", "-o", "back", "--jobs", 4)
    assert digest(tmp_path / "back" / LIBDIR / fat.name) == digest(fat)


def test_files_are_copied_between_file_systems(tmp_path):
    """The kernel refuses to do that itself."""
    tree = sample_tree(tmp_path / "tree", random.Random(3).randbytes(2_000_000))
    (tmp_path / "disk").mkdir()
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", tmp_path / "disk"]
    prune = ["prune", tree, "--gpu", "gfx900", "-o"]
    run(*sandbox, "sh", "-ec", '"$@"; cp -a disk/out across', "sh", *ARCHSPLIT, *prune, "disk/out")
    archsplit(*prune, "within")
    assert snapshot(tmp_path / "across") == snapshot(tmp_path / "within")
    assert digest(tmp_path / "across" / DATA) == digest(tree / DATA)


def test_the_loader_is_built_where_only_the_output_is_writable(rocrand_debs, tmp_path):
    output = tmp_path / "out"
    output.mkdir()
    sandbox = ["bwrap", "--ro-bind", "/", "/", "--bind", output, output]
    run(*sandbox, *ARCHSPLIT, "split", build.two(), "-o", output)
    assert digest(deb_named(output, "libarchsplit1")) == digest(deb_named(rocrand_debs, "libarchsplit1"))


def test_a_signature_is_found_across_windows():
    needles, data = [b"CCOB", b"\x50\xed\x55\xba", formats.BUNDLE_MAGIC], bytearray(6 * span.WINDOW)
    places = [0, *(n * span.WINDOW - n + 1 for n in range(1, 6)), len(data) - 4]
    for number, place in enumerate(places):
        needle = needles[number % 3]
        data[place : place + len(needle)] = needle
    assert list(span.Span.of_bytes(bytes(data)).find_all(needles)) == places


@pytest.mark.parametrize("command", ["inspect", "check"])
def test_a_short_command_loads_no_slow_library(command):
    timings = run(sys.executable, "-X", "importtime", "-m", "splitter", command, build.two(), status=None).stderr
    loaded = set(re.findall(r"\| +(\S+)\n", timings))
    assert "splitter.elf.host" in loaded
    assert not loaded & {"pydantic", "lief", "capstone", "rich.console", "xml"}


def test_a_crash_of_lief_is_a_finding(two_trees, tmp_path):
    (tmp_path / "lief.py").write_text("import os\nos.kill(os.getpid(), 9)\n")
    document = archsplit_json("verify", build.two(), two_trees, env={"PYTHONPATH": tmp_path}, status=1)
    assert [finding["message"] for finding in document["findings"]] == ["LIEF cannot read the file"]


def test_readers_in_several_threads_share_the_cores():
    workers, running, seen = Workers(3), set(), []

    def decode(number):
        running.add(threading.get_ident())
        seen.append(len(running))
        time.sleep(0.002)
        running.remove(threading.get_ident())
        return number

    def read(_):
        with workers.ahead(decode, range(20)) as results:
            return list(results)

    assert workers.map("", read, range(3)) == [list(range(20))] * 3
    assert max(seen) <= 3


def test_a_failure_stops_the_threads_that_another_task_started():
    workers, started = Workers(2), threading.Event()

    def endless(_):
        started.set()
        while True:
            stop_if_cancelled()
            time.sleep(0.001)

    def task(fails):
        if fails:
            started.wait()
            raise KeyError
        workers.map("", endless, range(2))

    before = threading.active_count()
    with pytest.raises(KeyError):
        workers.map("", task, [False, True])
    assert threading.active_count() == before


def test_a_stated_number_of_jobs_is_not_capped(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(128))
    monkeypatch.setenv("DEB_BUILD_OPTIONS", "nocheck")
    assert 1 <= default_jobs() <= 10
    monkeypatch.setenv("DEB_BUILD_OPTIONS", "nocheck parallel=64")
    assert default_jobs() == 64


def test_the_benchmark_prints_a_table():
    table = run(sys.executable, "-m", "tests.bench.run", "start", cwd=ROOT).stdout
    ratio, ours, theirs = map(float, re.search(r"--help.*\*\*(.+)\*\* \((.+) s / (.+) s\)", table).groups())
    assert ratio == pytest.approx(ours / theirs, rel=0.03)
