"""`join` gives back the original, or says why it cannot."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import build, formats, mirror
from tests.support.hosts import library_around
from tests.support.loading import install, load, split_trees
from tests.support.packages import digest, snapshot
from tests.support.shell import LIBDIR, archsplit, run


def test_real_packages_join_byte_for_byte(rocrand_debs, cublas_trees, tmp_path):
    for split, original in ((rocrand_debs, ("bookworm", "librocrand1")), (cublas_trees, ("trixie", "libcublas12"))):
        archsplit("join", split, "-o", original[1])
        assert snapshot(tmp_path / original[1]) == snapshot(mirror.unpacked(*original))


@pytest.mark.parametrize("flags", [[], ["--offload-compression-level=9"], ["-DTABLE_SIZE=60000"]])
@pytest.mark.parametrize("llvm", [19, 22])
def test_compressed_bundles_join_byte_for_byte(tmp_path, llvm, flags):
    fat = build.two("--offload-compress", *flags, llvm=llvm)
    assert archsplit("split", fat, "-o", "out", "--no-loader").stderr == ""
    archsplit("join", "out", "-o", "back")
    assert digest(tmp_path / "back" / LIBDIR / fat.name) == digest(fat)


def test_a_compression_that_cannot_be_reproduced_is_announced(tmp_path):
    plain = formats.section_bytes(build.hip_object("scale", "gfx900 gfx1030"), ".hip_fatbin")
    odd = subprocess.check_output(["zstd", "--fast=5", "--check"], input=plain)
    fat = library_around(tmp_path, [formats.make_ccob(plain, 2, "zstd", odd)])
    assert "not the same compressed bytes" in archsplit("split", fat, "-o", "out", "--no-loader").stderr
    assert "1 bundle in other compressed bytes" in archsplit("join", "out", "-o", "back").stdout
    joined = tmp_path / "back" / LIBDIR / fat.name
    assert formats.uncompressed(load(joined).containers[0]) == plain
    assert joined.stat().st_size == fat.stat().st_size


JOIN_FAULTS = {
    "stripped": (lambda out: run("strip", out / "libsample1" / LIBDIR / "libalias.so"), "changed after the split"),
    "family missing": (lambda out: shutil.rmtree(out / "libsample1-gfx10"), "family gfx10"),
    "data missing": (lambda out: next(out.glob("*-gfx9/**/*gfx900.dat")).unlink(), "libsample1-gfx9"),
    "data changed": (
        lambda out: formats.flip_byte(next(out.glob("*-gfx9/**/*gfx900.dat")), 0),
        "changed after the split",
    ),
    "code changed": (lambda out: formats.flip_byte(next(out.rglob("gfx10.pack")), 5000), "gfx10.pack: damaged"),
    "record changed": (lambda out: formats.flip_byte(next(out.rglob("record")), 200), "record"),
    "newer record": (lambda out: formats.flip_byte(next(out.rglob("record")), 9), "newer archsplit"),
    "manifest changed": (lambda out: formats.flip_byte(next(out.rglob("*.manifest")), 200), "manifest"),
    "common missing": (lambda out: shutil.rmtree(out / "libsample1"), "no split library"),
}


@pytest.mark.parametrize("fault", JOIN_FAULTS)
def test_join_refuses_what_it_cannot_prove(rich_tree, tmp_path, fault):
    damage, message = JOIN_FAULTS[fault]
    damage(split_trees(rich_tree, tmp_path / "out"))
    assert message in archsplit("join", "out", "-o", "back", status=2).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"tree", "out"}


def test_an_installed_library_can_be_joined_alone(two_trees, tmp_path):
    archsplit("join", install(two_trees, tmp_path / "root"), "-o", "back")
    assert digest(tmp_path / "back/libsample.so.1") == digest(build.two())


def test_rocm_7s_compression_is_reproduced_at_any_size(tmp_path):
    """LLVM compresses with trixie's zstd 1.5.7, as ROCm 7's compilers do. A zstandard with another zstd fails here."""
    code = next(Path("/usr/lib").glob("*/libLLVM.so.19*")).read_bytes()[: 66 << 20]
    (tmp_path / "code").write_bytes(code)
    ids = f"--targets={formats.HOST_ID},{formats.hip_id('gfx900')}"
    zstd = mirror.library("trixie", "libzstd1").parent
    bundler = ["clang-offload-bundler-22", "--type=o", "--bundle-align=4096", "--compress", ids]
    run(*bundler, "--input=/dev/null", "--input=code", "--output=bundle", env={"LD_LIBRARY_PATH": zstd})
    fat = library_around(tmp_path, [(tmp_path / "bundle").read_bytes()])
    # With no libzstd that could stand in for the bundled one.
    program = "import ctypes; del ctypes.CDLL; from splitter.cli.main import main; main()"
    assert run(sys.executable, "-c", program, "split", fat, "-o", "out", "--format", "tree", "--no-loader").stderr == ""
    run(sys.executable, "-c", program, "join", "out", "-o", "back")
    assert digest(tmp_path / "back" / LIBDIR / fat.name) == digest(fat)
