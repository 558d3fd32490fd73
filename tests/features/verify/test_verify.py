"""`verify` passes good splits, and names the file in each damaged one."""

import shutil
import sys

import pytest

from tests.support import build, formats, mirror
from tests.support.hosts import library_around
from tests.support.loading import split_trees
from tests.support.packages import deb_named, edit_control, make_tree
from tests.support.shell import LIBDIR, archsplit, archsplit_json, run

WITHOUT_LIEF = "import sys; sys.modules['lief'] = None; from splitter.cli.main import main; main()"
LIBRARY, DATA = "libsample.so.1", "TensileLibrary_lazy_gfx900.dat"


def test_real_packages(rocrand_debs, cublas_trees):
    for suite, name, split, objects in (
        ("bookworm", "librocrand1", rocrand_debs, 7),
        ("trixie", "libcublas12", cublas_trees, 1412),
    ):
        document = archsplit_json("verify", mirror.deb(suite, name), split)
        assert (document["code_objects"], document["reader"]) == (objects, "LIEF")
        assert (
            "by readelf"
            in run(sys.executable, "-c", WITHOUT_LIEF, "verify", mirror.unpacked(suite, name), split).stdout
        )


@pytest.mark.corpus
def test_rocblas(tmp_path):
    original = mirror.unpacked("trixie", "librocblas0")
    assert archsplit_json("verify", original, split_trees(original, tmp_path / "out"))["files"] == 26


def test_bare_libraries(tmp_path):
    plain = formats.section_bytes(build.hip_object("scale", "gfx900 gfx1030"), ".hip_fatbin")
    odd = formats.make_ccob(plain, 2, "zstd", formats.zstandard.ZstdCompressor(-5).compress(plain))
    for number, library in enumerate(
        (build.two("--offload-compress"), build.cuda_library("sm_80 sm_90"), library_around(tmp_path, [odd]))
    ):
        document = archsplit_json("verify", library, split_trees(library, tmp_path / f"out{number}"))
        assert len(document["notes"]) == (number == 2)
    assert not archsplit_json("verify", build.two(), "out0", status=1)["passed"]


@pytest.fixture(scope="module")
def good(shared):
    def make(into):
        files = {f"{LIBDIR}/{LIBRARY}": build.two(), f"{LIBDIR}/libcu.so.1": build.cuda_library("sm_80 sm_90")}
        files |= {f"{LIBDIR}/libz.so.1": build.hip_library("gfx1100", None, "--offload-compress", name="libz.so.1")}
        files |= {f"{LIBDIR}/rocblas/library/{DATA}": b"data", "usr/share/link": "target", "DEBIAN/shlibs": b"a 1 b\n"}
        split_trees(make_tree(into / "tree", files, Depends="libc6"), into / "out")

    return shared("verifiable", make)


def flip(name, offset):
    return lambda out: formats.flip_byte(next(out.rglob(name)), offset)


def foreign_pack(out):
    other = split_trees(build.two("-DANSWER=43"), out.with_name("other"))
    shutil.copy(next(other.rglob("gfx10.pack")), next(out.rglob("gfx10.pack")))


FAULTS = {
    "pack's code": (flip("gfx10.pack", 5000), "gfx10.pack"),
    "pack's index": (flip("gfx10.pack", 100), "gfx10.pack"),
    "pack's padding": (flip("gfx10.pack", 4000), "gfx10.pack"),
    "fatbin pack": (flip("sm90.pack", 9000), "sm90.pack"),
    "compressed pack": (flip("gfx11.pack", 2000), "gfx11.pack"),
    "host code": (
        lambda out: flip(LIBRARY, formats.section_place(build.two(), ".text")[1] + 9)(out),
        "section .text differs",
    ),
    "host header": (flip(LIBRARY, 41), LIBRARY),
    "data file": (flip(DATA, 1), DATA),
    "record": (flip("record", 300), "record"),
    "manifest": (flip("*.manifest", 300), "manifest"),
    "table of packages": (flip("packages", 30), "packages"),
    "control file": (flip("shlibs", 0), "shlibs"),
    "missing family": (lambda out: shutil.rmtree(out / "libsample1-gfx10"), "libsample1-gfx10"),
    "missing link": (lambda out: (out / "libsample1/usr/share/link").unlink(), "usr/share/link"),
    "mode": (lambda out: next(out.rglob(DATA)).chmod(0o600), DATA),
    "stray file": (lambda out: (out / "libsample1-gfx9/usr/extra").touch(), "usr/extra"),
    "script": (lambda out: (out / "libsample1-gfx9/DEBIAN/postinst").touch(), "postinst"),
    "foreign pack": (foreign_pack, "gfx10.pack"),
    "wrong relation": (lambda out: edit_control(out / "libsample1-gfx10", "Conflicts", "Breaks"), "Conflicts lacks"),
    "lost relation": (lambda out: edit_control(out / "libsample1", "libc6, ", ""), "Depends"),
}


def test_the_undamaged_split_passes(good):
    assert archsplit_json("verify", good / "tree", good / "out")["split_files"] == 3


@pytest.mark.parametrize("fault", FAULTS)
def test_damage_is_a_finding(good, tmp_path, fault):
    damage, named = FAULTS[fault]
    damage(shutil.copytree(good / "out", tmp_path / "out", symlinks=True))
    assert named in archsplit("verify", good / "tree", "out", status=1).stdout


def test_a_damaged_deb_is_a_finding_and_an_absent_one_an_error(rocrand_debs, tmp_path):
    original, damaged = (
        mirror.deb("bookworm", "librocrand1"),
        deb_named(shutil.copytree(rocrand_debs, tmp_path / "out"), "librocrand1-gfx9"),
    )
    formats.flip_byte(damaged, 100_000)
    assert damaged.name in archsplit("verify", original, "out", status=1).stdout
    assert "No such file" in archsplit("verify", original, "absent", status=2).stderr


def test_a_crash_of_lief_is_a_finding(two_trees, tmp_path):
    (tmp_path / "lief.py").write_text("import os\nos.kill(os.getpid(), 9)\n")
    document = archsplit_json("verify", build.two(), two_trees, env={"PYTHONPATH": tmp_path}, status=1)
    assert [finding["message"] for finding in document["findings"]] == ["LIEF cannot read the file"]
