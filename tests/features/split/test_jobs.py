"""What makes archsplit fast must not change a result. The speed itself is for `make bench`."""

import random
import zlib

import pytest

from tests.support import build, formats
from tests.support.hosts import library_around
from tests.support.packages import deb_named, digest, make_tree, snapshot
from tests.support.shell import ARCHSPLIT, LIBDIR, archsplit, run

DATA = f"{LIBDIR}/rocblas/library/TensileLibrary_gfx900.dat"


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
    (stored,) = (tmp_path / "by-dpkg").rglob("*.dat")
    assert digest(stored) == digest(tmp_path / "back" / DATA) == digest(tree / DATA)
    if compression == "xz":
        run("ar", "x", deb)
        assert run("xz", "--robot", "-l", "data.tar.xz").stdout.splitlines()[1].split()[1:3] == ["1", "4"]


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
